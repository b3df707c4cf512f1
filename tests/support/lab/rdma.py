"""Checksummed traffic over SMC-R in a guest, as an unprivileged user."""

from collections.abc import Sequence
from typing import Any

from support.paths import PYTHON, ROOT
from support.process import Process

from .guest import Namespace

PROGRAMS = ROOT / "tests" / "lab" / "rdma"
PORT = 7000
AS_USER: dict[str, Any] = {"smc": True, "user": "nobody"}


def script(name: str, *arguments: object) -> list[object]:
    return [PYTHON, "-S", PROGRAMS / name, *arguments]


def echo_server(place: Namespace) -> Process:
    return place.serve(script("streams.py", PORT), PORT, **AS_USER)


class Streams:
    """A client with a connection to each of `hosts`, which keeps them all busy until `finish`."""

    def __init__(self, place: Namespace, hosts: Sequence[str], amount: int, on_lanes: bool = True):
        self.process = place.start(script("streams.py", PORT, amount, *hosts),
                                   env={"ON_LANES": "1" if on_lanes else None}, **AS_USER)
        self._guest = place.guest
        self._amount = amount
        self._marks = 0
        self.process.wait_output("moved after start", 240)

    def move(self) -> None:
        """Waits until each connection has echoed another `amount`."""
        self._marks += 1
        self.process.write(f"mark{self._marks}\n")
        self.process.wait_output(f"moved after mark{self._marks}\n", 120)

    def moves_on(self, device: str) -> bool:
        """Moves, and says whether the device's counters show it."""
        before = self._guest.packets(device)
        self.move()
        return self._guest.packets(device) - before > self._amount // 4096

    def finish(self) -> Process:
        self.process.close_input()
        self.process.wait(120)
        assert "all whole" in self.process.stdout
        return self.process


def groups(place: Namespace, *words: str) -> list[dict[str, Any]]:
    """`smcr linkgroup`, as the programs' user sees it."""
    listed: list[dict[str, Any]] = place.tool("smcr", "--json", "linkgroup", *words, user="nobody").json()
    return listed
