"""Runs rows, alternating the ways within each round, and judges them against their targets."""

import contextlib
import os
import platform
import re
import statistics
from pathlib import Path
from typing import Any, Iterator, Optional

from bench import cgroups, echoes
from bench.baseline import Baseline
from bench.rig import Figures, Rig
from bench.rows import COSTS, Row, Work
from support.network import Pair
from support.privileges import is_real_root

Result = dict[str, Any]


def machine() -> Result:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {"cpu": model[1] if model else platform.machine(), "cpus": os.cpu_count(),
            "kernel": platform.release()}


def run_once(work: Work, rig: Rig) -> Figures:
    try:
        with cgroups.sockmap(rig) if rig.way == "sockmap" else contextlib.nullcontext():
            return (echoes.limits if rig.way == "bare" else work)(rig)
    finally:
        for process in rig.pair.server.network.processes:
            process.kill()
        for host in rig.pair:
            host.kill_all()


def _judge(row: Row, medians: Figures) -> Result:
    ours, theirs = medians["smc"], medians[row.against]
    less_is_better = row.unit in COSTS
    if row.bound is not None:
        met = ours <= row.bound if less_is_better else ours >= row.bound
        return {"target": f"{'≤' if less_is_better else '≥'} {row.bound:g}", "met": met}
    if row.gain is None:
        return {}
    gain = theirs / ours if less_is_better else ours / theirs
    target, met = f"{row.gain:.2g}×", gain >= row.gain
    if "bare" in medians and less_is_better:
        target, met = f"{target}, and bare + 0.15 µs", met and ours <= medians["bare"] + 0.15
    elif "bare" in medians:
        target, met = f"{target}, or 85% of bare", met or ours >= 0.85 * medians["bare"]
    return {"gain": gain, "target": target, "met": met}


def _samples(row: Row, runs: list[Figures]) -> list[float]:
    return [run[row.figure] for run in runs if row.figure in run]


def _summarise(row: Row, runs: dict[str, list[Figures]]) -> Result:
    values = {way: samples for way in row.ways if (samples := _samples(row, runs.get(way, [])))}
    if "smc" not in values or row.against not in values:
        return {"name": row.name, "title": row.title, "absent": "too few such rounds"}
    medians = {way: statistics.median(samples) for way, samples in values.items()}
    return {"name": row.name, "title": row.title, "unit": row.unit, "against": row.against,
            "ways": {way: {"median": medians[way], "samples": values[way]} for way in values},
            **_judge(row, medians)}


class _BaselineRuns:
    """One work's runs under the other build, whose failure does not spoil our own figures."""

    def __init__(self, work: Work, rig: Rig):
        self._work, self._rig = work, rig
        self._runs: list[Figures] = []
        self._error = ""

    def take_turn(self) -> None:
        try:
            if not self._error:
                self._runs.append(run_once(self._work, self._rig))
        except (AssertionError, TimeoutError) as error:
            self._error = str(error)

    def settle(self, rows: list[Row], own_runs: list[Figures], own_rig: Rig) -> list[Figures]:
        """Our runs to compare. A few rounds differ by a tenth from chance alone, so a loss gets more."""
        if not any(self.compare(row, own_runs).get("lost") for row in rows):
            return own_runs
        added = []
        for number in range(3 * len(own_runs)):
            if number % 2:
                self.take_turn()
            added.append(run_once(self._work, own_rig))
            if not number % 2:
                self.take_turn()
        return own_runs + added

    def compare(self, row: Row, own_runs: list[Figures]) -> Result:
        samples, own_samples = _samples(row, self._runs), _samples(row, own_runs)
        if self._error or not samples or not own_samples:
            return {"error": self._error or "it had no such round"}
        ours, theirs = statistics.median(own_samples), statistics.median(samples)
        loss = ours - theirs if row.unit in COSTS else theirs - ours
        return {"median": theirs, "samples": samples, "ratio": ours / theirs if theirs > 0 else None,
                "lost": loss > abs(theirs) / 10}


def measure(pair: Pair, rows: list[Row], rounds: int, seconds: float,
            baseline: Optional[Baseline] = None) -> Iterator[Result]:
    for work in dict.fromkeys(row.work for row in rows):
        sharing = [row for row in rows if row.work is work]
        runs: dict[str, list[Figures]] = {way: [] for row in sharing for way in row.ways
                                          if way != "sockmap" or is_real_root()}
        other = baseline and _BaselineRuns(work, Rig(baseline.ends, "smc", seconds, baseline.build))
        try:
            for number in range(rounds):
                turns = list(runs)
                if other:
                    # Next to ours, and after it in every other round, so that neither gains from the order.
                    turns.insert(turns.index("smc") + number % 2, "baseline")
                for way in turns:
                    if other and way == "baseline":
                        other.take_turn()
                    elif way == "sockmap":
                        # It is only shown, and some kernels lack it or stall with it.
                        with contextlib.suppress(AssertionError, OSError):
                            runs[way].append(run_once(work, Rig(pair, way, seconds)))
                    else:
                        runs[way].append(run_once(work, Rig(pair, way, seconds)))
            compared = other.settle(sharing, runs["smc"], Rig(pair, "smc", seconds)) if other else []
        except (AssertionError, OSError) as error:
            yield from ({"name": row.name, "title": row.title, "error": str(error)} for row in sharing)
        else:
            for row in sharing:
                result = _summarise(row, runs)
                if other and "ways" in result:
                    result["baseline"] = other.compare(row, compared)
                yield result
