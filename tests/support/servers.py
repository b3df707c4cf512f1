"""Debian's servers, configured to run from a scratch directory. `options` are those of Host.start."""

import os
import pwd
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, Optional

from support.network import Host
from support.privileges import is_real_root
from support.process import Process

PAGE = b"x" * 611 + b"\n"


class Server(NamedTuple):
    process: Process
    directory: Path


def scratch(host: Host, owner: Optional[str] = None) -> Path:
    directory = Path(tempfile.mkdtemp(dir=host.directory))
    directory.chmod(0o755)
    if owner:
        shutil.chown(directory, owner)
    return directory


def redis(host: Host, *settings: object, port: int = 6379, **options: Any) -> Server:
    """Also listens on `unix` in its directory."""
    directory = scratch(host)
    argv = ["redis-server", "--port", port, "--save", "", "--protected-mode", "no", "--dir", directory,
            "--unixsocket", directory / "unix", *settings]
    process = host.serve(argv, port, **options)
    process.wait_output("ready to accept connections")
    return Server(process, directory)


def nginx(host: Host, workers: int = 2, port: int = 80, site: str = "", daemon: bool = False,
          preamble: str = "", **options: Any) -> Server:
    """Serves its directory, in which index.html is PAGE. The workers run as www-data, given real root."""
    directory = scratch(host)
    (directory / "index.html").write_bytes(PAGE)
    temporary = "".join(f"{kind}_temp_path {directory}/{kind};"
                        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    # Root of a user namespace has no other user to become, so there nginx runs as one process.
    identity = "user www-data;" if is_real_root() else "user root root; master_process off;"
    (directory / "nginx.conf").write_text(f"""
        {identity}{preamble}
        worker_processes {workers};
        daemon {"on" if daemon else "off"};
        pid {directory}/nginx.pid;
        error_log {directory}/error.log;
        events {{ worker_connections 1024; }}
        http {{
            {temporary}
            access_log off;
            sendfile on;
            keepalive_requests 1000000000;
            server {{ listen {port}; root {directory}; {site} }}
        }}""")
    argv = ["/usr/sbin/nginx", "-e", directory / "error.log", "-c", directory / "nginx.conf"]
    return Server(host.serve(argv, port, **options), directory)


class Postgres:
    """A cluster with pgbench's tables. It refuses to run as root, so this needs real root to be another user.

    Clients run as USER too, since the run directory is private to a user.
    """

    USER = "postgres"

    def __init__(self, host: Host):
        self.host = host
        self.bin = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.directory = scratch(host, self.USER)
        self.env = {"SMC_RUNDIR": str(host.network.rundir / self.USER), "PGUSER": self.USER}
        host.network.rundir.chmod(0o755)
        os.mkdir(self.env["SMC_RUNDIR"], 0o700)
        os.chown(self.env["SMC_RUNDIR"], pwd.getpwnam(self.USER).pw_uid, -1)
        data = self.directory / "data"
        host.run([self.bin / "initdb", "--no-sync", "--auth=trust", data], user=self.USER, timeout=120)
        (data / "pg_hba.conf").write_text("local all all trust\nhost all all all trust\n")
        server = self.start()
        self.client(host, "pgbench", "--initialize", "--host", self.directory)
        server.stop()

    def start(self, **options: Any) -> Process:
        argv = [self.bin / "postgres", "-D", self.directory / "data", "-h", "*", "-k", self.directory, "-F"]
        process = self.host.start(argv, user=self.USER, env=self.env, **options)
        process.wait_output("ready to accept connections", 60)
        return process

    def client(self, host: Host, program: str, *arguments: object, **options: Any) -> Process:
        return host.run([self.bin / program, *arguments], user=self.USER, env=self.env, **options)
