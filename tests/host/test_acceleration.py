"""Debian's programs, with default settings, leave the veth almost idle."""

import re
import shutil

import pytest

from support import servers, talk
from support.paths import PYTHON, ROOT, tool


def sockperf(pair, smc):
    where = ["--tcp", "-i", pair.server.address, "-p", 11111]
    pair.server.serve(["sockperf", "server", *where], 11111, smc=smc)
    client = pair.client.run(["sockperf", "ping-pong", *where, "-m", 64, "-t", 1, "--mps=100000",
                              "--data-integrity"], smc=smc)
    assert "dropped messages = 0; # duplicated messages = 0; # out-of-order messages = 0" in client.stdout


def qperf(pair, smc):
    pair.server.serve(["qperf"], 19765, smc=smc)
    client = pair.client.run(["qperf", pair.server.address, "-t", 1, "tcp_lat", "-m", "16K", "tcp_bw"],
                             smc=smc)
    assert re.search(r"latency += +[\d.]+ [num]s.*bw += +[\d.]+ [MG]B/sec", client.stdout, re.DOTALL)


def iperf3(pair, smc):
    pair.server.serve(["iperf3", "--server", "--one-off"], 5201, smc=smc)
    totals = pair.client.run(["iperf3", "-c", pair.server.address, "-n", "2G", "--json"],
                             smc=smc).json()["end"]
    assert totals["sum_sent"]["bytes"] >= 2 << 30
    assert totals["sum_received"]["bytes"] > 2e9


def redis(pair, smc):
    servers.redis(pair.server, smc=smc)
    where = ["-h", pair.server.address]
    pair.client.run(["redis-benchmark", *where, "-t", "incr", "-n", 100000], smc=smc)
    assert pair.client.run(["redis-cli", *where, "get", "counter:__rand_int__"], smc=smc).stdout == "100000\n"


def nginx(pair, smc):
    servers.nginx(pair.server, smc=smc)
    url = f"http://{pair.server.address}/"
    load = pair.client.run(["wrk", "-t", 1, "-c", 10, "-d", 2, "--timeout", 30, url], smc=smc).stdout
    assert "Requests/sec" in load and "Socket errors" not in load and "Non-2xx" not in load
    assert pair.client.run(["curl", "-sS", url], smc=smc).stdout_bytes == servers.PAGE


@pytest.mark.alone
@pytest.mark.parametrize("work",
                         [sockperf, qperf, iperf3, redis, pytest.param(nginx, marks=pytest.mark.real_root)])
def test_the_veth_carries_under_a_tenth_of_what_it_does_on_tcp(network, work):
    carried = {}
    for smc in (False, True):
        pair = network.pair()
        work(pair, smc)
        carried[smc] = pair.client.wire_bytes()
    assert carried[True] < carried[False] / 10


@pytest.mark.parametrize("listens_on, connects_to", [
    ("0.0.0.0", "192.0.2.1"), ("192.0.2.1", "192.0.2.1"), ("::", "2001:db8::1"),
    ("2001:db8::1", "2001:db8::1"),
    ("::", "192.0.2.1"), ("0.0.0.0", "::ffff:192.0.2.1"), ("::", "::ffff:192.0.2.1")])
def test_every_address_family_is_accelerated(pair, listens_on, connects_to):
    talk.serve(pair.server, address=listens_on)
    assert talk.converse(pair.client, connects_to).accelerated


@pytest.mark.parametrize("model", ["fork", "prefork"])
def test_forking_servers_are_accelerated(pair, model):
    talk.serve(pair.server, "--model", model)
    for _ in range(2):
        assert talk.converse(pair.client, pair.server.address, "--connections", 3).accelerated


def test_the_log_accounts_for_every_byte(pair):
    server = talk.serve(pair.server)
    conversation = talk.converse(pair.client, pair.server.address)
    assert conversation.accelerated
    totals = conversation.client.json()
    server.wait_output(totals["sha256"])
    for process, host, sent, received in ((conversation.client, pair.client, totals["sent"],
                                           totals["received"]),
                                          (server, pair.server, totals["received"], totals["sent"])):
        close = process.wait_event("close")
        assert (len(process.events("switch")), process.events("fallback")) == (1, [])
        assert (close["mode"], close["net"], close["pid"]) == ("SMCD", host.cookie, process.pid)
        assert close["local"].startswith(f"{host.address}:")
        assert close["smc_tx"] + close["tcp_tx"] == sent
        assert close["smc_rx"] + close["tcp_rx"] == received
        assert close["smc_tx"] > sent * 0.9


def test_udp_and_unix_sockets_pass_through(host):
    program = """if True:
        import socket
        near, far = socket.socketpair()
        near.send(b"unix")
        udp = socket.socket(type=socket.SOCK_DGRAM)
        udp.bind(("127.0.0.1", 7000))
        udp.connect(("127.0.0.1", 7000))
        udp.send(far.recv(9) + b" udp")
        print(udp.recv(9).decode())"""
    process = host.run([PYTHON, "-c", program], smc=True)
    assert (process.stdout, process.stderr, process.events()) == ("unix udp\n", "", [])


@pytest.mark.slow
@pytest.mark.real_root
def test_the_demo_shows_an_ordinary_user_gains_and_a_fallback(host):
    copy = host.network.public_smc_run().parents[1]
    shutil.copytree(ROOT / "tests", copy / "source")
    for name in ("smcss", "smc_chk"):
        shutil.copy(tool(name), copy / "tools")
    env = {"PYTHONPATH": str(copy / "source"), "USERSMC_BUILD": str(copy)}
    shown = host.run([PYTHON, "-m", "demo"], env=env, user="nobody", timeout=170).stdout
    carried = [[int(number.replace(",", "")) for number in row]
               for row in re.findall(r"× +([\d,]+) kB, ([\d,]+) kB", shown)]
    assert len(carried) == 4 and all(ours < tcp for tcp, ours in carried)
    assert "SMCD" in shown and "PEER_NO_SMC" in shown
