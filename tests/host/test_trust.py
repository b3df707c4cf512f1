"""Under SMC_TRUST=rundir two ends pair by their sequence numbers, whatever lies between them."""

import fcntl
import os
import struct

import pytest

from pairing.rig import PAIRS, check_twins, set_tcp, translate
from support import reasons, talk
from support.paths import PYTHON
from support.waiting import wait_until

ALIAS = "192.0.2.9"
BUSY = ("--endless", "--pause", 0.001)


def rule(host, hook, text):
    kind = "filter" if "drop" in text else "nat"
    host.run(["nft", "-f", "-"], stdin=f"table ip {hook} {{\nchain only {{\n"
             f"type {kind} hook {hook} priority 0\n{text}\n}}\n}}\n")


def service(pair):
    pair.client.ip(f"route add {ALIAS} via {pair.server.address}")
    rule(pair.server, "prerouting", f"ip daddr {ALIAS} tcp dport {talk.PORT} dnat to {pair.server.address}")
    return ALIAS


def masquerade(pair):
    rule(pair.client, "postrouting", "ip protocol tcp masquerade to :20000-20999")
    return pair.server.address


def redirect(pair):
    pair.client.ip(f"route add {ALIAS} via {pair.server.address}")
    rule(pair.server, "prerouting", f"tcp dport {talk.PORT} redirect")
    return ALIAS


def sidecar(pair):
    """The client's own namespace sends it to another port."""
    rule(pair.server, "prerouting", f"tcp dport 7001 redirect to :{talk.PORT}")
    rule(pair.client, "output", f"tcp dport {talk.PORT} dnat to :7001")
    return pair.server.address


def no_udp(pair):
    for host in pair:
        rule(host, "input", "ip protocol udp drop")
    return pair.server.address


def service_without_udp(pair):
    no_udp(pair)
    return service(pair)


def direct(pair):
    return pair.server.address


def trusting(**variables):
    return {"env": {"SMC_TRUST": "rundir", **variables}}


def check_lanes(pair, client):
    client.wait_event("switch")
    before = pair.client.wire_bytes(), pair.client.tool("smcd", "stats", "--json").json()["smc_tx"]

    def on_lanes():
        return pair.client.tool("smcd", "stats", "--json").json()["smc_tx"] - before[1]
    wait_until(lambda: on_lanes() > max(1e6, 10 * (pair.client.wire_bytes() - before[0])), "bytes on lanes")
    assert client.returncode is None, "it has had a wrong byte"


@pytest.mark.parametrize("switch", ["auto", "early"])
@pytest.mark.parametrize("path", [direct, service, masquerade, redirect, sidecar, no_udp,
                                  service_without_udp])
def test_ends_that_both_allow_it_get_lanes(pair, path, switch):
    address = path(pair)
    talk.serve(pair.server, **trusting(SMC_SWITCH=switch))
    check_lanes(pair, talk.connect(pair.client, address, *BUSY, **trusting(SMC_SWITCH=switch)))


@pytest.mark.parametrize("timestamps, cookies", [(0, 1), (2, 1), (1, 2)])
def test_it_needs_neither_timestamps_nor_a_saved_syn(pair, timestamps, cookies):
    for host in pair:
        set_tcp(host, timestamps=timestamps, syncookies=cookies)
    address = service_without_udp(pair)
    talk.serve(pair.server, **trusting())
    check_lanes(pair, talk.connect(pair.client, address, *BUSY, **trusting()))


@pytest.mark.parametrize("trusts", ["neither", "client", "server"])
@pytest.mark.parametrize("path, why", [(service, "ADDRESS_TRANSLATED"), (masquerade, "ADDRESS_TRANSLATED"),
                                       (no_udp, "PEER_UNPROVEN")])
def test_otherwise_the_reason_names_that_remedy(pair, path, why, trusts):
    address = path(pair)
    server = talk.serve(pair.server, **(trusting() if trusts == "server" else {}))
    client = talk.connect(pair.client, address, *BUSY, **(trusting() if trusts == "client" else {}))
    for end in (client, server):
        reasons.logged(end, why)
        assert end.events("switch") == []
    assert "SMC_TRUST=rundir" in pair.client.tool("smc_chk", "--explain", why).stdout


@pytest.mark.parametrize("trusts", ["client", "server"])
def test_a_direct_peer_need_not_allow_it(pair, trusts):
    talk.serve(pair.server, **(trusting() if trusts == "server" else {}))
    options = trusting() if trusts == "client" else {}
    check_lanes(pair, talk.connect(pair.client, pair.server.address, *BUSY, **options))


def test_the_two_legs_of_a_relay_never_pair(network):
    client, relay, server = network.bridged("client", "relay", "server")
    talk.serve(server, **trusting(SMC_SWITCH="early"))
    relay.serve(["socat", f"TCP-LISTEN:{talk.PORT},nodelay", f"TCP:{server.address}:{talk.PORT},nodelay"],
                talk.PORT)
    conversation = talk.converse(client, relay.address, "--rounds", 3000, **trusting(SMC_SWITCH="early"))
    assert conversation.all_on_tcp and conversation.client.wait_event("close")["why"] == "PEER_NO_SMC"


@pytest.mark.parametrize("timestamps", [0, 1])
def test_twins_never_cross(host, timestamps):
    host.network.env["SMC_TRUST"] = "rundir"
    set_tcp(host, timestamps=timestamps)
    translate(host, "output", "127.0.0.9", "127.0.0.1")
    assert check_twins(host, host, 120)["together"] >= PAIRS / 4


SEARCHES = 1 << 62
LOCK = struct.Struct("hhqqi4x")
SLOW_ECHO = f"""
import socket, sys
peer = socket.create_server(("", {talk.PORT})).accept()[0]
sys.stdin.readline()
while data := peer.recv(65536):
    peer.sendall(data)
"""


def searches_on(board, start=SEARCHES, end=SEARCHES + (1 << 61)):
    asked = LOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, end - start, 0)
    kind, _, found, _, _ = LOCK.unpack(fcntl.fcntl(board, fcntl.F_GETLK, asked))
    if kind == fcntl.F_UNLCK or start == end:
        return []
    return [*searches_on(board, start, found), found, *searches_on(board, found + 1, end)]


def test_two_claimants_pair_nobody(pair):
    address = service(pair)
    server = pair.server.serve([PYTHON, "-ISc", SLOW_ECHO], talk.PORT, smc=True, **trusting())
    # Under SMC_STRICT its search lasts long enough to be copied.
    client = talk.connect(pair.client, address, *BUSY, **trusting(SMC_STRICT="1"))
    with open(pair.client.network.rundir / "run/board", "r+b") as board:
        for entry in wait_until(lambda: len(found := searches_on(board)) >= 2 and found, "both searches"):
            fcntl.lockf(board, fcntl.LOCK_SH, 1, entry ^ 2)
        server.write("\n")
        client.wait(check=False)
    assert "ConnectionResetError" in client.stderr
    assert client.events("switch") == server.events("switch") == []
