"""A guest and its namespaces, with the interface of support.network's hosts."""

import contextlib
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from socket import socket
from typing import Any

from support.network import Environment
from support.paths import BUILD, ROOT, SYSTEM_PATH, tool
from support.process import Process, ProcessError
from support.waiting import wait_until

from . import cache, recipes
from .jobs import Agent, Job


class GuestProcess(Process):
    """Its log is in the directory that the guest shares with the host, and its output is copied there."""

    _popen: Job  # type: ignore[assignment]

    def __init__(self, agent: Agent, argv: Sequence[str], env: Mapping[str, str], stem: Path):
        self.argv = argv
        self._stem = stem
        for suffix in "out", "err", "log":
            self._file(suffix).touch()
        self._file("log").chmod(0o666)
        self._popen = agent.start(argv, env, stem.parent, self._keep)
        self.pid = self._popen.pid

    def _keep(self, stream: str, data: bytes) -> None:
        with self._file(stream.removeprefix("std")).open("ab") as file:
            file.write(data)

    def kill(self) -> None:
        self._popen.send_signal(signal.SIGKILL, group=True)
        self._popen.wait(60)


class Namespace:
    """A network namespace of a guest. The initial one has no name."""

    def __init__(self, guest: "Guest", name: str | None = None):
        self.guest = guest
        self.name = name
        self.address = "127.0.0.1"
        self.address6 = "::1"

    def start(self, argv: Sequence[object], smc: bool = False, env: Environment | None = None,
              user: str | None = None) -> Process:
        """Starts a program here, under smc_run if `smc`. A None in `env` removes that variable."""
        guest = self.guest
        stem = guest.directory / f"{len(guest.processes)}-{Path(str(argv[0])).name}"
        command = ["ip", "netns", "exec", self.name] if self.name else []
        command += recipes.as_user(user)
        if smc:
            command.append(str(tool("smc_run")))
        variables: Environment = {**guest.env, "SMC_LOG_FILE": f"{stem}.log", **(env or {})}
        process = GuestProcess(guest.agent, [*command, *map(str, argv)],
                               {name: value for name, value in variables.items() if value is not None}, stem)
        guest.processes.append(process)
        return process

    def run(self, argv: Sequence[object], stdin: str | bytes = b"", timeout: float = 120, check: bool = True,
            **options: Any) -> Process:
        """As `start`, and waits for its end."""
        process = self.start(argv, **options)
        process.write(stdin)
        process.close_input()
        return process.wait(timeout, check)

    def serve(self, argv: Sequence[object], port: int, **options: Any) -> Process:
        """As `start`, and waits until the TCP `port` is listened on."""
        process = self.start(argv, **options)
        listening = f"until grep -qE ':{port:04X} 0+:0000 0A' /proc/net/tcp*; do sleep 0.2; done"
        watcher = self.start(["sh", "-c", listening])
        wait_until(lambda: process.returncode or watcher.returncode is not None, f"port {port}", 120)
        if process.returncode:
            raise ProcessError(process.describe())
        return process

    def tool(self, name: str, *arguments: object, **options: Any) -> Process:
        """Runs one of the product's commands here."""
        return self.run([tool(name), *arguments], **options)

    def sh(self, script: str, **options: Any) -> str:
        """Runs a script, which stops at the first failure. Returns its output."""
        return self.run(["sh", "-ec", script], **options).stdout

    def ip(self, *commands: str) -> str:
        """Runs commands of ip(8) here."""
        return self.run(["ip", "-batch", "-"], stdin="\n".join(commands)).stdout

    def wire_bytes(self, device: str = "eth0") -> int:
        """The kernel's count of bytes through a network device, in both directions."""
        return sum(map(int, self.sh(f"cat /sys/class/net/{device}/statistics/[rt]x_bytes").split()))

    @property
    def cookie(self) -> int:
        probe = "import socket; print(int.from_bytes(socket.socket().getsockopt(1, 71, 8), 'little'))"
        return int(self.run(["python3", "-ISc", probe]).stdout)


