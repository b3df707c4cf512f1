"""Links through RDMA CM, on soft-RoCE and soft-iWARP. tests/unit/cm has the events that these cannot give."""

import json
import re

import pytest

from support.lab.rdma import AS_USER, PORT, Streams, echo_server, groups, script
from support.lab.recipes import rdma_device
from support.reasons import check_tools, logged
from support.waiting import wait_until

AMOUNT = 100_000


@pytest.fixture
def guest(bare_guest):
    bare_guest.env["SMC_FABRIC"] = "rdma"
    return bare_guest


def cm_ids(guest, state):
    listed = json.loads(guest.sh("rdma -j resource show cm_id"))
    return [entry for entry in listed if entry.get("state") == state]


def on_iwarp(guest, *names):
    """Namespaces on one bridge, each with a soft-iWARP device on its eth0."""
    guest.load_siw()
    spaces = guest.bridged(*names)
    guest.sh("\n".join(f"ip netns exec {name} {rdma_device(f'siw_{name}', 'eth0', 'siw')}" for name in names))
    return spaces


def negotiated(server, place, hosts):
    """Streams on which the two ends have had their say. An overloaded guest can miss a time limit first."""
    def attempt():
        earlier = len(server.events())
        streams = Streams(place, hosts, AMOUNT, on_lanes=False)

        def missed():
            events = server.events()[earlier:] + streams.process.events()
            return any(event.get("why") in ("PEER_UNPROVEN", "PEER_TIMED_OUT") for event in events)

        def decided():
            events = streams.process.events("switch") + streams.process.events("fallback")
            return len({event["local"] for event in events}) == len(hosts)

        wait_until(lambda: missed() or decided(), "the negotiation", 60)
        if not missed():
            return streams
        streams.finish()
    return wait_until(attempt, "a negotiation within its time limits", 120)


def tcp_bytes(place):
    """What the programs' own TCP connections have sent. iWARP's bytes cross the same veth."""
    listing = place.sh(f"ss -tinH 'sport = :{PORT} or dport = :{PORT}'")
    assert listing
    return sum(map(int, re.findall(r"bytes_sent:(\d+)", listing)))


def test_roce_links_come_up_through_cm_and_fail_over(guest):
    guest.env["SMC_RDMA_CM"] = "always"
    for number in 0, 1:
        guest.add_dummy_device(number)
    guest.tool("smc_pnet", "--import", "-", stdin="NET1 lo rxe0\nNET1 - rxe1\n", user="nobody")
    server = echo_server(guest)
    streams = negotiated(server, guest, ["127.0.0.1"] * 2)

    wait_until(lambda: len(cm_ids(guest, "CONNECT")) == 4, "both ends of two links", 60)
    assert sorted(entry["ifname"] for entry in cm_ids(guest, "LISTEN")) == ["rxe0", "rxe1"]
    wait_until(lambda: streams.moves_on("rxe0"), "traffic on the first link", 60)
    assert {link["path"] for link in groups(guest, "link-show")} == {"rdma_cm"}

    # This waits for both programs, librdmacm included, to close the device.
    guest.sh("rdma link delete rxe0", timeout=60)
    wait_until(lambda: streams.moves_on("rxe1"), "traffic on the link that is left", 60)
    assert [entry["ifname"] for entry in cm_ids(guest, "CONNECT")] == ["rxe1"] * 2
    assert streams.finish().events("fallback") == []
    assert streams.process.events("rdma_cm_error") == []


def test_iwarp_carries_traffic_between_namespaces_until_its_device_goes(guest):
    client, server = on_iwarp(guest, "client", "server")
    echo = echo_server(server)
    streams = negotiated(echo, client, [server.address] * 2)
    streams.move()
    on_tcp, on_veth = tcp_bytes(client), client.wire_bytes()
    streams.move()
    assert client.wire_bytes() - on_veth > 4 * AMOUNT
    assert tcp_bytes(client) - on_tcp < AMOUNT
    assert len(cm_ids(client, "CONNECT")) == 2

    guest.sh("rdma link delete siw_server", timeout=60)
    streams.move()
    assert [close["smc_tx"] > AMOUNT for close in streams.finish().events("close")] == [True] * 2
    assert streams.process.events("rdma_cm_error") + echo.events("rdma_cm_error") == []


