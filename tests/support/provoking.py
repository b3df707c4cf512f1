"""Starts tests/peers/provoke.py, and has it talk. `options` are those of Host.start."""

import shutil
from typing import Any, Sequence

from support.network import Pair
from support.paths import PYTHON, ROOT
from support.process import Process
from support.waiting import wait_until

ROUNDS, MESSAGE = 200, 4000


def connect(pair: Pair, do: str = "", wrapper: Sequence[str] = (), **options: Any) -> Process:
    program = shutil.copy(ROOT / "tests/peers/provoke.py", pair.client.network.directory)
    argv = [PYTHON, "-IS", program, pair.server.address, "--rounds", ROUNDS, *(["--do", do] if do else [])]
    client = pair.client.start([*wrapper, *argv], smc=True, **options)
    client.wait_output("connected")
    return client


def share_on_tcp(pair: Pair, client: Process) -> float:
    before, done = pair.client.wire_bytes(), client.stdout.count("talked")
    client.write("\n")
    wait_until(lambda: client.stdout.count("talked") > done or client.returncode, "the client's rounds")
    assert client.returncode is None, client.describe()
    return (pair.client.wire_bytes() - before) / (2 * ROUNDS * MESSAGE)


def wait_for_lanes(pair: Pair, client: Process) -> None:
    wait_until(lambda: share_on_tcp(pair, client) < 0.1, "the connection to leave the veth")
