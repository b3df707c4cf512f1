"""Unmodified programs over SMC-R, judged by the device's packet counter."""

import signal

from support.lab.rdma import AS_USER
from support.paths import helper
from support.waiting import wait_until

# Soft-RoCE's largest packet.
MTU = 4096


def run_on_rdma(guest, client, packets):
    """Lets a client that runs until told switch, and then send that many packets."""
    assert client.wait_event("switch", 120)["mode"] == "SMCR"
    wait_until(lambda: guest.packets() > packets, f"{packets} RDMA packets", 120)


def test_sockperf(guest):
    guest.serve(["sockperf", "server", "--tcp", "-p", 11111], 11111, **AS_USER)
    client = guest.start(["sockperf", "ping-pong", "--tcp", "-i", "127.0.0.1", "-p", 11111, "-t", 300,
                          "-m", 64, "--mps", 2000, "--data-integrity"], **AS_USER)
    run_on_rdma(guest, client, 2000)
    client.stop(signal.SIGINT)
    assert "dropped messages = 0; # duplicated messages = 0; # out-of-order messages = 0" in client.stdout
    assert "integrity" not in client.stdout + client.stderr
    assert client.events("close")[0]["smc_rx"] > 100 * 64


def test_redis(guest):
    guest.serve(["redis-server", "--save", ""], 6379, **AS_USER)
    client = guest.start(["redis-cli", "-r", -1, "incr", "count"], **AS_USER)
    run_on_rdma(guest, client, 2000)
    counts = client.stop().stdout.split("\n")[:-1]
    assert len(counts) > 100
    assert counts == [str(number + 1) for number in range(len(counts))]


def test_onc_rpc_with_records_of_a_mebibyte(guest):
    program, record = helper("lab/rdma/rpc_echo"), 1 << 20
    guest.serve([program, "serve", 7001], 7001, **AS_USER)
    client = guest.start([program, "call", 7001], **AS_USER)
    run_on_rdma(guest, client, 8 * record // MTU)
    client.close_input()
    assert "records came back whole" in client.wait().stdout
    [close] = client.events("close")
    assert min(close["smc_tx"], close["smc_rx"]) > record
