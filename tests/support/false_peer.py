"""A client that speaks the same-host protocol by hand, so that a test can make it lie at any step."""

import array
import fcntl
import mmap
import os
import socket
import struct
from pathlib import Path
from typing import Optional

from support.network import Host
from support.waiting import wait_until

HELLO, INVITE, CHALLENGE, NONCE_PORT, NONCE_ECHO, ABSENT, NOTE, CLC = range(8)
OPEN_GROUP, CLOSE_GROUP, LIFE, BELL, RINGS = range(5)
PROPOSAL, ACCEPT, CONFIRM, DECLINE = range(1, 5)
SMCR, SMCD = bytes.fromhex("e2d4c3d9"), bytes.fromhex("e2d4c3c4")
RING = 16384
# Offsets in a group's memory, and in a lane.
SLOTS, SLOT_SIZE, TO_SERVER, TO_CLIENT = 2432, 320, 0, 128
PRODUCED, PHASE, READER_BELLS, CONSUMED = 0, 8, 16, 64
OFFERED, OPEN, FLUSHED = 1, 2, 4
TCP_TIMESTAMP, CLOCK = 24, 2


def sealed(size: int, seals: int = fcntl.F_SEAL_SHRINK) -> int:
    fd = os.memfd_create("false-peer", os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
    return fd


def _endpoint(address: tuple[str, int]) -> bytes:
    return bytes(10) + b"\xff\xff" + socket.inet_aton(address[0]) + struct.pack("H", address[1])


class FalsePeer:
    """Connects from `client` to a preloaded server, and dials that server's Unix socket from `impostor`."""

    def __init__(self, run_directory: Path, client: Host, server: tuple[str, int], door: Path,
                 impostor: Optional[Host] = None):
        self.home = impostor or client
        self.board = open(run_directory / "board", "r+b")
        fcntl.lockf(self.board, fcntl.LOCK_SH, 1, (1 << 20) + 2 * server[1])
        with client.entered():
            self.tcp = socket.create_connection(server, 30)
        self.connected = self._clock()
        self.clock_error = 0
        self.net = client.cookie
        self.subject = (_endpoint(self.tcp.getsockname()) + _endpoint(server)
                        + struct.pack("I", 7) + struct.pack("QQ", self.net, 0))
        self.unix = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.unix.settimeout(30)
        self.unix.connect(str(door))
        self.group = 0
        self.slot = 0
        self.nonces = 0
        self.given: dict[tuple[int, int], int] = {}
        self.send(HELLO, struct.pack("I", 1))

    def send(self, kind: int, body: bytes, fd: Optional[int] = None, version: int = 2) -> None:
        rights = [] if fd is None else [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [fd]))]
        self.unix.sendmsg([struct.pack("HH", version, kind) + body], rights)

    def echo(self, data: bytes) -> bytes:
        self.tcp.sendall(data)
        return self.tcp.recv(len(data), socket.MSG_WAITALL)

    def claim(self) -> bytes:
        """Its timestamp clock, which this kernel must start at random for each connection."""
        now = self._clock()
        return struct.pack("Q4I", 0, CLOCK, (self.connected - 5000 + self.clock_error) % 2**32,
                           (self.connected + self.clock_error) % 2**32, now)

    def _clock(self) -> int:
        return self.tcp.getsockopt(socket.IPPROTO_TCP, TCP_TIMESTAMP) % 2**32

    def send_clc(self, kind: int, flags: int, body: bytes) -> None:
        eye = SMCR if kind == PROPOSAL else SMCD
        message = eye + struct.pack("!BHB", kind, len(body) + 12, flags) + body + eye
        self.send(CLC, self.subject + struct.pack("II", 0, len(message)) + self.claim() + message)

    def note(self, what: int, fd: int, index: int = 0, ring_size: int = 0) -> None:
        self.send(NOTE, struct.pack("BBHIIIQ", what, 1, 0, self.group, index, ring_size, 0), fd)

    def propose(self) -> None:
        self.send_clc(PROPOSAL, 0x29, bytes(30) + struct.pack("!HQ", 40, self.net) + bytes(40))

    def next_of(self, *kinds: int) -> tuple[int, bytes]:
        """Passes over every other message."""
        while True:
            message = self.unix.recv(2048)
            kind = struct.unpack_from("H", message, 2)[0]
            if kind in kinds:
                return kind, message[4:]

    def next_clc(self) -> Optional[bytes]:
        """Serves proofs and notes until a CLC message comes. None if the server hangs up."""
        while True:
            try:
                message, fds, _, _ = socket.recv_fds(self.unix, 2048, 1)
            except ConnectionResetError:
                return None
            if not message:
                return None
            kind, body = struct.unpack_from("H", message, 2)[0], message[4:]
            if kind == CLC:
                return body[88:]
            if kind == ABSENT:
                # The server has not accepted yet, or has ended its search; traffic starts another.
                self.echo(b"?")
                self.propose()
            elif kind == CHALLENGE:
                self._prove(body[36:40])
            elif kind == NOTE and fds:
                what, _, _, self.group, index = struct.unpack_from("BBHII", body)
                self.given[what, index] = fds[0]

    def _prove(self, attempt: bytes) -> None:
        with self.home.entered(), socket.socket(type=socket.SOCK_DGRAM) as udp:
            udp.bind((self.tcp.getsockname()[0], 0))
            udp.settimeout(30 if self.home.cookie == self.net else 0.3)
            net = struct.pack("Q", self.net)
            self.send(NONCE_PORT, net + attempt + struct.pack("HH", udp.getsockname()[1], 0))
            try:
                nonce = udp.recv(64)[:8]
                self.nonces += 1
            except TimeoutError:
                nonce = os.urandom(8)
            self.send(NONCE_ECHO, nonce + net + attempt + bytes(4))

    def get_accept(self) -> None:
        self.propose()
        accept = self.next_clc()
        assert accept is not None and accept[4] == ACCEPT, accept
        self.slot = struct.unpack_from("!Q", accept, 16)[0]
        self.memory = mmap.mmap(self.given[OPEN_GROUP, 0], 0)

    def confirm(self, life: Optional[int] = None, token_error: int = 0) -> None:
        self.bell = os.eventfd(1)  # type: ignore[attr-defined]  # Debian 12's stubs lack it.
        self.note(LIFE, sealed(4) if life is None else life)
        self.note(BELL, self.bell, 1)
        self.send_clc(CONFIRM, 0x11, struct.pack("!QQ4xI12x", self.net, self.slot + token_error, self.group))

    def _at(self, lane: int, word: int) -> int:
        return SLOTS + self.slot * SLOT_SIZE + lane + word

    def load(self, lane: int, word: int) -> int:
        return int(struct.unpack_from("Q", self.memory, self._at(lane, word))[0])

    def store(self, lane: int, word: int, value: int) -> None:
        struct.pack_into("Q", self.memory, self._at(lane, word), value)

    def open_lane(self) -> None:
        """Accepts the server's offer, which is of its first ring."""
        # Traffic brings the offer back, if the server has tired of waiting.
        wait_until(lambda: self.echo(b"?") and self.load(TO_SERVER, PHASE) == OFFERED, "the server's offer")
        self.ring = mmap.mmap(self.given[RINGS, 0], 0)
        self.store(TO_SERVER, PHASE, OPEN)

    def publish(self, count: int) -> None:
        """Moves the cursor, and calls the server's control thread to this slot."""
        self.store(TO_SERVER, PRODUCED, count)
        struct.pack_into("Q", self.memory, 576 + 8, 1 << self.slot)
        struct.pack_into("Q", self.memory, 576, 1)
        os.write(self.given[BELL, 1], bytes(8))

    def close(self) -> None:
        for fd in self.given.values():
            os.close(fd)
        self.unix.close()
        self.tcp.close()
        self.board.close()
