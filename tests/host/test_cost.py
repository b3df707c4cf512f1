"""What lanes cost in wake-ups, memory and system calls. Counts only: speed is scripts/bench's subject."""

import contextlib
import json
import os
import re
import signal
import time

import pytest

from bench.echoes import echo_count
from support import usage
from support.paths import helper, tool
from support.waiting import wait_until

SERVER = [helper("bench/echo_server"), "port=7000"]


def client_command(pair, *arguments):
    return [helper("bench/echo_client"), f"address={pair.server.address}", "port=7000", *arguments]


def test_idle_connections_wake_nobody_and_hold_no_rings(pair):
    server = pair.server.serve(SERVER, 7000, smc=True)
    client = pair.client.start(client_command(pair, "others=31", "size=16000", "warm=20", "passes=20"),
                               smc=True)
    client.wait_output("setup", 120)
    assert pair.client.wire_bytes() < 32 * 16000 * 400 * 2 / 10
    ends = (server.pid, client.pid)

    def asleep_for_two_seconds():
        before = [(usage.wake_ups(pid), usage.cpu_seconds(pid)) for pid in ends]
        time.sleep(2)
        return before == [(usage.wake_ups(pid), usage.cpu_seconds(pid)) for pid in ends]

    wait_until(asleep_for_two_seconds, "both ends to fall asleep")
    wait_until(lambda: sum(usage.memory(pid, "Pss_Shmem") for pid in ends) < 32 * (32 << 10),
               "rings to be freed")


def test_an_active_connection_holds_at_most_320_kib_of_shared_memory(pair):
    server = pair.server.serve(SERVER, 7000, smc=True)
    client = pair.client.start(client_command(pair, "others=15", "size=120000", "warm=4", "passes=1000000"),
                               smc=True)
    wait_until(lambda: len(client.events("switch")) == len(server.events("switch")) == 16, "16 lanes")
    samples = []

    def the_rings_have_grown():
        samples.append(sum(usage.memory(process.pid, "Pss_Shmem") for process in (server, client)) / 16)
        return samples[-1] > 140 << 10 and len(samples) > 30

    wait_until(the_rings_have_grown, "the rings to be used")
    assert max(samples) <= 320 << 10


@pytest.mark.alone
@pytest.mark.parametrize("wait", ["block", "epoll"])
@pytest.mark.parametrize("wakes", ["native", "slow"])
def test_a_million_round_trips_make_next_to_no_system_calls(pair, wait, wakes):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")

    def calls_beyond_the_allowance():
        # Some virtual machines take 100 µs to wake a thread, which must not keep both ends asleep.
        delay = ["--inject=futex,write:delay_exit=100"] if wakes == "slow" else []
        trace = ["strace", "--follow-forks", "--summary-only", "--summary-columns=calls,name", *delay,
                 tool("smc_run")]
        server = pair.server.serve([*trace, *SERVER, f"wait={wait}"], 7000, cpus=str(cpus[0]))
        client = pair.client.run([*trace, *client_command(pair, f"wait={wait}", "count=1000000")],
                                 cpus=str(cpus[-1]), timeout=170)
        seconds = json.loads(client.stdout.splitlines()[-1])["seconds"]
        for traced in set(pair.server.pids()) - {server.pid}:
            with contextlib.suppress(ProcessLookupError):
                os.kill(traced, signal.SIGKILL)
        server.wait(check=False)
        calls = [int(re.search(r"(\d+) total", end.stderr)[1]) for end in (client, server)]
        # A busy epoll set is shown to the kernel every 100 µs, for the sake of its other descriptors.
        return max(calls) - (seconds * 10_000 if wait == "epoll" else 0)

    # TCP makes at least 2,000,000. An end whose peer has lost its CPU rightly sleeps, so the best try counts.
    assert any(calls_beyond_the_allowance() < 10_000 for _ in range(3))


@pytest.mark.alone
def test_thousands_of_active_connections_get_lanes_on_a_page_each(pair):
    count, quiet = 5000, {"SMC_LOG": None}
    server = pair.server.serve(SERVER, 7000, smc=True, env=quiet)
    client = pair.client.start([helper("bench/many_client"), f"address={pair.server.address}",
                                f"connections={count}"], smc=True, env=quiet)
    client.wait_output("setup", 120)

    def nearly_all_on_lanes():
        echoes, wire = echo_count(client)["count"], pair.client.wire_bytes()
        wait_until(lambda: echo_count(client)["count"] > echoes + 10 * count, "ten rounds")
        return pair.client.wire_bytes() - wire < 10 * count * 2000 / 100

    wait_until(nearly_all_on_lanes, "99% of the bytes on lanes", 90)
    assert sum(usage.memory(end.pid, "Pss_Shmem") for end in (client, server)) / count < 16384


def test_a_bulk_flow_to_a_slower_reader_gets_its_lane(pair):
    pair.server.serve([*SERVER, "work=100", "answers=0"], 7000, smc=True)
    pair.client.start(["socat", "-u", "-b", 1 << 17, "/dev/zero", f"TCP:{pair.server.address}:7000"],
                      smc=True)

    def received():
        return sum(each["smc_rx"] + each["tcp_rx"] for each in pair.server.tool("smcss", "--json").json())

    def mostly_on_the_lane():
        before, wire = received(), pair.client.wire_bytes()
        wait_until(lambda: received() > before + 50e6, "50 MB")
        return pair.client.wire_bytes() - wire < 5e6

    wait_until(mostly_on_the_lane, "90% of the bytes on the lane")
