"""Work done by the programs in this directory. Each function is one run, and returns its figures."""

import json
import time
from typing import Any

from bench.rig import CLIENT_CPU, SERVER_CPU, Figures, Rig, fresh_port
from support import usage
from support.paths import helper
from support.process import Process

PORT = 7000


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
