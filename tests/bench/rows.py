"""The table of published figures, and the target of each."""

from dataclasses import dataclass
from functools import partial
from typing import Callable, Optional

from bench import echoes, go_programs, overheads, programs, stack
from bench.rig import Figures, Rig

Work = Callable[[Rig], Figures]

#: Less is better in these units.
COSTS = ("µs", "µs CPU", "B", "count", "% added")


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    #: Rows with the same work share its runs.
    work: Work
    figure: str
    unit: str
    #: The least gain over `against`.
    gain: Optional[float] = None
    #: The worst acceptable value of the figure itself.
    bound: Optional[float] = None
    against: str = "tcp"
    #: Other ways, measured to be shown.
    beside: tuple[str, ...] = ()
    real_root: bool = False

    @property
    def ways(self) -> tuple[str, ...]:
        return (self.against, "smc", *self.beside)


def _many_rows(count: int) -> list[Row]:
    work, name = partial(echoes.many, connections=count), f"many-{count}"
    return [Row(name, f"{count:,} active connections, echoes of 1,000 B", work, "rate", "/s", 7),
            Row(f"{name}-share", "Their share on lanes after 5 s", work, "share", "%", bound=99),
            Row(f"{name}-memory", "Shared memory for each, both ends", work, "bytes", "B", bound=16384)]


_redis_50 = partial(programs.redis, clients=50)
_scale_row = partial(Row, work=echoes.scale)

