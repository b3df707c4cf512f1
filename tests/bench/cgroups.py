"""Control groups of the benchmark's own, for a CPU quota and the sockmap redirect. They need real root."""

import contextlib
import os
from pathlib import Path
from typing import Iterator, Optional

from bench.rig import Rig
from support.paths import helper
from support.process import Process
from support.waiting import wait_until

PERIOD_MICROSECONDS = 100_000


def _mount(kind: str, option: str = "rw") -> Optional[Path]:
    mounts = map(str.split, Path("/proc/self/mounts").read_text().splitlines())
    return next((Path(mount[1]) for mount in mounts if mount[2] == kind and option in mount[3].split(",")),
                None)


@contextlib.contextmanager
def _group(rig: Rig, root: Optional[Path]) -> Iterator[Path]:
    if root is None:
        raise AssertionError("no cgroup hierarchy is mounted")
    group = root / f"usersmc-bench-{os.getpid()}"
    group.mkdir()
    try:
        yield group
    finally:
        for host in rig.pair:
            host.kill_all()
        wait_until(lambda: not (group / "cgroup.procs").read_text(), f"{group} to empty")
        group.rmdir()


@contextlib.contextmanager
def quota(rig: Rig, cores: float, *processes: Process) -> Iterator[None]:
    """The processes share it, and are ended afterwards."""
    first_version = _mount("cgroup", "cpu")
    with _group(rig, first_version or _mount("cgroup2")) as group:
        allowed = int(cores * PERIOD_MICROSECONDS)
        if first_version:
            (group / "cpu.cfs_quota_us").write_text(str(allowed))
        else:
            (group / "cpu.max").write_text(f"{allowed} {PERIOD_MICROSECONDS}")
        for process in processes:
            (group / "cgroup.procs").write_text(str(process.pid))
        yield


@contextlib.contextmanager
def sockmap(rig: Rig) -> Iterator[None]:
    """The programs that are started meanwhile have their sockets redirected."""
    with _group(rig, _mount("cgroup2")) as group:
        own = next(line[4:] for line in Path("/proc/self/cgroup").read_text().splitlines()
                   if line[:3] == "0::")
        # Not on a host, where the hierarchy is hidden.
        argv = [str(helper("bench/sockmap")), f"object={helper('bench/sockmap.bpf.o')}", f"cgroup={group}"]
        loader = Process(argv, {}, rig.pair.server.network.directory / "sockmap")
        try:
            loader.wait_output("attached")
            (group / "cgroup.procs").write_text("0")
            yield
        finally:
            (group.parent / own / "cgroup.procs").write_text("0")
            loader.kill()
