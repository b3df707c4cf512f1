"""The servers, with the configuration that Debian installs. Only paths, addresses and access differ."""

import re
import shutil
import signal
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Optional, Sequence

from go import building
from matrix.objects import LARGE
from support.network import Host
from support.paths import PYTHON, helper
from support.process import Process
from support.servers import scratch
from support.waiting import wait_until

HERE = Path(__file__).resolve().parent
MEGABYTE = 1_000_000


@dataclass
class Site:
    """Where a server runs. `root` stands for / in the paths of its configuration."""

    host: Host
    objects: Path
    smc: bool
    backend: Optional["Site"] = None
    processes: list[Process] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.root = scratch(self.host)

    def directory(self, path: str, owner: Optional[str] = None) -> Path:
        made = self.root / path
        made.mkdir(parents=True, exist_ok=True)
        if owner:
            shutil.chown(made, owner)
        return made

    def relocated(self, text: str, package: str) -> str:
        return re.sub(rf"(?<![\w/])(?=/etc/{package}|/var/|/run/|/dev/log)", str(self.root), text)

    def configuration(self, package: str) -> Path:
        """A relocated copy of /etc/`package`."""
        def copy(source: str, target: str) -> None:
            Path(target).write_text(self.relocated(Path(source).read_text("latin-1"), package), "latin-1")
        copied = self.root / "etc" / package
        shutil.copytree(f"/etc/{package}", copied, copy_function=copy,
                        ignore=shutil.ignore_patterns("*-available"))
        copied.chmod(0o755)
        self.directory(f"var/log/{package}")
        self.directory(f"run/{package}")
        return copied

    def publish_objects(self) -> None:
        (self.directory("var/www") / "html").symlink_to(self.objects)

    def serve(self, argv: Sequence[object], port: int, **options: Any) -> Process:
        self.processes.append(self.host.serve(argv, port, smc=self.smc, **options))
        return self.processes[-1]


