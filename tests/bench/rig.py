"""Two namespaces on a veth, and one way of joining a client to a server across them."""

import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

from support.network import Pair
from support.paths import BUILD
from support.process import Process, ProcessError

Figures = dict[str, float]

CPUS = [str(cpu) for cpu in sorted(os.sched_getaffinity(0))]


def one_on_each_core() -> tuple[str, str]:
    """Two CPUs, on different cores if there are any."""
    with open(f"/sys/devices/system/cpu/cpu{CPUS[0]}/topology/thread_siblings_list") as siblings:
        same_core = re.split(r"[-,\n]", siblings.read())
    return CPUS[0], next((cpu for cpu in CPUS if cpu not in same_core), CPUS[-1])


SERVER_CPU, CLIENT_CPU = one_on_each_core()


@dataclass(frozen=True)
class Rig:
    pair: Pair
    #: tcp, smc, unix (Unix sockets), polled (TCP, busy-polled by both ends), sockmap (an eBPF redirect)
    #: or bare (no sockets at all).
    way: str
    seconds: float
    #: The build whose smc_run the pair's hosts use.
    build: Path = BUILD

    def built(self, path: str) -> Path:
        if not (self.build / path).exists():
            raise AssertionError(f"{self.build / path} is not built")
        return self.build / path

    @property
    def address(self) -> str:
        return self.pair.server.address

    @property
    def whole_seconds(self) -> int:
        return max(1, round(self.seconds))

    @property
    def on_server(self) -> dict[str, Any]:
        return {"smc": self.way == "smc", "cpus": SERVER_CPU}

    @property
    def on_client(self) -> dict[str, Any]:
        return {"smc": self.way == "smc", "cpus": CLIENT_CPU}

    def serve(self, argv: Sequence[object], port: int, **options: Any) -> Process:
        return self.pair.server.serve(argv, port, **{**self.on_server, **options})

    def start(self, argv: Sequence[object], **options: Any) -> Process:
        return self.pair.client.start(argv, **{**self.on_client, **options})

    def run(self, argv: Sequence[object], **options: Any) -> Process:
        return self.pair.client.run(argv, timeout=60 + 10 * self.seconds, **{**self.on_client, **options})


def figure(process: Process, pattern: str) -> float:
    """The number that the pattern's group finds in the process's output."""
    found = re.search(pattern, process.stdout + process.stderr)
    if not found:
        raise ProcessError(f"no {pattern!r} in the output of {process.describe()}")
    return float(found[1])


_ports = itertools.count(7100, 2)


def fresh_port() -> int:
    """On a port that an earlier run used, its TIME_WAIT sockets would slow down every connect."""
    return next(_ports)
