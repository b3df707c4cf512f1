"""Two of the user's own hosts, reached by ssh, for measuring SMC-R on real devices."""

import dataclasses
import os
import shlex
from typing import Any, Optional, Sequence

from bench.rig import fresh_port
from bench.rows import ROWS
from support.log import parse_log
from support.network import Environment, Host, Network, Pair
from support.process import Process, ProcessError

#: Their programs need no file on either host. The targets are for shared memory, so here TCP is the mark.
REMOTE_ROWS = [dataclasses.replace(row, gain=1, beside=()) for row in ROWS
               if row.name in ("latency", "latency-p99", "messages") or row.name.startswith("writes-")]

_NEEDED = ("smc_run", "smc_chk", "sockperf", "iperf3")
_READY = "bench: listening"
# The program ends with the script's input, so that none is left behind when ssh is killed.
_SERVE = """
is_taken() {{ grep -qsE ':{port:04X} 0+:0000 0A' /proc/net/tcp /proc/net/tcp6; }}
if is_taken; then echo 'another program listens on port {port}' >&2; exit 1; fi
{command} </dev/null &
until is_taken; do kill -0 $! || exit; sleep 0.1; done
echo '{ready}' >&2
read -r _
kill $! 2>/dev/null
wait
"""


def _command(argv: Sequence[object], smc: bool) -> str:
    settings = [f"{name}={value}" for name, value in os.environ.items()
                if name.startswith("SMC_") and not name.startswith("SMC_LOG")]
    return shlex.join(["env", *settings, *["SMC_LOG=info", "smc_run"] * smc, *map(str, argv)])


class RemoteHost(Host):
    """Its programs' log is on their standard error, and their CPUs are the host's to choose."""

    def __init__(self, network: Network, ssh: Sequence[str], name: str):
        self.network = network
        self.name = name
        self._ssh = ssh
        self._servers: list[Process] = []

    def _shell(self, script: str) -> Process:
        processes = self.network.processes
        # The login shell may be of any kind.
        argv = [*self._ssh, "--", self.name, shlex.join(["sh", "-c", script])]
        processes.append(Process(argv, None, self.network.directory / f"{len(processes)}-ssh"))
        return processes[-1]

    def start(self, argv: Sequence[object], smc: bool = False, env: Optional[Environment] = None,
              user: Optional[str] = None, cpus: Optional[str] = None) -> Process:
        return self._shell(f"exec {_command(argv, smc)}")

    def run(self, argv: Sequence[object], stdin: str | bytes = b"", timeout: float = 60, check: bool = True,
            **options: Any) -> Process:
        process = super().run(argv, stdin, timeout, check, **options)
        closes = [event for event in parse_log(process.stderr) if event["event"] == "close"]
        if options.get("smc") and not any(event["mode"] == "SMCR" for event in closes):
            raise ProcessError(f"no connection used SMC-R: {process.describe()}")
        return process

    def serve(self, argv: Sequence[object], port: int, **options: Any) -> Process:
        command = _command(argv, options.get("smc", False))
        self._servers.append(self._shell(_SERVE.format(command=command, port=port, ready=_READY)))
        self._servers[-1].wait_output(_READY, 60)
        return self._servers[-1]

    def kill_all(self) -> None:
        while self._servers:
            self._servers.pop().kill()


def _survey(host: Host) -> str:
    """Checks that the programs are there. Returns the address at which ssh reached the host."""
    script = 'echo "$SSH_CONNECTION"; for each; do command -v "$each" >/dev/null || echo "$each"; done'
    found = host.run(["sh", "-c", script, "sh", *_NEEDED], check=False)
    if found.returncode != 0:
        raise ProcessError(f"cannot log in to {host.name}: {found.stderr.strip()}")
    connection, *missing = found.stdout.splitlines()
    if missing:
        raise ProcessError(f"{host.name} has no {', '.join(missing)} on the PATH that ssh gives it")
    return " ".join(connection.split()[2:3])


def checked_pair(network: Network, ssh: Sequence[str], names: Sequence[str], address: Optional[str]) -> Pair:
    """Raises ProcessError, with what to change, unless a connection between the two gets SMC-R."""
    server, client = names
    pair = Pair(RemoteHost(network, ssh, client), RemoteHost(network, ssh, server))
    reached_at = _survey(pair.server)
    _survey(pair.client)
    pair.server.address = address or reached_at
    port = fresh_port()
    pair.server.serve(["smc_chk", "--server", "--port", port], port)
    trial = pair.client.run(["smc_chk", "--connect", pair.server.address, "--port", port], check=False)
    pair.server.kill_all()
    if "using SMC-R" not in trial.stdout:
        reports = [f"--- smc_chk on {host.name}\n{host.run(['smc_chk'], check=False).stdout}"
                   for host in pair]
        raise ProcessError("".join([f"{client} gets no SMC-R to {pair.server.address}\n", trial.stdout,
                                    trial.stderr, *reports]).rstrip())
    return pair
