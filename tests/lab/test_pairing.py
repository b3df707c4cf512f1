"""Twin connections on Debian's kernels. 6.1 gives all ports of two addresses the same timestamp offset."""

import pytest

from pairing.rig import check_twins, set_tcp, translate

every_timestamp_setting = pytest.mark.parametrize("timestamps", [0, 1, 2])


def check(guest, series, timestamps, record_property):
    assert guest.sh("uname -r").startswith(f"{series}.")
    host = guest.namespace("twins")
    set_tcp(host, timestamps=timestamps)
    translate(host, "output", "127.0.0.9", "127.0.0.1")
    # Large messages make a connection busy in few calls, and calls are what emulation makes slow.
    counts = check_twins(host, host, 400, size=12288, batch=40, patience=5)
    record_property("report", f"twins on Linux {series}, tcp_timestamps={timestamps}: {counts}")


@every_timestamp_setting
def test_twins_never_cross_on_linux_6_1(old_guest, timestamps, record_property):
    check(old_guest, "6.1", timestamps, record_property)


@every_timestamp_setting
def test_twins_never_cross_on_linux_6_12(bare_guest, timestamps, record_property):
    check(bare_guest, "6.12", timestamps, record_property)
