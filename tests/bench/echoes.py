"""Work done by the programs in this directory. Each function is one run, and returns its figures."""

import dataclasses
import json
import time
from typing import Any

from bench import cgroups, programs
from bench.rig import CLIENT_CPU, SERVER_CPU, Figures, Rig, fresh_port
from support import usage
from support.paths import helper
from support.process import Process
from support.waiting import wait_until

PORT = 7000
#: A cache line takes about 0.05 µs between near cores, and 0.2 µs between far ones.
NEAR = 0.12


def _server(rig: Rig, *arguments: str, port: int = PORT, **options: Any) -> Process:
    return rig.serve([helper("bench/echo_server"), f"port={port}", *arguments], port, **options)


def _client(rig: Rig, *arguments: str, port: int = PORT, **options: Any) -> Process:
    """Returns once the client is set up. It starts its round trips when its input is closed."""
    client = rig.start([helper("bench/echo_client"), f"address={rig.address}", f"port={port}",
                        f"milliseconds={int(rig.seconds * 1000)}", *arguments], **options)
    client.wait_output("setup", 120)
    return client


def _finish(rig: Rig, client: Process) -> Figures:
    client.close_input()
    setup, result = map(json.loads, client.wait(60 + rig.seconds).stdout.splitlines())
    return {**setup, **result, "rate": result["count"] / result["seconds"]}


def limits(rig: Rig) -> Figures:
    figures: Figures = rig.run([helper("bench/bare_limits"), f"first={SERVER_CPU}", f"second={CLIENT_CPU}",
                                f"milliseconds={int(rig.seconds * 500)}"], cpus=None).json()
    return figures


def line_time(rig: Rig) -> float:
    """A cache line's one-way time just now, in µs."""
    return limits(dataclasses.replace(rig, seconds=0.02))["median"]


def placed_iperf3(rig: Rig) -> Figures:
    """Virtual cores move, so `near` and `far` are given only if they were so before the run and after it."""
    before, figures, after = line_time(rig), programs.iperf3(rig), line_time(rig)
    if (before < NEAR) == (after < NEAR):
        figures["near" if after < NEAR else "far"] = figures["gbits"]
    return figures


def echo_count(client: Process) -> Figures:
    """Of a many_client."""
    asked = client.stdout.count("}")
    client.write("\n")
    wait_until(lambda: client.stdout.count("}") > asked, f"{client} to give its count")
    count: Figures = json.loads(client.stdout.splitlines()[-1])
    return count


def many(rig: Rig, connections: int, size: int = 1000) -> Figures:
    """All of them active, from 5 s after their first bytes."""
    port = fresh_port()
    server = _server(rig, port=port)
    client = rig.start([helper("bench/many_client"), f"address={rig.address}", f"port={port}",
                        f"connections={connections}", f"size={size}"])
    client.wait_output("setup", 120)
    time.sleep(5 if rig.way == "smc" else 0.5)
    first, wire = echo_count(client), rig.pair.client.wire_bytes()
    time.sleep(rig.seconds)
    wire, last = rig.pair.client.wire_bytes() - wire, echo_count(client)
    count = last["count"] - first["count"]
    return {"rate": count / (last["nanoseconds"] - first["nanoseconds"]) * 1e9,
            "share": max(0, 100 - 100 * wire / (2 * size * count)),
            "bytes": sum(usage.memory(end.pid, "Pss_Shmem") for end in (client, server)) / connections}


def under_quota(rig: Rig, work: int) -> Figures:
    """Ping-pong with half a core for both ends together."""
    server = _server(rig, f"work={work}")
    longer = dataclasses.replace(rig, seconds=2 * rig.seconds)
    client = _client(longer)
    with cgroups.quota(rig, 0.5, server, client):
        return _finish(longer, client)


def slow_reader(rig: Rig) -> Figures:
    """The reader computes for 100 µs after each 64 KiB."""
    _server(rig, "wait=block", "work=100", "answers=0")
    size, before = int(rig.seconds * 500e6), rig.pair.client.wire_bytes()
    rig.run(["socat", "-u", "-b", 1 << 17, f"/dev/zero,readbytes={size}", f"TCP:{rig.address}:{PORT}"])
    return {"share": max(0, 100 - 100 * (rig.pair.client.wire_bytes() - before) / size)}


def crowd(rig: Rig, pairs: int = 8) -> Figures:
    """More ping-pong pairs than cores, placed by the scheduler."""
    both = f"{SERVER_CPU},{CLIENT_CPU}"
    ports = range(PORT, PORT + pairs)
    for port in ports:
        _server(rig, "wait=block", port=port, cpus=both)
    clients = [_client(rig, port=port, cpus=both) for port in ports]
    for client in clients:
        client.close_input()
    rates = [_finish(rig, client)["rate"] for client in clients]
    return {"total": sum(rates), "slowest": min(rates)}


def paced(rig: Rig, rate: int) -> Figures:
    """The CPU time of both ends for each request of a steady trickle."""
    server = _server(rig)
    client = _client(rig, f"rate={rate}")
    before = usage.cpu_seconds(server.pid) + usage.cpu_seconds(client.pid)
    result = _finish(rig, client)
    return {"cpu": (usage.cpu_seconds(server.pid) + result["cpu"] - before) / result["count"] * 1e6}


def fairness(rig: Rig) -> Figures:
    """The 99th percentile of the delay of other descriptors in the epoll set of a saturated connection."""
    server = _server(rig, "probes=1")
    _finish(rig, _client(rig, "probes=1"))
    delays: Figures = server.wait().json()
    return delays


def beside_idle(rig: Rig, idle: int) -> Figures:
    """One busy connection, under epoll at both ends, beside others that were busy once."""
    port = fresh_port()
    server = _server(rig, port=port)
    client = _client(rig, "wait=epoll", f"others={idle}", "warm=16", port=port)
    ends = (server.pid, client.pid)
    # Lanes close after up to 2 s of idleness, and the last rings are freed a second later.
    time.sleep(3.5)
    before = sum(map(usage.wake_ups, ends))
    time.sleep(1)
    figures = {"wakes": sum(map(usage.wake_ups, ends)) - before,
               "bytes": sum(usage.memory(pid, "Pss_Anon", "Pss_Shmem") for pid in ends) / len(ends),
               "descriptors": usage.descriptors(server.pid) - idle}
    return {**_finish(rig, client), **figures}


def scale(rig: Rig) -> Figures:
    runs = {}
    for idle in (0, 1000, 10000):
        runs[idle] = beside_idle(rig, idle)
        rig.pair.server.kill_all()
    none, some, many = runs.values()
    return {"kept": many["rate"] / none["rate"] * 100,
            "bytes": (many["bytes"] - none["bytes"]) / 10000,
            "bytes_at_1000": (some["bytes"] - none["bytes"]) / 1000,
            "setup": many["setup"] / 10000 * 1e6,
            "setup_at_1000": some["setup"] / 1000 * 1e6,
            "descriptors": many["descriptors"] - none["descriptors"],
            "wakes": many["wakes"]}