def test_each_failure_has_its_reason_and_leaves_the_connection_on_tcp(guest):
    """The server's RDMA address is unroutable, another host's, a forbidden host's, and a silent host's."""
    client, server, stranger = on_iwarp(guest, "client", "server", "stranger")
    server.sh("""ip link add rdma0 type dummy; ip link set rdma0 up; sysctl -qw net.ipv4.conf.all.arp_ignore=1
                 rdma link add siw_wrong type siw netdev rdma0; chmod 666 /dev/infiniband/*""")
    server.tool("smc_pnet", "--import", "-", stdin="NET1 eth0 siw_wrong\nNET2 - siw_server\n", user="nobody")
    echo = echo_server(server)

    def failure(hint):
        streams = negotiated(echo, client, [server.address])
        streams.move()
        check_tools(client, streams.process.events("fallback")[-1], hint, user="nobody")
        process = streams.finish()
        lines = process.events("rdma_cm_error")
        assert {event["reason"] for event in process.events("fallback") + lines} == {lines[0]["reason"]}
        assert (lines[0]["dev"], lines[0]["net"]) == ("siw_client", process.events("close")[0]["net"])
        assert lines[0]["local"].startswith(client.address)
        assert {close["mode"] for close in process.events("close")} == {"TCP"}
        return lines[0]

    server.ip("address add 198.18.0.1/32 dev rdma0")
    line = failure("reach each other")
    assert (line["why"], line["step"]) == ("CM_ADDR_ERROR", "resolve_address")
    assert line["peer"].startswith("198.18.0.1:")

    server.ip("address flush dev rdma0", f"address add {stranger.address}/32 dev rdma0")
    line = failure("leads to the peer")
    assert (line["why"], line["step"]) == ("CM_REJECTED", "connect")
    assert line["detail"] == "Connection refused"

    forbidden = f"to {stranger.address} ipproto tcp prohibit"
    client.ip(f"rule add {forbidden}")
    line = failure("See the status in the log")
    assert (line["why"], line["step"], line["status"]) == ("CM_CONNECT_ERROR", "connect", "-13")
    client.ip(f"rule delete {forbidden}")

    # It still answers ARP, but nothing else.
    stranger.ip("rule add ipproto tcp blackhole")
    client.sh("sysctl -qw net.ipv4.tcp_syn_retries=1")
    line = failure("Let RDMA traffic pass")
    assert (line["why"], line["step"], line["status"]) == ("CM_UNREACHABLE", "connect", "-110")
    assert echo.events("switch") == []

    server.tool("smc_pnet", "--flush", user="nobody")
    guest.sh("chmod 600 /dev/infiniband/rdma_cm")
    streams = negotiated(echo, client, [server.address])
    check_tools(client, logged(streams.process, "CM_UNAVAILABLE"), "/dev/infiniband/rdma_cm", user="nobody")
    streams.finish()
    guest.sh("chmod 666 /dev/infiniband/rdma_cm")
    assert Streams(client, [server.address], AMOUNT).finish().events("close")[-1]["mode"] == "SMCR"


def test_no_byte_is_lost_when_a_program_leaves_an_iwarp_lane(guest):
    """Soft-iWARP's links are kernel sockets, and RDMA CM's descriptors are open across the fork."""
    guest.add_dummy_device(0, "siw")
    guest.tool("smc_pnet", "-a", "NET1", "-I", "lo", "-D", "siw0", user="nobody")
    ways = ["writer-exits", "writer-forks", "reader-forks", "reader-execs"]
    client = guest.run(script("leaving.py", *ways), timeout=300, **AS_USER)
    assert client.stdout.splitlines() == [f"{way} whole 0" for way in ways]


def test_more_links_than_local_ports_and_none_without_a_token(guest):
    guest.env["SMC_RDMA_CM"] = "always"
    address = guest.add_dummy_device(0)
    ports = range(PORT, PORT + 5)
    servers = [guest.start(script("streams.py", port), **AS_USER) for port in ports]
    visit = script("visits.py", address, *ports)
    # Listeners take their ports from the same range, so the servers get theirs first.
    guest.run(visit, timeout=240, **AS_USER)
    guest.afterwards("sysctl -qw net.ipv4.ip_local_port_range='32768 60999'")
    guest.sh("sysctl -qw net.ipv4.ip_local_port_range='20000 20002'")
    client = guest.start(visit, **AS_USER)
    client.wait_output("linked", 240)
    listeners = [entry["src-addr"] for entry in cm_ids(guest, "LISTEN")]
    assert len(listeners) == 5
    sources = [entry["src-addr"] for entry in cm_ids(guest, "CONNECT") if entry["dst-addr"] in listeners]
    assert len(sources) == 5
    assert set(sources) <= {f"{address}:{port}" for port in (20000, 20001, 20002)}

    port = listeners[0].split(":")[1]
    stranger = guest.run(["rping", "-c", "-C", 1, "-a", address, "-p", port], check=False)
    assert "RDMA_CM_EVENT_REJECTED" in stranger.stderr
    lines = wait_until(lambda: sum((server.events("rdma_cm_error") for server in servers), []), "a line")
    assert [line["detail"] for line in lines] == ["the request has no live token"]
