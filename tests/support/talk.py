"""Starts tests/peers/talk.py, under smc_run unless told otherwise. `options` are those of Host.start."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

from support.network import Host
from support.paths import PYTHON, ROOT
from support.process import Process

PORT = 7000


def _command(host: Host, *arguments: object) -> list[object]:
    # Other users may not be able to read the checkout.
    copy = Path(host.network.directory, "talk.py")
    if not copy.exists():
        shutil.copy(ROOT / "tests/peers/talk.py", copy)
    return [PYTHON, "-IS", copy, *arguments]


def serve(host: Host, *flags: object, address: str = "0.0.0.0", smc: bool = True, **options: Any) -> Process:
    return host.serve(_command(host, "serve", address, *flags), PORT, smc=smc, **options)


def connect(host: Host, address: str, *flags: object, smc: bool = True, **options: Any) -> Process:
    """Its connections stay open until its input is closed."""
    return host.start(_command(host, "connect", address, *flags), smc=smc, **options)


class Conversation(NamedTuple):
    client: Process
    #: The veth's bytes for each of the programs' bytes.
    share_on_tcp: float

    @property
    def accelerated(self) -> bool:
        return self.share_on_tcp < 0.1

    @property
    def all_on_tcp(self) -> bool:
        return self.share_on_tcp >= 1


def converse(host: Host, address: str, *flags: object, **options: Any) -> Conversation:
    """Runs a client to its end."""
    before = host.wire_bytes()
    client = connect(host, address, *flags, **options)
    client.close_input()
    totals = client.wait(120).json()
    return Conversation(client, (host.wire_bytes() - before) / (totals["sent"] + totals["received"]))
