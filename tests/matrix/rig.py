"""One running server, a host for its clients, and the watch for crashes."""

import contextlib
import os
import re
import signal
from pathlib import Path

from matrix.servers import Server, Site
from support.network import Network
from support.process import Process, ProcessError

# What nginx, Apache, HAProxy, PostgreSQL and Redis log when a child of theirs dies.
DEATH = re.compile(r"^.*(exited on signal|exited with (fatal )?code (?!0|143)|exit signal"
                   r"|terminated by signal|exited with exit code [^01]|crashed by signal).*$", re.MULTILINE)
ORDERLY_ENDS = (0, -signal.SIGTERM, 128 + signal.SIGTERM)


class Finding(AssertionError):
    """A crash, a stall or a wrong byte. Its text starts with which."""


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Rig:
    def __init__(self, network: Network, server: Server, objects: Path, smc: bool, stall_seconds: int):
        self.network = network
        self.server = server
        self.objects = objects
        self.smc = smc
        self.stall_seconds = stall_seconds
        # The servers run as users of their own. Every other setting is the default, or the caller's.
        network.rundir.chmod(0o1777)
        network.env["SMC_LOG"] = os.environ.get("SMC_LOG")
        backend = None
        if server.has_backend:
            front, self.client, back = network.bridged("server", "client", "backend")
            backend = Site(back, objects, smc)
        else:
            self.client, front = network.pair()
        self.site = Site(front, objects, smc, backend)
        self._sites = [self.site, *filter(None, [backend])]
        self._workers: list[int] = []

    def note_workers(self) -> None:
        """From now on, each of the server's processes must stay."""
        if not self.server.retires_workers:
            self._workers = [pid for site in self._sites for pid in site.host.pids()]

    def wire_bytes(self) -> list[int]:
        """The kernel's count for each hop that a reply makes."""
        return [host.wire_bytes() for host in (self.client, *(site.host for site in self._sites[1:]))]

    def _processes(self) -> list[Process]:
        return [process for site in self._sites for process in site.processes]

    def _log_files(self, pattern: str) -> list[Path]:
        return [path for site in self._sites for path in site.root.glob(f"var/log/*/{pattern}")]

    def drop_access_logs(self) -> None:
        for path in self._log_files("*access.log"):
            os.truncate(path, 0)

    def logs(self) -> list[str]:
        files = [path for path in self._log_files("*.log") if "access" not in path.name]
        printed = [text for process in self._processes() for text in (process.stderr, process.log)]
        return [text for text in (*(path.read_text(errors="replace") for path in files), *printed) if text]

    def _check_logs(self) -> None:
        if deaths := [found[0] for text in self.logs() for found in DEATH.finditer(text)]:
            raise Finding(f"crash: {len(deaths)} in the server's log, first: {deaths[0]}")

    def check_alive(self) -> None:
        self._check_logs()
        for process in self._processes():
            if process.returncode is not None:
                last_words = process.stderr.strip().rpartition("\n")[2]
                raise Finding(f"crash: the server ended with status {process.returncode}: {last_words}")
        if gone := [pid for pid in self._workers if not is_running(pid)]:
            raise Finding(f"crash: the server's processes {gone} are gone")

    def stop(self) -> None:
        """A server must also end in good order."""
        for process in self._processes():
            process.send_signal(signal.SIGTERM)
            with contextlib.suppress(ProcessError):
                process.wait(2 * self.stall_seconds, check=False)
            if process.returncode is None:
                raise Finding("stall: the server does not end at SIGTERM")
            if process.returncode not in (*ORDERLY_ENDS, self.server.status_at_sigterm):
                raise Finding(f"crash: at SIGTERM the server ended with status {process.returncode}")
        self._check_logs()