class Guest(Namespace):
    """A running guest. `directory` is writable by all, has the same path on the host, and lasts one test."""

    def __init__(self, number: int, cables: Sequence[socket], series: str = cache.DEFAULT_SERIES):
        super().__init__(self)
        self.number = number
        self.series = series
        self._cables = cables
        self._shared = tempfile.TemporaryDirectory(prefix="usersmc-lab-")
        Path(self._shared.name).chmod(0o755)
        self._boot()

    def _boot(self) -> None:
        self.agent = Agent(self.number, self._cables, Path(self._shared.name), self.series)
        self._undo: list[str] = []
        self._begin_test()
        reachable = [path for path in (ROOT, BUILD, self.directory) if path.exists()]
        self.sh(f"{recipes.let_users_reach(*reachable)}; {recipes.LOOPBACK}")

    def _begin_test(self) -> None:
        self.directory = Path(tempfile.mkdtemp(dir=self._shared.name))
        self.directory.chmod(0o777)
        self.processes: list[Process] = []
        self.address, self.address6 = "127.0.0.1", "::1"
        self.env: dict[str, str | None] = {
            "PATH": SYSTEM_PATH, "HOME": str(self.directory), "LANG": "C.UTF-8", "SMC_LOG": "info",
            "PYTHONDONTWRITEBYTECODE": "1"}

    def reset(self) -> None:
        """Undoes a test. A guest that has crashed or cannot be cleaned is booted again."""
        with contextlib.suppress(ProcessError, subprocess.TimeoutExpired):
            if self.agent.alive:
                self.agent.end_all()
                self._begin_test()
                self.sh("\n".join([recipes.RESET, *reversed(self._undo)]), timeout=60)
                self._undo.clear()
                return
        self.agent.stop()
        self._boot()

    def afterwards(self, script: str) -> None:
        """Has `reset` run `script` too, once processes, namespaces and devices are gone."""
        self._undo.append(script)

    def stop(self) -> None:
        self.agent.stop()
        self._shared.cleanup()

    def namespace(self, name: str) -> Namespace:
        """A new namespace with only loopback."""
        self.sh(f"ip netns add {name}; ip -netns {name} link set lo up")
        return Namespace(self, name)

    def bridged(self, *names: str) -> list[Namespace]:
        """New namespaces on one bridge, whose eth0 have 192.0.2.1 and up."""
        spaces = [Namespace(self, name) for name in names]
        outside = ["link add name br0 type bridge", "link set br0 up"]
        inside = []
        for number, space in enumerate(spaces, 1):
            space.address, space.address6 = f"192.0.2.{number}", f"2001:db8::{number}"
            outside += [f"netns add {space.name}",
                        f"link add name port{number} type veth peer name eth0 netns {space.name}",
                        f"link set port{number} master br0 up"]
            commands = shlex.join(["link set lo up", f"address add {space.address}/24 dev eth0",
                                   f"address add {space.address6}/64 dev eth0 nodad", "link set eth0 up"])
            inside.append(f"printf '%s\\n' {commands} | ip -netns {space.name} -batch -")
        self.ip(*outside)
        self.sh("\n".join(inside))
        return spaces

    def add_device(self, name: str, interface: str, driver: str = "rxe") -> None:
        """An RDMA device, `rxe` or `siw`, on an interface of the initial namespace."""
        if driver == "siw":
            self.load_siw()
        self.sh(recipes.rdma_device(name, interface, driver))

    def add_dummy_device(self, number: int, driver: str = "rxe") -> str:
        """rxeN on a new dummyN. Returns its address. It reaches only itself, but RDMA CM works on it."""
        address, interface = f"198.18.{number}.1", f"dummy{number}"
        self.ip(f"link add {interface} type dummy", f"address add {address}/24 dev {interface}",
                f"link set {interface} up")
        self.add_device(f"{driver}{number}", interface, driver)
        return address

    def load_siw(self) -> None:
        """The guest may have seen the cache before the module was built, so it gets a copy."""
        self.sh(recipes.load_siw(Path(shutil.copy(cache.siw_module(), self.directory))))

    def make_exclusive(self) -> None:
        """RDMA's exclusive mode. The kernel refuses to switch until deleted namespaces have really gone."""
        switch = "until rdma system set netns {} 2>/dev/null; do sleep 0.2; done"
        self.sh(switch.format("exclusive"))
        self.afterwards(switch.format("shared"))

    def packets(self, device: str = "rxe0", counter: str = "sent_pkts") -> int:
        """One of a soft-RoCE device's own counters."""
        counters = f"/sys/class/infiniband/{device}/ports/1/hw_counters"
        return int(self.sh(f"echo 0 >{counters}/lifespan; read -r count <{counters}/{counter}; echo $count"))
