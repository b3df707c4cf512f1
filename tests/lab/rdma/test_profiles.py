"""Checked streams and failover on soft-RoCE, made as strict as each real provider by device_profile.cpp."""

import pytest

from support.lab.rdma import AS_USER, PORT, Streams, echo_server, groups, script
from support.paths import PRELOAD, helper
from support.waiting import wait_until

AMOUNT = 100_000
BEST_INLINE = {"mlx5": 188, "bnxt_re": 96, "irdma": 96, "erdma": 96, "mana": 188, "hns": 32}

PROFILED = f"{PRELOAD}:{helper('lab/rdma/libdevice_profile.so')}"


def test_an_established_connection_goes_on_while_a_device_command_lasts(guest):
    guest.env.update(DEVICE_PROFILE="mlx5", LD_PRELOAD=PROFILED, DEVICE_HOLD="/dev/shm/hold")
    echo_server(guest)
    del guest.env["LD_PRELOAD"]
    streams = Streams(guest, ["127.0.0.1"], AMOUNT)
    guest.sh("install -m 666 /dev/null /dev/shm/hold")
    guest.start(script("streams.py", PORT, 1, *["127.0.0.1"] * 200), **AS_USER)
    guest.sh("until [ -s /dev/shm/hold ]; do sleep 0.2; done")
    assert streams.moves_on("rxe0")
    guest.sh("rm /dev/shm/hold")
    assert streams.finish().events("fallback") == []


@pytest.mark.parametrize("provider", BEST_INLINE)
def test_streams_fail_over_within_a_providers_limits(bare_guest, provider):
    guest = bare_guest
    for number in 0, 1:
        guest.add_dummy_device(number)
    guest.tool("smc_pnet", "--import", "-", stdin="NET1 lo rxe0\nNET1 - rxe1\n", user="nobody")
    guest.env.update(DEVICE_PROFILE=provider, LD_PRELOAD=PROFILED)
    server = echo_server(guest)
    streams = Streams(guest, ["127.0.0.1"] * 2, AMOUNT)
    del guest.env["LD_PRELOAD"]
    wait_until(lambda: [group["type"] for group in groups(guest)] == ["SYM"] * 2, "two links", 60)
    wait_until(lambda: streams.moves_on("rxe0"), "traffic on the first link", 60)
    guest.ip("link set dummy0 down")
    wait_until(lambda: streams.moves_on("rxe1"), "traffic on the link that is left", 60)

    client = streams.finish()
    assert client.events("fallback") == []
    for end in client, server:
        assert f"a queue pair with {BEST_INLINE[provider]} bytes inline" in end.stderr
