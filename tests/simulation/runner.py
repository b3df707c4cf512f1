"""Runs the simulator, and judges what it prints."""

import subprocess
from collections import Counter

from support.paths import helper

SIMULATOR = helper("simulation/simulation")


def output(seeds: range, *options: str) -> str:
    """All that the simulator prints. A seed that fails is an AssertionError, with its replay."""
    done = subprocess.run([SIMULATOR, str(seeds.start), str(len(seeds)), *options],
                          capture_output=True, text=True, check=False)
    if done.returncode != 0:
        found = [line for line in done.stdout.splitlines() if line.startswith("seed ")]
        assert found, f"the simulator ended with status {done.returncode}: {done.stderr}"
        seed = found[0].split()[1].rstrip(":")
        raise AssertionError(f"{found[0]}\nreplay: {SIMULATOR} {seed} 1 {' '.join([*options, '--trace'])}")
    return done.stdout


def play(seeds: range, *options: str) -> Counter[str]:
    """The totals: seeds, with_lanes, bytes, on_lanes and turns."""
    fields = (field.split("=") for field in output(seeds, *options).splitlines()[-1].split())
    return Counter({name: int(value) for name, value in fields})


def require_lanes(totals: Counter[str]) -> None:
    """An engine that stayed on TCP would pass every seed."""
    assert totals["with_lanes"] > totals["seeds"] / 2, f"too few seeds used a lane: {dict(totals)}"
    assert totals["on_lanes"] > totals["bytes"] / 3, f"too few bytes went by lane: {dict(totals)}"
