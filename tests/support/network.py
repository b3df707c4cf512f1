"""Hosts, each a network namespace with no route out, and the programs that run on them."""

import contextlib
import ctypes
import os
import pwd
import secrets
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator, Mapping, NamedTuple, Optional, Sequence

from support.paths import GO_HOST, PRELOAD, SYSTEM_PATH, tool
from support.process import Process, ProcessError
from support.waiting import wait_until

SO_NETNS_COOKIE = 71
TCP_LISTEN = "0A"

Environment = Mapping[str, Optional[str]]


def _ip(*arguments: str, batch: Optional[str] = None) -> str:
    result = subprocess.run(["ip", *arguments], input=batch, capture_output=True, text=True,
                            env={"PATH": SYSTEM_PATH})
    if result.returncode != 0:
        raise ProcessError(f"ip {' '.join(arguments)} {batch or ''}: {result.stderr}")
    return result.stdout


def _setns(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, 0) != 0:
        raise OSError(ctypes.get_errno(), "setns")


class Host:
    """A namespace. Once it is linked, its eth0 has `address` and `address6`."""

    def __init__(self, network: "Network", label: str):
        self.network = network
        self.label = label
        self.directory = network.directory
        self.name = f"smc-{network.id}-{len(network.hosts)}-{label}"
        self.address = "127.0.0.1"
        self.address6 = "::1"
        _ip("netns", "add", self.name)
        network.hosts.append(self)
        self.ip("link set lo up")

    def ip(self, *commands: str) -> str:
        """Runs commands of ip(8) here."""
        return _ip("-netns", self.name, "-batch", "-", batch="\n".join(commands))

    def assign(self, number: int) -> None:
        self.address, self.address6 = f"192.0.2.{number}", f"2001:db8::{number}"
        self.ip(f"address add {self.address}/24 dev eth0", f"address add {self.address6}/64 dev eth0 nodad",
                "link set eth0 up")

    def start(self, argv: Sequence[object], smc: bool = False, env: Optional[Environment] = None,
              user: Optional[str] = None, cpus: Optional[str] = None) -> Process:
        """Starts a program here, under smc_run if `smc`. A None in `env` removes that variable."""
        network = self.network
        stem = network.directory / f"{len(network.processes)}-{self.label}-{Path(str(argv[0])).name}"
        command = ["ip", "netns", "exec", self.name]
        if cpus is not None:
            command += ["taskset", "--cpu-list", cpus]
        if user is not None:
            group = pwd.getpwnam(user).pw_gid
            command += ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"]
        if smc:
            command.append(str(network.public_smc_run() if user else tool("smc_run")))
        variables: Environment = {**network.env, "SMC_LOG_FILE": f"{stem}.log", **(env or {})}
        process = Process([*command, *map(str, argv)],
                          {name: value for name, value in variables.items() if value is not None}, stem)
        network.processes.append(process)
        return process

    def run(self, argv: Sequence[object], stdin: str | bytes = b"", timeout: float = 60, check: bool = True,
            **options: Any) -> Process:
        """As `start`, and waits for its end."""
        process = self.start(argv, **options)
        with contextlib.suppress(BrokenPipeError):
            process.write(stdin)
        process.close_input()
        return process.wait(timeout, check)

    def serve(self, argv: Sequence[object], port: int, **options: Any) -> Process:
        """As `start`, and waits until `port` is listened on."""
        process = self.start(argv, **options)

        def ready() -> bool:
            if process.returncode:
                raise ProcessError(process.describe())
            return self.is_listening(port)
        wait_until(ready, f"{process} to listen on port {port}", 60)
        return process

    def tool(self, name: str, *arguments: object, **options: Any) -> Process:
        """Runs one of the product's commands here."""
        return self.run([tool(name), *arguments], **options)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Moves this thread here for a while. Sockets made meanwhile stay here, as plain peers."""
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.name}") as here:
            _setns(here.fileno())
            try:
                yield
            finally:
                _setns(home.fileno())

    def proc_net(self, name: str) -> list[str]:
        with self.entered():
            return Path("/proc/thread-self/net", name).read_text().splitlines()

    def is_listening(self, port: int) -> bool:
        rows = [line.split() for line in self.proc_net("tcp") + self.proc_net("tcp6")]
        return any(row[1].endswith(f":{port:04X}") and row[3] == TCP_LISTEN for row in rows)

    def wire_bytes(self, device: str = "eth0") -> int:
        """The kernel's count of bytes through the device, in both directions."""
        for line in self.proc_net("dev")[2:]:
            name, counters = line.split(":")
            if name.strip() == device:
                return int(counters.split()[0]) + int(counters.split()[8])
        raise KeyError(device)

    @property
    def cookie(self) -> int:
        with self.entered(), socket.socket() as probe:
            return int(struct.unpack("Q", probe.getsockopt(socket.SOL_SOCKET, SO_NETNS_COOKIE, 8))[0])

    def pids(self) -> list[int]:
        """Every process here, daemons included. Only `start` and its descendants put any here."""
        return [pid for pid in map(int, _ip("netns", "pids", self.name).split()) if pid != os.getpid()]

    def kill_all(self) -> None:
        def none_left() -> bool:
            pids = self.pids()
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not pids
        wait_until(none_left, f"the processes in {self.name} to end")

    def delete(self) -> None:
        """Removes the name. The namespace lives on until its processes end."""
        _ip("netns", "delete", self.name)
        self.network.deleted.append(self)


