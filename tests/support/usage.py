"""What the kernel says that a process uses."""

import os
import re
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond."""
    # The clock id that clock_getcpuclockid(3) gives.
    return time.clock_gettime(~pid << 3 | 2)


def wake_ups(pid: int) -> int:
    """How often its threads have left a CPU."""
    statuses = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", statuses)))


def memory(pid: int, *fields: str) -> int:
    """The sum of fields of smaps_rollup, in bytes. Pss fields of two processes count a shared page once."""
    rollup = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text()))
    return sum(int(rollup[field]) for field in fields) * 1024


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def shared_mappings(pid: int) -> int:
    return sum(line.split()[1].endswith("s") for line in Path(f"/proc/{pid}/maps").read_text().splitlines())
