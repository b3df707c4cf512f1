"""usersmc on two guests that a cable joins."""

from collections import Counter

import pytest

from lab.interop.scenes import REDIS, closes, dissect, echo, finish, start_echo, together, wait_for_traffic
from support.reasons import check_tools, logged
from support.waiting import wait_until


def test_redis_and_sockperf(hosts):
    client, server = hosts
    server.serve(REDIS, 6379, smc=True)
    server.serve(["sockperf", "server", "--tcp", "-i", server.address], 11111, smc=True)
    for argv in (["redis-benchmark", "-h", server.address, "-c", 4, "-n", 1000, "-t", "set"],
                 ["sockperf", "ping-pong", "--tcp", "-i", server.address, "-t", 1]):
        before = client.packets()
        totals = client.run(argv, smc=True).events("close")
        assert client.packets() - before > 100
        # redis-benchmark first asks for the configuration, in one message that may precede the lane.
        assert {event["mode"] for event in totals if event["smc_tx"] + event["tcp_tx"] > 77} == {"SMCR"}
        assert sum(event["smc_tx"] for event in totals) > 10 * sum(event["tcp_tx"] for event in totals)


def test_over_ipv6_one_link_is_cut_and_then_the_last_is_lost(hosts):
    hosts.connect(1)
    for guest in hosts:
        guest.tool("smc_pnet", "--import", "-", stdin="NET1 eth0 rxe0\nNET1 eth1 rxe1\n")
    calling, serving = start_echo(*hosts, 7000, "--connections", 4, address=hosts.server.address6)
    wait_for_traffic(hosts.client, "rxe0", "rxe1")
    hosts.cut(1)
    calling.wait_event("link_removed")
    wait_for_traffic(hosts.client, "rxe0")
    hosts.drop_rdma(0)
    goal = hosts.client.wire_bytes() + 20_000_000
    wait_until(lambda: hosts.client.wire_bytes() > goal, "the streams to go on over TCP")
    # Soft-RoCE retries for ever, so the verdict may have to wait 64 s for TEST LINK.
    wait_until(lambda: len(calling.events("fallback")) == 4, "the connections to leave the link group", 90)
    check_tools(hosts.client, logged(calling, "NO_ACTIVE_LINK"), "Bring an RDMA port back up")
    for process in finish(calling, serving):
        assert [event["mode"] for event in process.events("switch")] == ["SMCR"] * 4
        assert all(event["smc_rx"] > 0 and event["tcp_rx"] > 0 for event in process.events("close"))
    assert closes(calling) == ["NO_ACTIVE_LINK"] * 4

    hosts.pass_rdma(0)
    assert closes(echo(*hosts, 7001)[0]) == ["SMCR"]


@pytest.mark.parametrize("version", [1, 2])
def test_tshark_reads_what_we_send(hosts, version):
    hosts.client.env["SMC_VERSION"] = "1" if version == 1 else "auto"
    with hosts.capture() as capture:
        calling, _ = echo(*hosts, 7001, "--connections", 2)
    assert closes(calling) == ["SMCR"] * 2
    fields = "_ws.malformed", "smc.clc_msg", "smc.length", "_ws.col.Info"
    frames = dissect(capture, "smc || _ws.malformed", *fields)
    assert [frame for frame in frames if frame[0]] == []
    sizes = Counter(pair for frame in frames for pair in zip(frame[1].split(","), frame[2].split(",")))
    expected = {("1", "156"): 2, ("2", "160"): 1, ("3", "180"): 1, ("2", "108"): 1, ("3", "108"): 1}
    if version == 1:
        expected = {("1", "92"): 2, ("2", "68"): 2, ("3", "68"): 2}
    assert {message: sizes[message] for message in expected} == expected
    assert sum("CDC" in info for *_, info in frames) >= 4


@pytest.mark.parametrize("manager", ["auto", "always"])
@pytest.mark.parametrize("variable, option", [("0x68", 0x20), ("", 0x68)], ids=["variable", "socket"])
def test_rdma_packets_have_the_traffic_class_that_was_set(hosts, manager, variable, option):
    for guest in hosts:
        guest.env.update(SMC_RDMA_TOS=variable, SMC_RDMA_CM=manager)
    with hosts.capture() as capture:
        calling, _ = echo(*hosts, 7004, "--tos", option)
    assert closes(calling) == ["SMCR"]
    # Opcodes from 100 are the datagrams of RDMA CM.
    frames = dissect(capture, "infiniband.bth.opcode < 100", "ip.src", "ip.dsfield.dscp")
    assert {tuple(frame) for frame in frames} == {(guest.address, "26") for guest in hosts}


def test_between_subnets_v2_is_routed_and_v1_declines(hosts):
    """Each guest is the other's gateway."""
    client, server = hosts
    nets = {client: "198.18.2.", server: "198.18.1."}
    together(*((guest, f"ip address add {nets[guest]}1/24 dev eth0; "
                       f"ip route add {nets[other]}0/24 via {other.address} src {nets[guest]}1")
               for guest, other in ((client, server), (server, client))))
    with hosts.capture() as capture:
        calling, _ = echo(client, server, 7002, address="198.18.1.1")
    assert closes(calling) == ["SMCR"]
    [[accept]] = dissect(capture, "smc.clc_msg == 2", "tcp.payload")
    assert bytes.fromhex(accept)[104] & 0x80 == 0, "the Accept says that the path is direct"
    assert dissect(capture, "udp.port == 4791 && ip.src == 198.18.2.1", "frame.number")

    client.env["SMC_VERSION"] = "1"
    calling, serving = echo(client, server, 7003, "--bytes", 1000, address="198.18.1.1")
    assert (closes(calling), closes(serving)) == (["PEER_DECLINED"], ["DIFFERENT_PREFIX"])
