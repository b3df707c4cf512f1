"""The host's end of the conversation with a guest's agent."""

import contextlib
import itertools
import json
import os
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from socket import socket
from typing import Any

from . import cache
from .errors import LabError
from .machine import Machine

Sink = Callable[[str, bytes], object]


class Job:
    """A process in a guest, with the part of subprocess.Popen's interface that the tests use."""

    def __init__(self, agent: "Agent", number: int, sink: Sink) -> None:
        self._agent = agent
        self._number = number
        self._sink = sink
        self._ended = threading.Event()
        self.started = threading.Event()
        self.pid = 0
        self.returncode: int | None = None
        self.stdin = self

    def hear(self, message: Mapping[str, Any]) -> None:
        if "stream" in message:
            self._sink(message["stream"], message["data"].encode("latin-1"))
            return
        self.pid = message.get("pid", self.pid)
        self.started.set()
        if "status" in message and self.returncode is None:
            self.returncode = message["status"]
            self._ended.set()

    def poll(self) -> int | None:
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        self._ended.wait(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("a process in the guest", timeout or 0)
        return self.returncode

    def send_signal(self, number: int, group: bool = False) -> None:
        self._agent.tell(job=self._number, signal=number, group=group)

    def write(self, data: bytes) -> None:
        if data:
            self._agent.tell(job=self._number, input=data.decode("latin-1"))

    def flush(self) -> None:
        """`write` keeps nothing back."""

    def close(self) -> None:
        self._agent.tell(job=self._number, input="")


class Agent:
    """Boots a guest and starts processes in it."""

    LOST = 125

    def __init__(self, number: int = 1, cables: Sequence[socket] = (), shared: Path | None = None,
                 series: str = cache.DEFAULT_SERIES) -> None:
        self._jobs: dict[int, Job] = {}
        self._numbers = itertools.count()
        self._sending = threading.Lock()
        self.alive = True
        accelerators = _accelerators()
        # Now and then the emulator runs a stale copy of code that the booting kernel patches, which kills it.
        for accel in [*accelerators, accelerators[-1]]:
            self.machine = Machine(number, accel, cables, shared, series)
            self.machine.agent.settimeout(300 if accel == accelerators[-1] else 20)
            self._lines = self.machine.agent.makefile("rb")
            with contextlib.suppress(OSError):
                if self._lines.readline():
                    break
            console = self.machine.console()
            self.stop()
        else:
            raise LabError(f"the guest did not boot:\n{console}")
        self.machine.agent.settimeout(None)
        threading.Thread(target=self._listen, daemon=True).start()

    def start(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, sink: Sink) -> Job:
        """`sink` gets "stdout" or "stderr" and each piece of that stream, on another thread."""
        number = next(self._numbers)
        job = self._jobs[number] = Job(self, number, sink)
        self.tell(job=number, argv=argv, env=dict(env), cwd=str(cwd))
        if not self.alive or not job.started.wait(120):
            raise LabError(f"the guest does not answer:\n{self.machine.console()}")
        return job

    def end_all(self) -> None:
        """Kills everything that was started in the guest, daemons included."""
        self.tell(end_all=True)
        for job in list(self._jobs.values()):
            job.wait(60)
        self._jobs.clear()

    def tell(self, **order: object) -> None:
        with self._sending, contextlib.suppress(BrokenPipeError, ConnectionResetError):
            self.machine.agent.sendall(json.dumps(order).encode() + b"\n")

    def stop(self) -> None:
        self.machine.stop()

    def _listen(self) -> None:
        with contextlib.suppress(OSError, ValueError), self._lines:
            for message in map(json.loads, self._lines):
                if job := self._jobs.get(message["job"]):
                    job.hear(message)
        self.alive = False
        for job in list(self._jobs.values()):
            job.hear({"status": self.LOST})


def _accelerators() -> list[str]:
    """/dev/kvm without the CPU's own support, as in some clouds, cannot run a stock kernel."""
    choice = os.environ.get("USERSMC_LAB_ACCEL", "auto").strip().lower()
    if choice in ("kvm", "tcg"):
        return [choice]
    if choice != "auto":
        raise LabError(f"USERSMC_LAB_ACCEL is {choice!r}; valid values: auto, kvm, tcg")
    in_hardware = {"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split())
    return ["kvm", "tcg"] if in_hardware and os.access("/dev/kvm", os.R_OK | os.W_OK) else ["tcg"]
