"""Runs unmodified programs between two namespaces, on TCP and under smc_run. `--rdma` is for a lab guest."""

import os
import signal
import sys
from functools import partial
from pathlib import Path

from bench import programs
from bench.measure import run_once
from bench.rig import Rig
from bench.rows import Work
from support import servers
from support.network import Network, Pair
from support.paths import tool
from support.privileges import become_root
from support.process import ProcessError
from support.waiting import wait_until

RACES: list[tuple[str, Work, str, str]] = [
    ("sockperf: 64-byte latency", programs.ping_pong, "median", "{:.2f} µs"),
    ("iperf3: one stream", programs.iperf3, "gbits", "{:.1f} Gbit/s"),
    ("redis-benchmark: 1 client", programs.redis, "rate", "{:,.0f} GET/s"),
    ("redis-benchmark: 50 clients", partial(programs.redis, clients=50), "rate", "{:,.0f} GET/s"),
]


def row(*cells: str) -> None:
    print("  {:<28} {:>16} {:>18} {:>7}   {}".format(*cells).rstrip(), flush=True)


def race(pair: Pair) -> None:
    print("\nThe same programs, on kernel TCP and under smc_run:\n")
    row("", "TCP", "smc_run", "gain", "on the veth: TCP, smc_run")
    for title, work, figure, shape in RACES:
        values, carried = [], []
        for way in ("tcp", "smc"):
            before = pair.client.wire_bytes()
            values.append(run_once(work, Rig(pair, way, 1))[figure])
            carried.append(f"{(pair.client.wire_bytes() - before) / 1e3:,.0f} kB")
        gain = values[0] / values[1] if figure == "median" else values[1] / values[0]
        row(title, *map(shape.format, values), f"{gain:.1f}×", ", ".join(carried))


def count_packets(pair: Pair) -> None:
    counters = Path("/sys/class/infiniband/rxe0/ports/1/hw_counters")
    (counters / "lifespan").write_text("0")

    def totals() -> tuple[int, int]:
        return pair.client.wire_bytes(), int((counters / "sent_pkts").read_text())

    print("\n3,000 Redis requests, in counts, since the speed of an emulated guest means nothing:\n")
    row("", "bytes on the veth", "RDMA packets", "", "")
    for title, smc in (("TCP", False), ("smc_run", True)):
        server = servers.redis(pair.server, smc=smc).process
        before = totals()
        pair.client.run(["redis-benchmark", "-h", pair.server.address, "-t", "get", "-c", 1, "-n", 3000],
                        smc=smc, timeout=300)
        row(title, *(f"{now - then:,}" for now, then in zip(totals(), before)), "", "")
        server.stop()


def show_a_fallback(pair: Pair) -> None:
    server = servers.redis(pair.server, smc=True).process
    ping = ["redis-cli", "-h", pair.server.address, "-r", -1, "-i", 0.01, "ping"]
    pair.client.start(ping, smc=True).wait_event("switch")
    pair.client.start(ping)
    fallback = server.wait_event("fallback")
    wait_until(lambda: len(pair.server.tool("smcss", "--json").json()) == 2, "smcss to list both clients")
    print("\nA Redis server under smc_run, with one client under smc_run and one plain client:")
    for command in (["smcss"], ["smc_chk", "--explain", fallback["reason"]]):
        print("\n  $", *command)
        print("\n".join(f"  {line}" for line in pair.server.tool(*command).stdout.splitlines()))


def main(rdma: bool) -> None:
    if not become_root():
        sys.exit("demo: needs root or user namespaces, to make network namespaces")
    with Network() as network:
        pair = network.pair()
        print(f"Made two namespaces, {pair.client.address} and {pair.server.address}, joined by a veth.")
        if rdma:
            network.env["SMC_FABRIC"] = "rdma"
            for host in pair:
                host.tool("smc_pnet", "-a", "NET1", "-I", "eth0", "-D", "rxe0")
            print("In each: smc_pnet -a NET1 -I eth0 -D rxe0")
            count_packets(pair)
        else:
            race(pair)
        show_a_fallback(pair)
    print(f"\nNow try your own, at both ends: {os.path.relpath(tool('smc_run'))} PROGRAM")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main(rdma="--rdma" in sys.argv)
    except KeyboardInterrupt:
        sys.exit(130)
    except (ProcessError, TimeoutError) as error:
        sys.exit(f"demo: {error}")