ROWS = [
    Row("latency", "sockperf ping-pong, 64 B, one way, median", programs.ping_pong, "median", "µs", 50,
        beside=("bare", "sockmap")),
    Row("latency-p99", "sockperf ping-pong, 64 B, one way, p99", programs.ping_pong, "p99", "µs", 20),
    Row("latency-polled", "sockperf ping-pong, median, against busy-polled TCP", programs.ping_pong, "median",
        "µs", 15, against="polled"),
    Row("messages", "sockperf throughput, 64 B", programs.message_rate, "rate", "/s", 20),
    Row("iperf3", "iperf3, one stream", echoes.placed_iperf3, "gbits", "Gbit/s", 6,
        beside=("bare", "sockmap")),
    Row("iperf3-near", "The rounds of that with the cores near", echoes.placed_iperf3, "near", "Gbit/s", 6),
    Row("iperf3-far", "The rounds of that with the cores far apart", echoes.placed_iperf3, "far", "Gbit/s",
        5),
    Row("slow-reader", "Share of a bulk flow to a slower reader on its lane", echoes.slow_reader, "share",
        "%", bound=90),
    *(Row(f"sendfile-{client}", f"nginx, a file of 16 MiB, with {client}",
          partial(programs.large_file, client=client), "gbits", "Gbit/s", gain, beside=("sockmap",))
      for client, gain in (("wrk", 3), ("curl", 1.3))),
    *(Row(f"writes-{size}-{streams}", f"iperf3, writes of {size}, {streams} in parallel",
          partial(programs.iperf3, size=size, streams=streams), "gbits", "Gbit/s", 1)
      for streams in (1, 8) for size in ("64", "1K", "16K", "128K", "1M")),
    Row("redis-1", "Redis GET, 1 client", programs.redis, "rate", "/s", 20, beside=("unix", "sockmap")),
    Row("redis-50", "Redis GET, 50 clients", _redis_50, "rate", "/s", 20, beside=("unix", "sockmap")),
    Row("redis-unix", "Redis GET, 50 clients, against Unix sockets", _redis_50, "rate", "/s", 1,
        against="unix"),
    Row("nginx-1", "nginx with wrk, 612 B, 1 client", programs.nginx, "rate", "/s", 10, beside=("sockmap",)),
    Row("nginx-50", "nginx with wrk, 612 B, 50 clients", partial(programs.nginx, clients=50), "rate", "/s",
        5, beside=("sockmap",)),
    Row("nginx-cached", "The same with open_file_cache", partial(programs.nginx, clients=50, cached=True),
        "rate", "/s"),
    *(Row(f"go-ping-{count}", f"Static Go, ping-pong of 64 B, {count} in parallel",
          partial(go_programs.ping_pong, connections=count), "rate", "/s", 6) for count in (1, 50)),
    *(Row(f"go-http-{count}", f"Static Go, net/http, {count} in parallel",
          partial(go_programs.http, connections=count), "rate", "/s", gain) for count, gain in ((1, 3),
                                                                                                (50, 1.5))),
    Row("go-bulk", "Static Go, one stream", go_programs.bulk, "gbits", "Gbit/s", 3),
    Row("go-plain-peer", "Static Go with a plain client", go_programs.plain_client, "rate", "/s", 0.95),
    Row("go-start-up", "Starting a static Go program", overheads.go_start_up, "median", "µs", bound=30_000),
    Row("pgbench", "pgbench select-only, 1 client", programs.pgbench, "rate", "/s", 1.5, beside=("unix",),
        real_root=True),
    Row("stack", "nginx, gunicorn, PgBouncer, PostgreSQL and Redis on 2 cores", stack.web_stack, "rate", "/s",
        1.1, real_root=True),
    Row("stack-cpu", "Their CPU for each request", stack.web_stack, "cpu", "µs CPU", 1, real_root=True),
    *(row for count in (5000, 10000) for row in _many_rows(count)),
    *(Row(f"quota-{work}", f"Half a core's quota, {work} µs of work for each request",
          partial(echoes.under_quota, work=work), "rate", "/s", 1, real_root=True)
      for work in (0, 15, 40, 200)),
    Row("one-cpu", "Redis, both ends on one CPU", partial(programs.redis, one_cpu=True), "rate", "/s", 2),
    Row("busy-loop", "Redis, both ends and a busy loop on one CPU",
        partial(programs.redis, one_cpu=True, busy_loop=True), "rate", "/s", 1),
    Row("crowd", "8 ping-pong pairs on 2 cores, total", echoes.crowd, "total", "/s", 3),
    Row("crowd-slowest", "8 ping-pong pairs on 2 cores, slowest", echoes.crowd, "slowest", "/s", 1),
    Row("short", "nginx, one request for each connection", partial(programs.nginx, keep_alive=False), "rate",
        "/s", 0.95),
    Row("plain-peer", "Redis with a plain client", partial(programs.redis, plain_client=True), "rate", "/s",
        0.97),
    Row("file", "dd to a file, 512 B", programs.file_io, "rate", "/s", 0.97),
    Row("pipe", "dd through a pipe, 512 B", partial(programs.file_io, through_pipe=True), "rate", "/s", 0.97),
    *(Row(f"cpu-{rate}", f"CPU for each request at {rate:,} a second", partial(echoes.paced, rate=rate),
          "cpu", "µs CPU", 1 / 1.1) for rate in (1000, 10000)),
    *(Row(f"fair-{kind}", f"Delay of a {title} beside a saturated connection, p99", echoes.fairness, kind,
          "µs", bound=200)
      for kind, title in (("timer", "timer"), ("listener", "listener"), ("socket", "plain socket"))),
    _scale_row("scale-rate", "Rate kept beside 10,000 idle connections", figure="kept", unit="%", bound=90),
    _scale_row("scale-memory", "Memory for each of 10,000 idle connections, at one end", figure="bytes",
               unit="B", bound=2048),
    _scale_row("scale-memory-1000", "Memory for each of 1,000 idle connections, at one end",
               figure="bytes_at_1000", unit="B"),
    _scale_row("scale-setup", "Connecting and 16 round trips, for each of 10,000", figure="setup", unit="µs"),
    _scale_row("scale-setup-1000", "Connecting and 16 round trips, for each of 1,000", figure="setup_at_1000",
               unit="µs"),
    _scale_row("scale-descriptors", "Hidden descriptors added by 10,000 connections", figure="descriptors",
               unit="count", bound=8),
    _scale_row("scale-wakes", "Wake-ups in an idle second, with 10,000 connections", figure="wakes",
               unit="count", bound=0),
    Row("start-up", "Starting /bin/true, against env", overheads.start_up, "median", "µs", 0.5),
    Row("listing", "smcss with 10,000 connections, beside ss", overheads.listing, "time", "µs", bound=1e6),
    Row("probes", "Logging off and probes unattached, in a one-way latency", overheads.reporting, "probes",
        "% added", bound=1),
    Row("reporting", "The same with the byte and size counters", overheads.reporting, "share", "% added"),
]
