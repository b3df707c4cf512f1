"""Runs clang-tidy on every core, once for each unit however many targets compile it."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def check(database: str, unit: str) -> bool:
    # The compile commands are GCC's, and hold flags that clang does not know.
    result = subprocess.run(
        ["clang-tidy", "--quiet", "--config-file=.clang-tidy", "-p", database, "--extra-arg=-w",
         "--extra-arg=-Qunused-arguments", unit],
        capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def members(unit: Path) -> list[Path]:
    """The sources that a unity unit includes, or the unit itself."""
    if not unit.stem.rstrip("0123456789").endswith("-unity"):
        return [unit]
    return [Path(name).resolve() for name in re.findall(r"#include<(.*)>", unit.read_text())]


def main(build: str, *sources: str) -> int:
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    by_file = {Path(entry["directory"], entry["file"]).resolve(): entry for entry in reversed(entries)}
    unit_of = {source: str(unit) for unit in by_file for source in members(unit)}
    units = sorted({unit_of.get(Path(source).resolve(), source) for source in sources})
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(by_file.values())))
        return 0 if all(list(pool.map(lambda unit: check(database, unit), units))) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
