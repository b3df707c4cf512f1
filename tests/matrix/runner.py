"""Plays rounds against one server, on a loaded host."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Optional, Sequence

from matrix import accounts, clients
from matrix.objects import LARGE
from matrix.rig import Finding, Rig
from matrix.servers import SERVERS
from matrix.verdict import Tally
from support.network import Network
from support.process import ProcessError

FAILURES = (Finding, ProcessError, TimeoutError)


@dataclass(frozen=True)
class Plan:
    """Each seed gives one round, of `seconds`, with each kind of client."""

    seeds: range
    seconds: float
    kinds: Sequence[str] = tuple(clients.KINDS)
    smc: bool = True
    in_guest: bool = False

    @property
    def stall_seconds(self) -> int:
        return 40 if self.in_guest else 15

    @property
    def most_connections(self) -> int:
        return 6 if self.in_guest else 24

    @property
    def download(self) -> int:
        """Under emulation the largest would outlast a short round, and outweigh all the other kinds."""
        return LARGE[-2] if self.in_guest else LARGE[-1]

    def kinds_for(self, server: str) -> list[str]:
        return [kind for kind in clients.kinds_for(SERVERS[server]) if kind in self.kinds]

    def replay(self, server: str, kind: str, seed: int) -> str:
        flags = " --guest" * self.in_guest + " --tcp" * (not self.smc)
        flags += f" --seed {seed} --seconds {self.seconds:g} --client {kind}"
        return f"scripts/stress matrix{flags} {server}"


@contextlib.contextmanager
def burning(play: clients.Round) -> Iterator[None]:
    """Keeps CPUs busy. The burners end by themselves too, in case the run is killed."""
    count = 1 + int(play.random.random() * min(len(os.sched_getaffinity(0)), 8))
    argv = ["timeout", play.seconds + play.rig.stall_seconds, "sh", "-c", "while :; do :; done"]
    burners = [play.rig.client.start(argv) for _ in range(count)]
    try:
        yield
    finally:
        for burner in burners:
            burner.kill()


class Runner:
    """The server stays up from round to round, and is started anew after a finding or a reload."""

    def __init__(self, server: str, plan: Plan, objects: Path, say: Callable[[str], object]):
        self._server = server
        self._plan = plan
        self._objects = objects
        self._say = say
        self._rig: Optional[Rig] = None
        self._total = Tally(server)

    def run(self) -> Tally:
        rounds = [(kind, seed) for seed in self._plan.seeds for kind in self._plan.kinds_for(self._server)]
        try:
            for kind, seed in rounds:
                try:
                    self._play(self._rig or self._start(), kind, seed, last=(kind, seed) == rounds[-1])
                except FAILURES as failure:
                    self._record(failure, kind, seed)
                    self._close()
        finally:
            self._close()
        return self._total

    def _start(self) -> Rig:
        plan = self._plan
        rig = self._rig = Rig(Network(), SERVERS[self._server], self._objects, plan.smc, plan.stall_seconds)
        rig.server.start(rig.site)
        with self._blaming_a_crash_first(rig):
            clients.fill(clients.Round(rig, "fill", 0, 1))
        rig.note_workers()
        return rig

    def _play(self, rig: Rig, kind: str, seed: int, last: bool) -> None:
        name = f"{self._server} {kind} {seed}"
        before = rig.wire_bytes()
        play = clients.Round(rig, name, self._plan.seconds, self._plan.most_connections, self._plan.download)
        with self._blaming_a_crash_first(rig), burning(play):
            clients.KINDS[kind](play)
        tally = Tally(self._server, 1, play.done, [now - then for now, then in zip(rig.wire_bytes(), before)])
        self._total.add(tally)
        self._say(f"{name}: {tally}")
        if not tally.replies:
            raise Finding("stall: no reply in a whole round")
        rig.drop_access_logs()
        # After a reload, spare workers would go on retiring into the next round.
        if last or (kind == "wrk" and rig.server.reload):
            rig.stop()
            if rig.smc and (found := accounts.disagreements(rig)):
                raise Finding(f"wrong account: {'; '.join(found)}")
            self._close()

    @staticmethod
    @contextlib.contextmanager
    def _blaming_a_crash_first(rig: Rig) -> Iterator[None]:
        """What clients see of a crash is only its effect."""
        try:
            yield
        except FAILURES:
            rig.check_alive()
            raise
        rig.check_alive()

    def _record(self, failure: Exception, kind: str, seed: int) -> None:
        logs = self._rig.logs() if self._rig else []
        lines = [f"{self._server} {kind} {seed}: {failure}",
                 f"replay: {self._plan.replay(self._server, kind, seed)}",
                 *(line[:300] for log in logs for line in log.splitlines()[-5:])]
        self._total.findings.append("\n    ".join(lines))
        self._say(self._total.findings[-1])

    def _close(self) -> None:
        if rig := self._rig:
            self._rig = None
            try:
                # Only a server that is asked to end removes its shared memory.
                rig.client.kill_all()
                with contextlib.suppress(Finding):
                    rig.stop()
            finally:
                rig.network.close()