def nginx(site: Site) -> None:
    configuration = site.configuration("nginx")
    site.publish_objects()
    (configuration / "conf.d/paths.conf").write_text("".join(
        f"{kind}_temp_path {site.directory('var/lib/nginx')}/{kind};\n"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")))
    site.serve(["nginx", "-e", "stderr", "-c", configuration / "nginx.conf", "-g", "daemon off;"], 80)


def apache(site: Site) -> None:
    configuration = site.configuration("apache2")
    site.publish_objects()
    site.directory("var/run/apache2")
    site.directory("var/lock/apache2", "www-data")
    script = f". {configuration}/envvars && exec apache2 -d {configuration} -D FOREGROUND"
    site.serve(["sh", "-c", script], 80)


def haproxy(site: Site) -> None:
    assert site.backend
    nginx(site.backend)
    configuration = site.configuration("haproxy") / "haproxy.cfg"
    site.directory("var/lib/haproxy")
    with configuration.open("a") as file:
        file.write(f"\nlisten web\n\tbind :80\n\tserver nginx {site.backend.host.address}:80\n")
    site.serve(["haproxy", "-Ws", "-f", configuration, "-p", site.root / "run/haproxy.pid"], 80)


def redis(site: Site) -> None:
    configuration = site.configuration("redis") / "redis.conf"
    data = site.directory("var/lib/redis", "redis")
    for path in "run/redis", "var/log/redis":
        site.directory(path, "redis")
    site.serve(["redis-server", configuration, "--daemonize", "no", "--bind", site.host.address,
                "--protected-mode", "no", "--dir", data], 6379, user="redis")


def postgres_programs() -> Path:
    return max(Path("/usr/lib/postgresql").glob("*/bin"))


def postgres(site: Site) -> None:
    """Debian's clusters have initdb's settings, less TLS where there is no certificate."""
    programs = postgres_programs()
    data = site.directory("var/lib/postgresql", "postgres")
    site.host.run([programs / "initdb", "--no-sync", "--auth=trust", data], user="postgres", timeout=600)
    (data / "pg_hba.conf").write_text("local all all trust\nhost all all all trust\n")
    server = site.serve([programs / "postgres", "-D", data, "-h", site.host.address, "-k", data], 5432,
                        user="postgres")
    server.wait_output("ready to accept connections", 120)
    site.host.run([programs / "psql", "--host", data, "--set", "ON_ERROR_STOP=1"], user="postgres", stdin=f"""
        create unlogged table objects (size integer primary key, body text);
        alter table objects alter body set storage external;
        insert into objects select name::integer, pg_read_file('{site.objects}/' || name)
            from pg_ls_dir('{site.objects}') as name;""", timeout=600)


def memcached(site: Site) -> None:
    lines = site.relocated(Path("/etc/memcached.conf").read_text(), "memcached").splitlines()
    site.directory("var/run/memcached", "memcache")
    options = [word for line in lines if re.match("-[^dl]", line) for word in line.split()]
    site.serve(["memcached", *options, "-l", site.host.address], 11211)


def node(site: Site) -> None:
    site.serve(["node", HERE / "objects.js", site.objects], 80)


def java(site: Site) -> None:
    site.serve(["java", HERE / "ObjectServer.java", site.objects], 80)


def epoll(site: Site) -> None:
    site.serve([helper("faults/matrix_epoll_server"), "port=80", f"objects={site.objects}"], 80)


def cluster(site: Site) -> None:
    site.serve(["node", HERE / "objects.js", site.objects, "cluster"], 80)
    wait_until(lambda: len(site.host.pids()) == 3, "the workers")


def go(site: Site) -> None:
    site.serve([building.program(), "objects", ":80", site.objects], 80)


def caddy(site: Site) -> None:
    configuration = site.configuration("caddy") / "Caddyfile"
    configuration.write_text(configuration.read_text().replace("/usr/share/caddy", str(site.objects)))
    site.serve(["caddy", "run", "--config", configuration], 80)


def etcd(site: Site) -> None:
    url = f"http://{site.host.address}:2379"
    site.serve(["etcd", "--data-dir", site.directory("var/lib/etcd"), "--listen-client-urls", url,
                "--advertise-client-urls", url], 2379).wait_output("ready to serve client requests")


def prometheus(site: Site) -> None:
    server = site.serve(["prometheus", "--config.file", site.configuration("prometheus") / "prometheus.yml",
                         "--storage.tsdb.path", site.directory("var/lib/prometheus")], 9090)
    server.wait_output("Server is ready")


def nats(site: Site) -> None:
    site.serve(["nats-server"], 4222)


def grpc(site: Site) -> None:
    site.serve([PYTHON, HERE / "grpc_server.py"], 50051)


def mariadb(site: Site, native_aio: bool = False) -> None:
    """InnoDB's io_uring would keep it on TCP."""
    data = site.directory("var/lib/mysql", "mysql")
    options = ["--no-defaults", f"--datadir={data}", "--user=mysql", "--skip-grant-tables",
               f"--socket={data}/socket", f"--innodb-use-native-aio={int(native_aio)}"]
    site.serve(["mariadbd", *options], 3306).wait_output("ready for connections", 60)
    site.host.run(["mariadb", "--socket", data / "socket"], stdin="""
        create database sbtest; create table sbtest.objects (size integer primary key, body mediumblob);""")


def rabbitmq(site: Site) -> None:
    data = site.directory("var/lib/rabbitmq")
    (data / "rabbitmq.conf").write_text("loopback_users = none\n")
    paths = {"CONFIG_FILE": "rabbitmq.conf", "MNESIA_BASE": "", "LOG_BASE": "",
             "ENABLED_PLUGINS_FILE": "none"}
    variables = {"HOME": str(data), "RABBITMQ_NODENAME": "rabbit@localhost",
                 **{f"RABBITMQ_{name}": str(data / path) for name, path in paths.items()}}
    server = site.serve(["/usr/lib/rabbitmq/bin/rabbitmq-server"], 5672, env=variables)
    server.wait_output("completed with", 120)


@dataclass(frozen=True)
class Server:
    start: Callable[[Site], None]
    protocol: str = "http"
    port: int = 80
    largest: int = max(LARGE)
    largest_upload: int = 0
    has_backend: bool = False
    # To a backend, to itself, or from a client beside it.
    has_other_connections: bool = False
    # Its processes come and go, so only its log tells of a crash.
    retires_workers: bool = False
    # Seconds after a request from which it may close the connection, if that can come within a round.
    keep_alive: Optional[int] = None
    # Has it replace its workers under wrk, so that each new one meets its first lane under load. Apache's old
    # children cut short a reply that has filled the socket, on TCP too, so that round has only small objects.
    reload: Optional[signal.Signals] = None
    status_at_sigterm: int = 0
    # A load generator that is usual with it.
    generator: Optional[str] = None
    # Of the bytes, more than this must be on lanes in rounds that are long enough.
    least_share: float = 0.5


SERVERS = {server.start.__name__: server for server in (
    Server(nginx),
    # Whenever a child has no idle thread, or retires, it closes the connections that are between requests.
    Server(apache, retires_workers=True, keep_alive=0, reload=signal.SIGUSR1),
    Server(haproxy, has_backend=True, has_other_connections=True),
    Server(redis, "redis", 6379, largest_upload=max(LARGE)),
    Server(postgres, "postgres", 5432, largest_upload=MEGABYTE, retires_workers=True),
    Server(memcached, "memcached", 11211, largest=MEGABYTE, largest_upload=MEGABYTE),
    Server(node, largest_upload=MEGABYTE, keep_alive=4),
    Server(java, largest_upload=MEGABYTE, keep_alive=25),
    Server(epoll, largest_upload=MEGABYTE),
    Server(cluster, largest_upload=MEGABYTE, keep_alive=4, least_share=0.9),
    Server(go, largest_upload=MEGABYTE, least_share=0.9),
    Server(caddy, generator="hey", least_share=0.9),
    Server(etcd, "etcd", 2379, MEGABYTE, largest_upload=MEGABYTE, has_other_connections=True,
           least_share=0.9),
    Server(prometheus, "prometheus", 9090, LARGE[1], has_other_connections=True, least_share=0.9),
    Server(nats, "nats", 4222, MEGABYTE, status_at_sigterm=1, least_share=0.9),
    Server(grpc, "grpc", 50051, MEGABYTE, least_share=0.9),
    Server(mariadb, "mariadb", 3306, MEGABYTE, largest_upload=MEGABYTE,
           has_other_connections=True, generator="sysbench", least_share=0.9),
    Server(rabbitmq, "rabbitmq", 5672, MEGABYTE, retires_workers=True, has_other_connections=True,
           least_share=0.9))}
