"""The kinds of client. Each plays one round against a running server, and raises what it finds."""

import contextlib
import json
import math
import random
import re
import signal
import struct
import time
from collections import Counter
from pathlib import Path
from typing import Callable, Optional, Sequence

from matrix.libraries import SESSIONS
from matrix.objects import LARGE, SMALL
from matrix.rig import Finding, Rig
from matrix.servers import Server
from support.paths import PYTHON, ROOT, helper
from support.process import Process, ProcessError
from support.waiting import wait_until

LEDGER = ("bytes", "small", "large", "abandoned")
CURL_TIMED_OUT = 28


class Round:
    """`done` counts the ledger's fields, and `stops` and `kills`."""

    def __init__(self, rig: Rig, seed: str, seconds: float, most_connections: int, download: int = LARGE[-1]):
        self.rig = rig
        self.random = random.Random(seed)
        self.seconds = seconds
        self.download = download
        self.connections = min(self.random.choice((2, 3, 6, 12, 24)), most_connections)
        # With more threads that never pause, most of a short round would be over before its lanes opened.
        self.busy_connections = min(self.connections, max(3, int(4 * seconds)))
        self.done: Counter[str] = Counter()
        self.url = f"http://{rig.site.host.address}:{rig.server.port}"
        self._end = time.monotonic() + seconds
        self._ledgers: dict[Process, Path] = {}

    @property
    def seconds_left(self) -> float:
        return max(0, self._end - time.monotonic())

    def new_file(self) -> Path:
        return self.rig.network.directory / f"{len(self.rig.network.processes)}.data"

    def start(self, argv: Sequence[object]) -> Process:
        return self.rig.client.start(argv, smc=self.rig.smc, env={"PYTHONPATH": str(ROOT / "tests")})

    def start_checker(self, habit: str, connections: int, largest: Optional[int] = None) -> Process:
        rig, server, ledger = self.rig, self.rig.server, self.new_file()
        ledger.write_bytes(bytes(8 * len(LEDGER)))
        settings = {
            "address": rig.site.host.address, "port": server.port, "protocol": server.protocol,
            "objects": rig.objects, "ledger": ledger, "habit": habit, "connections": connections,
            "seed": self.random.getrandbits(32), "stall": rig.stall_seconds,
            "largest": largest or server.largest, "largest_upload": server.largest_upload}
        if server.keep_alive is not None:
            settings["keep_alive"] = server.keep_alive * 1000
        program: list[object] = [helper("faults/matrix_client")]
        if server.protocol in SESSIONS:
            program = [PYTHON, "-m", "matrix.library_client"]
        process = self.start([*program, *(f"{k}={v}" for k, v in settings.items())])
        self._ledgers[process] = ledger
        return process

    def _ledger(self, checker: Process) -> dict[str, int]:
        return dict(zip(LEDGER, struct.unpack(f"{len(LEDGER)}q", self._ledgers[checker].read_bytes())))

    def await_traffic(self, checker: Process) -> None:
        """One that gets nowhere ends itself, so this waits for less than the time limit."""
        wait_until(lambda: self._ledger(checker)["bytes"] or checker.returncode is not None,
                   "a client's first byte", 4 * self.rig.stall_seconds)

    def start_clock(self, checker: Process) -> None:
        """Under emulation, starting a client can take as long as a short round."""
        self.await_traffic(checker)
        self._end = time.monotonic() + self.seconds

    def keep_up(self, habit: str, connections: int) -> None:
        checker = self.start_checker(habit, connections)
        self.start_clock(checker)
        self.finish(checker)

    def await_end(self, client: Process, expected: int = 0) -> None:
        limit = self.seconds + 6 * self.rig.stall_seconds
        with contextlib.suppress(ProcessError):
            client.wait(limit, check=False)
        if client in self._ledgers:
            self.done.update(self._ledger(client))
        status = client.returncode
        if status is None:
            raise Finding(f"stall: a client still runs after {limit:.0f} s: {client}")
        if status == expected:
            return
        said = f"{client.stderr.strip()}\n{client.log[-2000:]}".strip()
        if status < 0:
            raise Finding(f"crash: a client was ended by {signal.Signals(-status).name}: {said}")
        if client in self._ledgers:
            raise Finding(said)
        raise Finding(f"{'stall' if status == CURL_TIMED_OUT else 'broken stream'}: {said}")

    def finish(self, *checkers: Process) -> None:
        """Lets them run for the rest of the round."""
        time.sleep(self.seconds_left)
        for checker in checkers:
            checker.close_input()
        for checker in checkers:
            self.await_end(checker)


def fill(play: Round) -> None:
    """Asks for each object once, having stored it if the server takes uploads."""
    play.await_end(play.start_checker("filling", 1))


def fast(play: Round) -> None:
    play.keep_up("fast", play.busy_connections)


def slow(play: Round) -> None:
    play.keep_up("slow", play.connections)


def bursty(play: Round) -> None:
    play.keep_up("bursty", play.connections)


def stopped(play: Round) -> None:
    sleeper = play.start_checker("fast", play.busy_connections)
    bystander = play.start_checker("bursty", 2)
    play.start_clock(sleeper)
    while play.seconds_left or not play.done["stops"]:
        time.sleep(play.random.uniform(0.01, 0.3))
        sleeper.send_signal(signal.SIGSTOP)
        time.sleep(min(play.random.choice((0.005, 0.03, 0.08, 0.08, 0.3, 0.7, 1.3, 6)), play.seconds * 0.6))
        sleeper.send_signal(signal.SIGCONT)
        play.done["stops"] += 1
    play.finish(sleeper, bystander)


