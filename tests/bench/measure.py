"""Runs rows, alternating the ways within each round, and judges them against their targets."""

import os
import platform
import re
import statistics
from pathlib import Path
from typing import Any, Iterator

from bench import echoes
from bench.rig import Figures, Rig
from bench.rows import COSTS, Row, Work
from support.network import Pair

Result = dict[str, Any]


def machine() -> Result:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {"cpu": model[1] if model else platform.machine(), "cpus": os.cpu_count(),
            "kernel": platform.release()}


def run_once(work: Work, rig: Rig) -> Figures:
    try:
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


def _summarise(row: Row, runs: dict[str, list[Figures]]) -> Result:
    values = {way: [run[row.figure] for run in runs[way]] for way in row.ways}
    medians = {way: statistics.median(samples) for way, samples in values.items()}
    return {"name": row.name, "title": row.title, "unit": row.unit, "against": row.against,
            "ways": {way: {"median": medians[way], "samples": values[way]} for way in values},
            **_judge(row, medians)}


def measure(pair: Pair, rows: list[Row], rounds: int, seconds: float) -> Iterator[Result]:
    for work in dict.fromkeys(row.work for row in rows):
        sharing = [row for row in rows if row.work is work]
        runs: dict[str, list[Figures]] = {way: [] for row in sharing for way in row.ways}
        try:
            for _ in range(rounds):
                for way in runs:
                    runs[way].append(run_once(work, Rig(pair, way, seconds)))
        except (AssertionError, TimeoutError) as error:
            yield from ({"name": row.name, "title": row.title, "error": str(error)} for row in sharing)
        else:
            yield from (_summarise(row, runs) for row in sharing)
