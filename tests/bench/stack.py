"""A web application's whole stack on two cores: wrk, nginx, gunicorn, PgBouncer, PostgreSQL and Redis."""

import signal
from typing import Any

from bench import programs
from bench.rig import CLIENT_CPU, SERVER_CPU, Figures, Rig, figure
from support import servers, usage
from support.process import ProcessError

APPLICATION = """
import psycopg2, redis
database = psycopg2.connect(host="127.0.0.1", port=6432)
database.autocommit = True
cache = redis.Redis("127.0.0.1")

def answer(request, respond):
    with database.cursor() as cursor:
        cursor.execute("select abalance from pgbench_accounts where aid = %s",
                       [cache.incr("hits") % 100000 + 1])
        body = repr(cursor.fetchone()).encode()
    respond("200 OK", [("Content-Length", str(len(body)))])
    return [body]
"""
POOLER = """
[databases]
postgres = host=127.0.0.1 user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
unix_socket_dir =
auth_type = any
pool_mode = transaction
"""
PROXY = """
daemon off; worker_processes 1; pid {0}/nginx.pid; events {{ }}
http {{
    client_body_temp_path {0}; proxy_temp_path {0}; fastcgi_temp_path {0};
    uwsgi_temp_path {0}; scgi_temp_path {0};
    access_log off; keepalive_requests 1000000000;
    upstream application {{ server 127.0.0.1:8000; keepalive 32; keepalive_requests 1000000000; }}
    server {{
        listen 8080;
        location / {{ proxy_pass http://application; proxy_http_version 1.1;
                      proxy_set_header Connection ""; }}
    }}
}}
"""


def web_stack(rig: Rig) -> Figures:
    host = rig.pair.server
    cluster = programs.cluster(host)
    placed: dict[str, Any] = {"smc": rig.way == "smc", "cpus": f"{SERVER_CPU},{CLIENT_CPU}"}
    options = {**placed, "user": cluster.USER, "env": cluster.env}
    home = servers.scratch(host, cluster.USER)
    files = {"application.py": APPLICATION, "pooler.ini": POOLER, "nginx.conf": PROXY.format(home)}
    for name, text in files.items():
        (home / name).write_text(text)
    database = cluster.start(**placed)
    host.serve(["redis-server", "--save", "", "--dir", home], 6379, **options)
    host.serve(["pgbouncer", home / "pooler.ini"], 6432, **options)
    host.serve(["gunicorn", "--chdir", home, "--workers", 2, "--threads", 2, "application:answer"], 8000,
               **options)
    host.serve(["nginx", "-e", home / "error.log", "-c", home / "nginx.conf"], 8080, **options)

    def load(seconds: int) -> tuple[float, float]:
        client = rig.run(["wrk", "-t", 1, "-c", 16, "-d", seconds, f"http://{rig.address}:8080/"], **options)
        if "Socket errors" in client.stdout or "Non-2xx" in client.stdout:
            raise ProcessError(client.describe())
        return figure(client, r"Requests/sec:\s*([\d.]+)"), figure(client, r"(\d+) requests in")

    load(1)
    before = sum(map(usage.cpu_seconds, host.pids()))
    rate, requests = load(2 * rig.whole_seconds)
    used = sum(map(usage.cpu_seconds, host.pids())) - before
    database.stop(signal.SIGINT)
    return {"rate": rate, "cpu": used / requests * 1e6}
