"""What the launcher, the listing and the counters cost. Each function is one run, and returns its figures."""

import os
import statistics
import time
from typing import Sequence

from bench import programs
from bench.rig import Figures, Rig
from go import building
from support.paths import helper

PORT = 7000


def start_up(rig: Rig, starts: int = 200, argv: Sequence[str] = ("/bin/true",)) -> Figures:
    launcher = str(rig.built("tools/smc_run")) if rig.way == "smc" else "/usr/bin/env"
    # Another build may warn at every start.
    quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    times = []
    for _ in range(starts):
        before = time.perf_counter()
        pid = os.posix_spawn(launcher, [launcher, *argv], dict[str, str](), file_actions=quiet)
        if os.waitpid(pid, 0)[1] != 0:
            raise AssertionError(f"{launcher} {argv[0]} failed")
        times.append(time.perf_counter() - before)
    return {"median": statistics.median(times) * 1e6}


def go_start_up(rig: Rig) -> Figures:
    return start_up(rig, 50, [str(building.program()), "nothing"])


def listing(rig: Rig, connections: int = 10000) -> Figures:
    """smcss, or ss for plain TCP."""
    rig.serve([helper("bench/echo_server"), f"port={PORT}"], PORT)
    rig.start([helper("bench/echo_client"), f"address={rig.address}", f"port={PORT}",
               f"others={connections - 1}", "warm=1"]).wait_output("setup", 120)
    command = [str(rig.built("tools/smcss"))] if rig.way == "smc" else ["ss", "-tnp"]
    before = time.perf_counter()
    lister = rig.pair.client.run(command)
    elapsed = time.perf_counter() - before
    if len(lister.stdout.splitlines()) <= connections:
        raise AssertionError(f"{lister} listed too few connections")
    return {"time": elapsed * 1e6}


def reporting(rig: Rig) -> Figures:
    """Timed alone, since a difference between two builds would be lost in the noise of a ping-pong."""
    if rig.way != "smc":
        return {"share": 0, "probes": 0}
    timers = [rig.built(f"tests/bench/{name}") for name in ("reporting", "reporting_unprobed")]
    whole, counters = (min(float(rig.run([timer], smc=False).stdout) for _ in range(5)) for timer in timers)
    per_cent = programs.ping_pong(rig)["median"] * 1000 / 100
    return {"share": whole / per_cent, "probes": abs(whole - counters) / per_cent}
