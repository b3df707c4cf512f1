"""Two long-lived stream peers, and the judgement of each stream between them."""

import errno
import mmap
import random
import shutil
import struct
from dataclasses import dataclass
from typing import NamedTuple

from support import usage
from support.network import Network
from support.paths import helper
from support.process import Process
from support.waiting import wait_until

USER = "nobody"
THREADS, POLL, EPOLL = range(3)
SIDES = (0, 1)
_ACCOUNT = struct.Struct("7q")


class Account(NamedTuple):
    started: int
    finished: int
    sent: int
    received: int
    read_error: int
    write_error: int
    on_tcp: int


@dataclass
class Order:
    """One end's part in a stream. Times are in microseconds."""

    wait: int
    forks: bool
    write_for: int
    signal: int = 0
    signal_after: int = 0
    impatient: bool = False
    #: Waits for a lane first. Both ends must agree.
    warm: bool = False


def microseconds(generator: random.Random, most: int) -> int:
    """As often a few as a few thousand, so that the handshake gets its share."""
    return int(most ** generator.random())


class Rig:
    """The peers run as an ordinary user, for whom a run directory's permissions matter."""

    def __init__(self, network: Network, smc: bool = True):
        self.network = network
        self._smc = smc
        self.hosts = network.pair()[::-1]
        self._program = shutil.copy(helper("faults/stream_peer"), network.directory)
        self._ledger_path = network.directory / "ledger"
        self._ledger_path.write_bytes(bytes(2 * _ACCOUNT.size))
        shutil.chown(self._ledger_path, USER)
        shutil.chown(network.rundir, USER)
        self.rundir = network.rundir / "run"
        network.env.update(SMC_RUNDIR=str(self.rundir), SMC_LOG="warn")
        with self._ledger_path.open("r+b") as file:
            self._ledger = mmap.mmap(file.fileno(), 0)
        self._trial = 0
        self._orders: list[Order] = []
        self.peers = [self._start(side) for side in SIDES]
        #: Streams that moved bytes which the kernel's TCP did not see.
        self.on_lanes = 0

    def _start(self, side: int) -> Process:
        argv = [self._program, f"side={side}", f"address={self.hosts[0].address}",
                f"ledger={self._ledger_path}"]
        peer = self.hosts[side].start(argv, smc=self._smc, user=USER)
        peer.wait_output("ready")
        return peer

    def restart(self, *sides: int) -> None:
        for side in sides:
            self.peers[side].kill()
            # A child that it had just forked may still hold the port.
            self.hosts[side].kill_all()
            self.peers[side] = self._start(side)

    def move_to_new_hosts(self) -> None:
        for peer in self.peers:
            peer.kill()
        self.hosts = self.network.pair()[::-1]
        self.restart(*SIDES)

    def account(self, side: int) -> Account:
        return Account(*_ACCOUNT.unpack_from(self._ledger, side * _ACCOUNT.size))

    def holdings(self, side: int) -> tuple[int, int]:
        """Descriptors and shared mappings."""
        pid = self.peers[side].pid
        return usage.descriptors(pid), usage.shared_mappings(pid)

    def begin(self, orders: list[Order]) -> None:
        self._trial += 1
        self._orders = orders
        self._ledger[:] = bytes(len(self._ledger))
        for peer, order in zip(self.peers, orders):
            peer.write(" ".join(str(int(value)) for value in (self._trial, *vars(order).values())) + "\n")

    def wait_until_connected(self) -> None:
        wait_until(lambda: all(self.account(side).started for side in SIDES), "the connection")

    def _wait_for_end(self, side: int) -> Account:
        def finished() -> bool:
            assert self.peers[side].returncode is None, f"side {side} crashed"
            return self.account(side).finished == self._trial
        wait_until(finished, f"side {side} to finish", 40)
        return self.account(side)

    def _count(self, near: Account, far: Account) -> None:
        self.on_lanes += near.on_tcp < near.received + far.received

    def expect_complete(self, may_fail: bool = False) -> None:
        """With `may_fail`, a reported error will do instead."""
        server, client = map(self._wait_for_end, SIDES)
        if any(account.read_error or account.write_error for account in (server, client)):
            assert may_fail, "an error"
        else:
            assert (server.received, client.received) == (client.sent, server.sent), "a short stream"
        self._count(server, client)

    def expect_survivor(self, side: int, *also: int) -> None:
        """Its peer is dead. `also` are the errors that the fault allows, beside a reset's."""
        survivor, victim = self._wait_for_end(side), self.account(1 - side)
        errors = {survivor.read_error, survivor.write_error} - {0}
        assert errors <= {errno.ECONNRESET, errno.EPIPE, errno.ENOTCONN, *also}, "an error unlike TCP's"
        if not errors:
            assert survivor.received >= victim.sent, "a clean end of file on a short stream"
        if not also and survivor.sent == 0:
            assert not survivor.read_error and survivor.received >= victim.sent, "TCP would have completed it"
        self._count(survivor, victim)

    def describe(self) -> str:
        return "\n".join(f"{order}\n{self.account(side)}\n{self.peers[side].describe()}"
                         for side, order in enumerate(self._orders))
