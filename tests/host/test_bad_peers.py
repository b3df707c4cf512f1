"""A peer that breaks the protocol spoils only its own connection."""

import fcntl
import os
import random
import socket
import struct
import sys
from pathlib import Path

import pytest

from support import false_peer as protocol
from support.false_peer import FalsePeer
from support.reasons import check_tools, logged
from support.waiting import wait_until

PORT = 7000
# One thread, so that anything that blocks it shows in the honest client.
SERVER = f"""
import selectors, socket
events = selectors.EpollSelector()
listener = socket.create_server(("", {PORT}))
events.register(listener, selectors.EVENT_READ)
while True:
    for key, _ in events.select():
        if key.fileobj is listener:
            events.register(listener.accept()[0], selectors.EVENT_READ)
            continue
        try:
            data = key.fileobj.recv(65536, socket.MSG_DONTWAIT)
            key.fileobj.send(data, socket.MSG_DONTWAIT)
        except BlockingIOError:
            continue
        except OSError as error:
            print(type(error).__name__, flush=True)
            data = b""
        if not data:
            events.unregister(key.fileobj)
            key.fileobj.close()
"""
HONEST_CLIENT = f"""
import os, socket, sys, time
link = socket.create_connection((sys.argv[1], {PORT}))
for line in sys.stdin:
    for i in range(300):
        data = os.urandom(4000)
        link.sendall(data)
        assert link.recv(len(data), socket.MSG_WAITALL) == data
        if i % 30 == 0:
            time.sleep(0.002)
    print(line, end="", flush=True)
"""


class Scene:
    def __init__(self, network):
        self.network = network
        self.pair = network.pair()
        self.server = self.pair.server.serve([sys.executable, "-c", SERVER], PORT, smc=True)
        self.directory = Path(network.env["SMC_RUNDIR"]) / "run"
        self.rounds = 0
        self.peers = []
        self.honest = self.pair.client.start(
            [sys.executable, "-c", HONEST_CLIENT, self.pair.server.address], smc=True)
        self.check_honest_client()

    def check_honest_client(self):
        """Its bytes are right, and in time they stay off the wire."""
        def on_lane():
            self.rounds += 1
            before = self.pair.client.wire_bytes()
            self.honest.write(f"round {self.rounds}.\n")
            self.honest.wait_output(f"round {self.rounds}.")
            return self.pair.client.wire_bytes() - before < 240_000
        wait_until(on_lane, "the honest client to be on its lanes", 60)

    def check_reason(self, why, hint):
        """The remedy for each is a peer that behaves, as the honest client does."""
        check_tools(self.pair.server, logged(self.server, why), hint)

    def servers_door(self):
        for door in self.directory.glob("p.*"):
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as probe:
                probe.connect(str(door))
                pid = struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
            if pid in self.pair.server.pids():
                return door
        raise AssertionError("the server has no Unix socket")

    def liar(self, **options):
        peer = FalsePeer(self.directory, self.pair.client, (self.pair.server.address, PORT),
                         self.servers_door(), **options)
        self.peers.append(peer)
        return peer

    def liar_on_lane(self):
        peer = self.liar()
        peer.get_accept()
        peer.confirm()
        peer.open_lane()
        peer.ring[:5] = b"hello"
        peer.publish(5)
        assert peer.tcp.recv(5) == b"hello"
        return peer


@pytest.fixture
def scene(network):
    made = Scene(network)
    yield made
    made.check_honest_client()
    for peer in made.peers:
        peer.close()


def test_a_cursor_beyond_the_ring_resets_that_connection(scene):
    peer = scene.liar_on_lane()
    peer.publish(1 << 40)
    with pytest.raises(ConnectionResetError):
        peer.tcp.recv(1)
    scene.server.wait_output("ConnectionResetError")


def test_scribbling_over_the_whole_group_harms_no_other(scene):
    peer = scene.liar_on_lane()
    noise = random.Random(1)
    for _ in range(300):
        peer.memory[:4096] = noise.randbytes(4096)
        os.eventfd_write(peer.given[protocol.BELL, 1], 0)


def test_shared_memory_cannot_be_shrunk_and_shows_nobody_elses_bytes(scene):
    peer = scene.liar_on_lane()
    assert not any(peer.ring[5:])
    for what in protocol.OPEN_GROUP, protocol.RINGS, protocol.LIFE:
        with pytest.raises(PermissionError):
            os.ftruncate(peer.given[what, 0], 0)
    with pytest.raises(PermissionError):
        os.pwrite(peer.given[protocol.LIFE, 0], b"x", 0)


