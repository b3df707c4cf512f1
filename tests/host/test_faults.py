"""A quick share of the fault runner's work. scripts/stress does any amount."""

import pytest

from faults import kinds, runner
from faults.rig import SIDES, Rig
from support.paths import PYTHON
from support.waiting import wait_until

pytestmark = pytest.mark.real_root

CONNECT_ONCE = """
import socket
listener = socket.create_server(("127.0.0.1", 0))
socket.create_connection(listener.getsockname())
"""


@pytest.mark.parametrize("fault, count", [
    (kinds.kill, 150), (kinds.stop, 60), (kinds.run_directory, 24), (kinds.failing_call, 30),
    (kinds.link_flap, 3),
    (kinds.deletion, 3)], ids=lambda value: getattr(value, "__name__", value))
def test_no_wrong_byte_short_stream_hang_or_crash(network, fault, count):
    rig = Rig(network)
    runner.play_many(rig, range(count), fault)
    assert rig.on_lanes > count / 10


def test_an_option_that_cannot_be_put_back_gives_an_error_and_no_hang(network):
    rig = Rig(network)
    assert all(kinds.inject(rig, side, "setsockopt", f"{nth}+") for side in SIDES for nth in (2, 3))


def test_a_socket_still_blocks_when_its_flags_cannot_be_read(network):
    rig = Rig(network)
    assert sum(kinds.inject(rig, side, "fcntl", f"{nth}+") for side in SIDES for nth in range(2, 8)) > 4


def test_kernel_tcp_meets_the_same_demands(network):
    rig = Rig(network, smc=False)
    runner.play_many(rig, range(60), kinds.kill)
    assert rig.on_lanes == 0


@pytest.mark.parametrize("side", SIDES)
def test_a_survivor_gives_everything_back_and_stale_entries_are_swept(network, side):
    rig = Rig(network)
    runner.survivor_returns_to_its_start(rig, side, range(60))
    assert rig.on_lanes > 0
    latecomer = network.host()

    # Later processes sweep, at most once a second.
    def swept():
        latecomer.run([PYTHON, "-c", CONNECT_ONCE], smc=True)
        return len(list(rig.rundir.rglob("*"))) < 15
    wait_until(swept, "the killed processes' entries to be swept")