class Pair(NamedTuple):
    client: Host
    server: Host


class Network:
    """Owns hosts, their processes, a directory that every user may enter, and a private run directory."""

    def __init__(self) -> None:
        self.id = secrets.token_hex(4)
        self.hosts: list[Host] = []
        self.deleted: list[Host] = []
        self.processes: list[Process] = []
        self.directory = Path(tempfile.mkdtemp(prefix="smc-test-"))
        self.directory.chmod(0o755)
        self.rundir = Path(tempfile.mkdtemp(prefix="smc-test-", dir="/dev/shm"))
        self.env: dict[str, Optional[str]] = {
            "PATH": SYSTEM_PATH, "HOME": str(self.directory), "LANG": "C.UTF-8",
            "PYTHONDONTWRITEBYTECODE": "1", "SMC_RUNDIR": str(self.rundir), "SMC_LOG": "info"}

    def host(self, label: str = "host") -> Host:
        """A host with only loopback."""
        return Host(self, label)

    def pair(self) -> Pair:
        """Two hosts on a veth. Every pair has the same addresses: 192.0.2.1 serves 192.0.2.2."""
        server, client = self.host("server"), self.host("client")
        server.ip(f"link add name eth0 type veth peer name eth0 netns {client.name}")
        server.assign(1)
        client.assign(2)
        return Pair(client, server)

    def bridged(self, *labels: str) -> list[Host]:
        """Hosts on one bridge, from 192.0.2.1 up."""
        switch = self.host("switch")
        switch.ip("link add name br0 type bridge", "link set br0 up")
        hosts = [self.host(label) for label in labels]
        for number, host in enumerate(hosts, 1):
            switch.ip(f"link add name port{number} type veth peer name eth0 netns {host.name}",
                      f"link set port{number} master br0 up")
            host.assign(number)
        return hosts

    def public_smc_run(self) -> Path:
        """A copy of the launcher and its library for other users, who may not reach the checkout."""
        copy = self.directory / "build"
        if not copy.exists():
            for built in (tool("smc_run"), PRELOAD, GO_HOST):
                (copy / built.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copy(built, copy / built.parent.name)
        return copy / "tools" / "smc_run"

    def close(self) -> None:
        for process in self.processes:
            process.kill()
        for host in self.hosts:
            if host not in self.deleted:
                host.kill_all()
                host.delete()
        shutil.rmtree(self.directory, ignore_errors=True)
        shutil.rmtree(self.rundir, ignore_errors=True)

    def __enter__(self) -> "Network":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