def test_a_ring_that_could_shrink_is_never_used(scene):
    peer = scene.liar_on_lane()
    ring = protocol.sealed(protocol.RING, seals=0)
    peer.note(protocol.RINGS, ring, 0, protocol.RING)
    peer.store(protocol.TO_CLIENT, protocol.PHASE, protocol.OFFERED)
    scene.check_honest_client()
    os.ftruncate(ring, 0)
    peer.store(protocol.TO_SERVER, protocol.PHASE, protocol.FLUSHED)
    assert [peer.echo(b"again") for _ in range(50)] == [b"again"] * 50
    assert peer.load(protocol.TO_CLIENT, protocol.PHASE) == protocol.OFFERED


def test_a_full_blocking_bell_does_not_hold_the_server_up(scene):
    peer = scene.liar_on_lane()
    fcntl.fcntl(peer.bell, fcntl.F_SETFL, 0)
    os.eventfd_read(peer.bell)
    os.eventfd_write(peer.bell, 2**64 - 2)
    for (what, _), fd in peer.given.items():
        if what == protocol.BELL:
            os.eventfd_read(fd)
            fcntl.fcntl(fd, fcntl.F_SETFL, 0)
    # Its close makes the server ring that bell.
    peer.store(protocol.TO_SERVER, protocol.PHASE, protocol.FLUSHED)
    peer.tcp.shutdown(socket.SHUT_WR)
    assert peer.tcp.recv(1) == b""


def test_a_pipe_for_a_bell_ends_the_session(scene):
    peer = scene.liar()
    peer.get_accept()
    peer.note(protocol.BELL, os.pipe()[1], 1)
    assert peer.next_clc() is None
    assert peer.echo(b"on TCP") == b"on TCP"


@pytest.mark.parametrize("lie, why, hint", [
    ("token", "PEER_PROTOCOL_ERROR", "Restart the peer"), ("life", "MEMORY", "Free memory")])
def test_a_wrong_confirm_is_declined(scene, lie, why, hint):
    peer = scene.liar()
    peer.get_accept()
    peer.confirm(**({"life": protocol.sealed(4, seals=0)} if lie == "life" else {"token_error": 1}))
    assert peer.next_clc()[4] == protocol.DECLINE
    assert peer.echo(b"on TCP") == b"on TCP"
    scene.check_reason(why, hint)


def test_a_peer_in_the_right_namespace_with_another_connection_is_given_nothing(scene):
    peer = scene.liar()
    peer.clock_error = 10_000
    peer.propose()
    assert peer.next_clc()[4] == protocol.DECLINE
    assert peer.nonces > 0 and not peer.given
    assert peer.echo(b"on TCP") == b"on TCP"
    scene.check_reason("CONNECTION_UNPROVEN", "Do not translate")


def test_a_peer_that_never_confirms_is_declined(scene):
    peer = scene.liar()
    peer.get_accept()
    assert peer.next_clc()[4] == protocol.DECLINE
    assert peer.echo(b"on TCP") == b"on TCP"
    scene.check_reason("PEER_TIMED_OUT", "the peer is running")


@pytest.mark.parametrize("closes", [True, False], ids=["connection ends", "search expires"])
def test_a_proposal_is_answered_when_the_search_ends_before_its_proof(scene, closes):
    peer = scene.liar()

    def is_challenged():
        peer.echo(b"?")
        peer.propose()
        return peer.next_of(protocol.CHALLENGE, protocol.ABSENT)[0] == protocol.CHALLENGE
    wait_until(is_challenged, "the server's challenge")
    if closes:
        peer.tcp.close()
    assert peer.next_of(protocol.ABSENT)[1].startswith(peer.subject)


def test_another_version_is_told_so_and_stays_on_tcp(scene):
    peer = scene.liar()
    peer.get_accept()
    peer.send(protocol.HELLO, bytes(4), version=1)
    assert struct.unpack_from("H", peer.unix.recv(64)) == (2,)
    assert peer.next_clc() is None
    assert peer.echo(b"on TCP") == b"on TCP"
    scene.check_reason("PEER_INCOMPATIBLE", "the same release")


def test_a_twin_namespace_cannot_claim_the_connection(scene):
    twin = scene.network.pair().client
    assert twin.address == scene.pair.client.address
    peer = scene.liar(impostor=twin)
    peer.propose()
    peer.unix.settimeout(1.5)
    with pytest.raises(TimeoutError):
        peer.next_clc()
    assert peer.nonces == 0 and not peer.given
    scene.check_reason("PEER_UNPROVEN", "Let UDP pass between the two addresses")
    assert peer.echo(b"on TCP") == b"on TCP"
