"""Work done by Debian's programs. Each function is one run, and returns its figures."""

import functools
import os
import shlex

from bench.rig import CLIENT_CPU, SERVER_CPU, Figures, Rig, fresh_port, figure
from support import servers
from support.process import Process, ProcessError


def _sockperf(rig: Rig, mode: str) -> Process:
    port = fresh_port()
    where = ["--tcp", "-i", rig.address, "-p", port, *(["--nonblocked"] if rig.way == "polled" else [])]
    rig.serve(["sockperf", "server", *where], port)
    # sockperf sizes its tables by --mps, and aborts when the default proves too low.
    ceiling = ["--mps=8000000"] if mode == "ping-pong" and rig.way == "smc" else []
    return rig.run(["sockperf", mode, *where, "-m", 64, "-t", rig.whole_seconds, *ceiling])


def ping_pong(rig: Rig) -> Figures:
    client = _sockperf(rig, "ping-pong")
    return {"median": figure(client, r"percentile 50.000 =\s*([\d.]+)"),
            "p99": figure(client, r"percentile 99.000 =\s*([\d.]+)")}


def message_rate(rig: Rig) -> Figures:
    return {"rate": figure(_sockperf(rig, "throughput"), r"Message Rate is (\d+)")}


def iperf3(rig: Rig, size: str = "128K", streams: int = 1) -> Figures:
    rig.serve(["iperf3", "--server", "--one-off"], 5201)
    client = rig.run(["iperf3", "--client", rig.address, "--time", rig.whole_seconds, "--length", size,
                      "--parallel", streams, "--json"])
    return {"gbits": client.json()["end"]["sum_received"]["bits_per_second"] / 1e9}


def redis(rig: Rig, clients: int = 1, one_cpu: bool = False, busy_loop: bool = False,
          plain_client: bool = False) -> Figures:
    server = servers.redis(rig.pair.server, **rig.on_server)
    where = ["-s", server.directory / "unix"] if rig.way == "unix" else ["-h", rig.address]
    rig.run(["redis-cli", *where, "set", "key:__rand_int__", "xxx"], smc=False)
    if busy_loop:
        rig.start(["sh", "-c", "while :; do :; done"], smc=False, cpus=SERVER_CPU)
    # redis-benchmark takes a count, not a time.
    requests = 2000
    while True:
        client = rig.run(["redis-benchmark", *where, "-t", "get", "-c", clients, "-n", requests, "--csv"],
                         cpus=SERVER_CPU if one_cpu else CLIENT_CPU,
                         smc=rig.way == "smc" and not plain_client)
        rate = min(figure(client, r'"GET","([\d.]+|inf)"'), requests * 1000)
        if requests / rate > rig.seconds * 0.6:
            return {"rate": rate}
        requests = int(rate * rig.seconds) + 1


def nginx(rig: Rig, clients: int = 1, keep_alive: bool = True, cached: bool = False) -> Figures:
    port = fresh_port()
    servers.nginx(rig.pair.server, port=port, workers=1, site="open_file_cache max=16;" * cached,
                  **rig.on_server)
    headers = [] if keep_alive else ["-H", "Connection: close"]
    client = rig.run(["wrk", "-t", 1, "-c", clients, "-d", rig.whole_seconds, *headers,
                      f"http://{rig.address}:{port}/"])
    if "Socket errors" in client.stdout or "Non-2xx" in client.stdout:
        raise ProcessError(client.describe())
    return {"rate": figure(client, r"Requests/sec:\s*([\d.]+)")}


def large_file(rig: Rig, client: str) -> Figures:
    """nginx's sendfile, to wrk or to curl."""
    port, size = fresh_port(), 16 << 20
    server = servers.nginx(rig.pair.server, port=port, workers=1, **rig.on_server)
    (server.directory / "large").write_bytes(os.urandom(size))
    url = f"http://{rig.address}:{port}/large"
    try:
        if client == "wrk":
            output = rig.run(["wrk", "-t", 1, "-c", 1, "-d", rig.whole_seconds, url])
            return {"gbits": figure(output, r"Requests/sec:\s*([\d.]+)") * size * 8 / 1e9}
        fetches = ["--output", "/dev/null", url] * int(100 * rig.seconds + 1)
        times = rig.run(["curl", "--silent", "--fail", "--write-out", "%{time_total} ",
                         *fetches]).stdout.split()
        return {"gbits": len(times) * size * 8 / 1e9 / sum(map(float, times))}
    finally:
        (server.directory / "large").unlink()


cluster = functools.cache(servers.Postgres)


def pgbench(rig: Rig) -> Figures:
    tables = cluster(rig.pair.server)
    server = tables.start(**rig.on_server)
    where = tables.directory if rig.way == "unix" else rig.address
    client = tables.client(rig.pair.client, "pgbench", "--select-only", "--no-vacuum", "--host", where,
                           "--time", rig.whole_seconds, **rig.on_client)
    server.stop()
    return {"rate": figure(client, r"tps = ([\d.]+)")}


def file_io(rig: Rig, through_pipe: bool = False) -> Figures:
    """Reads and writes of 512 bytes that have nothing to do with a socket."""
    count = int(rig.seconds * 500_000)
    file = rig.pair.client.network.directory / "file"
    # Truncating an earlier run's file would make this run pay for its write-back.
    file.unlink(missing_ok=True)
    sink = "2>/dev/null | dd of=/dev/null bs=512" if through_pipe else f"of={shlex.quote(str(file))}"
    client = rig.run(["sh", "-c", f"dd if=/dev/zero bs=512 count={count} {sink}"])
    file.unlink(missing_ok=True)
    return {"rate": count / figure(client, r"copied, ([\d.]+) s")}
