"""A started program, with its output and its usersmc log kept in files."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence

from support.log import Event, parse_log
from support.waiting import wait_until


class ProcessError(AssertionError):
    pass


class Process:
    def __init__(self, argv: Sequence[str], env: Optional[Mapping[str, str]], stem: Path):
        """Output goes to `stem`.out and `stem`.err; `stem`.log is ready for SMC_LOG_FILE."""
        self.argv = argv
        self._stem = stem
        # Servers write to it after they have changed user.
        self._file("log").touch()
        self._file("log").chmod(0o666)
        with self._file("out").open("ab") as out, self._file("err").open("ab") as err:
            self._popen = subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, stdout=out, stderr=err,
                                           cwd=stem.parent, start_new_session=True)
        self.pid = self._popen.pid

    def _file(self, suffix: str) -> Path:
        return Path(f"{self._stem}.{suffix}")

    @property
    def stdout_bytes(self) -> bytes:
        return self._file("out").read_bytes()

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self._file("err").read_text(errors="replace")

    @property
    def log(self) -> str:
        return self._file("log").read_text(errors="replace")

    @property
    def returncode(self) -> Optional[int]:
        """None while it runs; minus the signal's number if one ended it."""
        return self._popen.poll()

    def json(self) -> Any:
        return json.loads(self.stdout)

    def events(self, kind: Optional[str] = None) -> list[Event]:
        """What it and its children have logged so far."""
        return [event for event in parse_log(self.log) if kind in (None, event["event"])]

    def wait_event(self, kind: str, timeout: float = 30) -> Event:
        return wait_until(lambda: self.events(kind), f"event={kind} from {self}", timeout)[0]

    def wait_output(self, text: str, timeout: float = 30) -> None:
        """Waits for `text` on standard output or error."""
        def printed() -> bool:
            ended = self.returncode is not None
            found = text in self.stdout or text in self.stderr
            if ended and not found:
                raise ProcessError(f"ended without printing {text!r}: {self.describe()}")
            return found
        wait_until(printed, f"{text!r} from {self}", timeout)

    def write(self, data: str | bytes) -> None:
        """To its standard input."""
        assert self._popen.stdin
        self._popen.stdin.write(data.encode() if isinstance(data, str) else data)
        self._popen.stdin.flush()

    def close_input(self) -> None:
        assert self._popen.stdin
        with contextlib.suppress(BrokenPipeError):
            self._popen.stdin.close()

    def send_signal(self, number: int) -> None:
        self._popen.send_signal(number)

    def wait(self, timeout: float = 60, check: bool = True) -> "Process":
        try:
            status = self._popen.wait(timeout)
        except subprocess.TimeoutExpired:
            raise ProcessError(f"still running after {timeout} s: {self.describe()}") from None
        if check and status != 0:
            raise ProcessError(self.describe())
        return self

    def stop(self, number: int = signal.SIGTERM) -> "Process":
        """Asks it to end, and waits."""
        self.send_signal(number)
        return self.wait(check=False)

    def kill(self) -> None:
        """Ends it and its process group at once."""
        # Once it is reaped, its id may be somebody else's.
        if self._popen.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._popen.wait()
        self.close_input()

    def describe(self, limit: int = 3000) -> str:
        parts = [("stdout", self.stdout), ("stderr", self.stderr), ("usersmc log", self.log)]
        tails = "".join(f"\n--- {name}\n{text[-limit:].rstrip()}" for name, text in parts if text)
        return f"{self} (pid {self.pid}, status {self.returncode}){tails}"

    def __str__(self) -> str:
        return shlex.join(self.argv)[:400]