def churning(play: Round) -> None:
    survivor = play.start_checker("churning", play.connections)
    play.start_clock(survivor)
    while play.seconds_left or not play.done["kills"]:
        victim = play.start_checker(play.random.choice(("fast", "slow", "churning")), 3)
        play.await_traffic(victim)
        time.sleep(play.random.choice((0, 0.01, 0.05, 0.2, 0.4)))
        victim.send_signal(signal.SIGKILL)
        play.await_end(victim, -signal.SIGKILL)
        victim.close_input()
        play.done["kills"] += 1
    play.finish(survivor)


def curl(play: Round) -> None:
    """Three at a time fetch one large object, each at its own rate."""
    size = play.download
    original = (play.rig.objects / str(size)).read_bytes()
    while play.seconds_left or not play.done["large"]:
        downloads = {}
        for _ in range(3):
            copy, rate = play.new_file(), int(size / play.random.uniform(0.4, min(4, 0.5 + play.seconds)))
            downloads[copy] = play.start([
                "curl", "--silent", "--show-error", "--fail", "--limit-rate", rate, "--speed-limit", 1,
                "--speed-time", play.rig.stall_seconds, "--output", copy, f"{play.url}/{size}"])
        for copy, process in downloads.items():
            process.close_input()
            play.await_end(process)
            if copy.read_bytes() != original:
                raise Finding(f"wrong byte: in the download of {process}")
            copy.unlink()
            play.done.update(bytes=size, large=1)


def run_wrk(play: Round) -> int:
    """Returns the number of replies."""
    sizes = play.random.sample(SMALL, 4)
    if not play.rig.server.reload:
        sizes += LARGE[:play.random.choice((0, 1, 3))]
    load = play.start([
        "wrk", "--threads", 2, "--connections", 32 + 4 * play.connections, "--duration",
        max(1, round(play.seconds)), "--timeout", play.rig.stall_seconds, "--script",
        Path(__file__).with_name("check.lua"), play.url, "--", play.rig.objects, *sizes])
    load.close_input()
    while play.rig.server.reload and play.seconds_left > 0.3:
        time.sleep(play.random.uniform(0.15, 0.3))
        play.rig.site.processes[0].send_signal(play.rig.server.reload)
    play.await_end(load)
    summary = json.loads(load.stdout.splitlines()[-1])
    play.done.update(bytes=summary["bytes"], small=summary["replies"])
    if summary["wrong"]:
        raise Finding(f"wrong byte: wrk counts {summary}\n{load.stderr}")
    if summary["late"]:
        raise Finding(f"stall: wrk counts {summary}")
    if summary["broken"] and play.rig.server.keep_alive != 0:
        raise Finding(f"broken stream: wrk counts {summary}")
    return int(summary["replies"])


def wrk(play: Round) -> None:
    """wrk does not notice a connection that stalls for good, so a checker runs beside it."""
    if play.rig.server.reload:
        bystander = play.start_checker("fast", 1, max(SMALL))
    else:
        bystander = play.start_checker("bursty", 2)
    play.start_clock(bystander)
    wait_until(lambda: run_wrk(play), "a reply to wrk", play.rig.stall_seconds)
    play.finish(bystander)


def hey(play: Round) -> None:
    size = play.random.choice(LARGE[:3])
    load = play.start(["hey", "-c", play.connections, "-z", f"{max(1, play.seconds)}s", f"{play.url}/{size}"])
    play.await_end(load)
    statuses = dict(re.findall(r"\[(\d+)\]\s+(\d+) responses", load.stdout))
    total = re.search(r"Total data:\s+(\d+)", load.stdout)
    all_answered = list(statuses) == ["200"] and "Error" not in load.stdout
    if not all_answered or not total or int(total[1]) != size * int(statuses["200"]):
        raise Finding(f"broken stream: hey counts {load.stdout}")
    play.done.update(bytes=int(total[1]), large=int(statuses["200"]))


def sysbench(play: Round) -> None:
    """Each transaction puts back the row that it deletes."""
    address, rows = play.rig.site.host.address, 1000

    def ask(query: str) -> int:
        client = play.rig.site.host.run(["mariadb", "--host", address, "--skip-column-names", "-e", query])
        return sum(int(line.split()[-1]) for line in client.stdout.splitlines())

    def run(*arguments: str) -> Process:
        load = play.start(["sysbench", "oltp_read_write", f"--mysql-host={address}", f"--table-size={rows}",
                           *arguments])
        play.await_end(load)
        return load

    traffic = "show global status like 'Bytes%'"
    before = ask(traffic)
    run("prepare")
    report = run("--threads=2", f"--time={math.ceil(play.seconds)}", "run").stdout
    queries = re.search(r"queries:\s+(\d+)", report)
    play.done.update(bytes=ask(traffic) - before, small=int(queries[1]) if queries else 0)
    if ask("select count(*) from sbtest.sbtest1; drop table sbtest.sbtest1") != rows:
        raise Finding("wrong byte: sysbench's table has lost or gained rows")


KINDS: dict[str, Callable[[Round], None]] = {
    kind.__name__: kind for kind in (wrk, curl, fast, slow, bursty, stopped, churning, hey, sysbench)}


def kinds_for(server: Server) -> list[str]:
    unsuited = {"hey", "sysbench", *(() if server.protocol == "http" else ("wrk", "curl"))}
    return [name for name in KINDS if name not in unsuited or name == server.generator]
