"""Other tests lean on the harness's byte counters, isolation and clean-up."""

import socket
from pathlib import Path

import pytest

from support.log import parse_log
from support.network import Network
from support.waiting import wait_until


@pytest.mark.parametrize("family", ["4", "6"])
def test_the_veth_counts_what_tcp_carries(pair, family):
    server = pair.server.serve(["socat", "-u", f"TCP{family}-LISTEN:7000", "-"], 7000)
    address = pair.server.address if family == "4" else f"[{pair.server.address6}]"
    pair.client.run(["socat", "-u", "-", f"TCP{family}:{address}:7000"], stdin=b"x" * 1_000_000)
    assert server.wait().stdout_bytes == b"x" * 1_000_000
    assert 1_000_000 < pair.client.wire_bytes() < 1_500_000


def test_bridged_hosts_reach_each_other_and_have_no_other_route(network):
    first, second = network.bridged("first", "second")
    with first.entered():
        listener = socket.create_server((first.address, 7000))
    with listener, second.entered(), socket.create_connection((first.address, 7000)) as connection:
        assert connection.getsockname()[0] == second.address
    assert first.cookie != second.cookie
    assert [route.split()[0] for route in first.ip("route").splitlines()] == ["192.0.2.0/24"]


@pytest.mark.usefixtures("network")
def test_closing_a_network_ends_daemons_and_removes_everything():
    with Network() as inner:
        host = inner.host()
        host.run(["setsid", "--fork", "sleep", "600"])
        daemon, = host.pids()
    wait_until(lambda: not Path(f"/proc/{daemon}/ns/net").exists(), "the daemon to end")
    assert not any(path.exists() for path in (Path("/run/netns", host.name), inner.directory, inner.rundir))


def test_both_log_formats_parse_alike():
    text = 'noise\nevent=close net=7 detail="a \\"b\\" c=d"\n'
    text += '{"event":"close","net":7,"detail":"a \\"b\\" c=d"}\nev'
    assert parse_log(text) == [{"event": "close", "net": 7, "detail": 'a "b" c=d'}] * 2
