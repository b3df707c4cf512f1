"""Debian's programs do real work under smc_run, with the outcome that docs/compatibility.md gives."""

import os
import random
import re
import signal
from pathlib import Path

import pytest

from matrix.servers import Site, mariadb
from support import servers, talk
from support.paths import PYTHON, ROOT
from support.waiting import wait_until

PEERS = ROOT / "tests/peers"
DATA = random.Random(0).randbytes(20_000_000)


def check_manual(row, host, clients, *others):
    """The kernel's counter says whether the bytes left TCP; if not, the manual's reason must be in a log."""
    found = re.search(rf"(?m)^\| {re.escape(row)} \|.*\| (Accelerated|TCP: `(\w+)`) \|$",
                      (ROOT / "docs/compatibility.md").read_text())
    closes = [close for client in clients for close in client.events("close")]
    moved = sum(close[total] for close in closes for total in ("smc_tx", "smc_rx", "tcp_tx", "tcp_rx"))
    reasons = {event["why"] for process in (*clients, *others) for event in process.events("fallback")}
    seen = f"{row}: {host.wire_bytes()} bytes on the veth, {moved} in the log; reasons: {sorted(reasons)}"
    assert found, seen
    assert (host.wire_bytes() < moved / 10) == (found[1] == "Accelerated"), seen
    assert found[2] in (None, *reasons), seen


def echo_client(pair):
    # A socket stays on TCP for 100 ms after a child that held it execs; this runs for twenty times that.
    return talk.converse(pair.client, pair.server.address, "--tag", "", "--rounds", 8000).client


def children(pid):
    return set(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


class WebLoad:
    """wrk, checking every body."""

    def __init__(self, host, address, directory):
        (directory / "file").write_bytes(DATA[:200_000])
        (directory / "check.lua").write_text(f"""
            local expected, count = io.open("{directory}/file", "rb"):read("*a"), 0
            function response(status, headers, body)
                if status ~= 200 or body ~= expected then os.exit(1) end
                count = count + 1
                if count % 100 == 0 then io.stderr:write(".") end
            end""")
        self.process = host.start(["wrk", "-t1", "-c4", "-d150", "--timeout=60", "-s",
                                   directory / "check.lua",
                                   f"http://{address}/file"], smc=True)

    def wait_for_responses(self):
        self.process.wait_output("." * (len(self.process.stderr) + 10), 60)

    def stop(self):
        self.wait_for_responses()
        return self.process.stop(signal.SIGINT).wait()


@pytest.mark.real_root
def test_nginx_reloads_under_load(pair):
    master, directory = servers.nginx(pair.server, smc=True)
    load = WebLoad(pair.client, pair.server.address, directory)
    for _ in range(2):
        load.wait_for_responses()
        old = children(master.pid)
        master.send_signal(signal.SIGHUP)
        wait_until(lambda: not children(master.pid) & old, "the old workers to end")
    check_manual("nginx", pair.client, [load.stop()], master)
    assert (directory / "error.log").read_text() == ""


@pytest.mark.real_root
@pytest.mark.parametrize("row, preamble", [
    ("nginx after a binary upgrade", ""),
    ("The same with `env LD_PRELOAD;`", "env LD_PRELOAD; env SMC_RUNDIR;")], ids=["cleaned", "kept"])
def test_nginx_upgrades_its_binary_under_load(pair, row, preamble):
    server, directory = servers.nginx(pair.server, daemon=True, preamble=preamble, smc=True)
    load = WebLoad(pair.client, pair.server.address, directory)
    load.wait_for_responses()
    master = int((directory / "nginx.pid").read_text())
    workers = wait_until(lambda: len(found := children(master)) == 2 and found, "the workers")
    os.kill(master, signal.SIGUSR2)
    successor, = wait_until(lambda: children(master) - workers, "the new master")
    wait_until(lambda: len(children(successor)) == 2, "the new workers")
    os.kill(master, signal.SIGQUIT)
    wait_until(lambda: master not in pair.server.pids(), "the old master to end")
    load.wait_for_responses()
    check_manual(row, pair.client, [load.stop()], server)
    assert not re.search("alert|crit|error", (directory / "error.log").read_text())


def test_redis_snapshots_and_replicates_under_load(pair):
    debug = ("--enable-debug-command", "yes", "--repl-diskless-sync-delay", 0, "--repl-diskless-sync", "no")
    primary = servers.redis(pair.server, *debug, smc=True).process
    replica = servers.redis(pair.client, *debug, "--replicaof", pair.server.address, 6379, smc=True).process

    def ask(host, *command):
        return host.run(["redis-cli", *command]).stdout

    wait_until(lambda: "master_link_status:up" in ask(pair.client, "info", "replication"), "the replica")
    load = pair.client.start(["redis-benchmark", "-h", pair.server.address, "-t", "set,incr", "-r", 1000,
                              "-d", 2000,
                              "-c", 10, "-n", 30000], smc=True)
    load.wait_event("switch")
    assert "started" in ask(pair.server, "bgsave")
    load.wait(120)
    primary.wait_output("Background saving started")
    wait_until(lambda: primary.stdout.count("Background saving terminated with success") == 2, "the snapshot")
    wait_until(lambda: ask(pair.client, "debug", "digest") == ask(pair.server, "debug", "digest"),
               "equal data")
    assert sum(map(int,
                   ask(pair.client, "mget", *ask(pair.client, "keys", "counter*").split()).split())) == 30000
    check_manual("Redis", pair.client, [load, replica.stop()], primary)


@pytest.mark.real_root
def test_postgresql_balances_its_books(pair):
    cluster = servers.Postgres(pair.server)
    server = cluster.start(smc=True)
    where = ("--host", pair.server.address)
    load = cluster.client(pair.client, "pgbench", *where, "-c", 2, "-t", 1500, smc=True, timeout=120)
    books = cluster.client(pair.client, "psql", *where, "-Atc", """
        select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts) from pgbench_history""",
                           smc=True)
    assert books.stdout == "3000|t\n"
    check_manual("PostgreSQL", pair.client, [load, books], server)


@pytest.mark.real_root
def test_memcached_returns_what_it_stored(pair):
    server = pair.server.serve(["memcached", "-u", "nobody", "-t", 2], 11211, smc=True)
    program = """if True:
        import random, socket, sys
        stream = socket.create_connection((sys.argv[1], 11211)).makefile("rwb")
        for key in range(1000):
            value = random.Random(key).randbytes(5000)
            stream.write(b"set %d 0 0 5000\\r\\n%b\\r\\nget %d\\r\\n" % (key, value, key))
            stream.flush()
            expected = b"STORED\\r\\nVALUE %d 0 5000\\r\\n%b\\r\\nEND\\r\\n" % (key, value)
            assert stream.read(len(expected)) == expected"""
    client = pair.client.run([PYTHON, "-c", program, pair.server.address], smc=True)
    check_manual("memcached", pair.client, [client], server)


@pytest.mark.real_root
def test_haproxy_splices_in_a_jail(network):
    backend, proxy, client = network.bridged("backend", "proxy", "client")
    directory = servers.nginx(backend, smc=True).directory
    (directory / "haproxy.cfg").write_text(f"""
        global
            chroot {servers.scratch(proxy)}
            user nobody
            maxconn 200
            stats socket {directory}/stats
        listen web
            mode tcp
            bind :80
            option splice-request
            option splice-response
            timeout connect 60s
            timeout client 60s
            timeout server 60s
            server backend {backend.address}:80\n""")
    server = proxy.serve(["haproxy", "-db", "-f", directory / "haproxy.cfg"], 80, smc=True)
    load = WebLoad(client, proxy.address, directory).stop()
    info = proxy.run(["socat", "-t", 10, "-", directory / "stats"], stdin="show info\n").stdout
    assert int(re.search(r"TotalSplic\w+BytesOut: (\d+)", info)[1]) > 1e7
    check_manual("HAProxy", proxy, [load], server)


@pytest.mark.real_root
def test_scp_copies_a_file_there_and_back(pair):
    directory = servers.scratch(pair.server)
    (directory / "original").write_bytes(DATA)
    pair.server.run(["ssh-keygen", "-t", "ed25519", "-N", "", "-f", directory / "key"])
    (directory / "sshd_config").write_text(f"""
        HostKey {directory}/key
        AuthorizedKeysFile {directory}/key.pub
        StrictModes no
        PidFile none
        PermitUserRC no
        Subsystem sftp internal-sftp""")
    # Each program here has its own mount namespace, so the host's /run is left alone.
    start = 'mount -t tmpfs -o mode=755 tmpfs /run && mkdir /run/sshd && exec /usr/sbin/sshd -De -f "$0"'
    server = pair.server.serve(["sh", "-c", start, directory / "sshd_config"], 22, smc=True)
    scp = ["scp", "-B", "-F", "none", "-i", directory / "key", "-o", "StrictHostKeyChecking=no", "-o",
           "UserKnownHostsFile=/dev/null"]
    remote = f"root@{pair.server.address}:{directory}/there"
    copies = [pair.client.run([*scp, *paths], smc=True)
              for paths in ((directory / "original", remote), (remote, directory / "back"))]
    assert (directory / "back").read_bytes() == DATA
    check_manual("OpenSSH", pair.client, copies, server)


def test_curl_fetches_over_tls(pair):
    keys = servers.scratch(pair.server)
    pair.server.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=server",
                     "-addext",
                     f"subjectAltName=IP:{pair.server.address}", "-keyout", keys / "key", "-out",
                     keys / "cert"])
    site = f"listen 443 ssl; ssl_certificate {keys}/cert; ssl_certificate_key {keys}/key;"
    server, directory = servers.nginx(pair.server, site=site, smc=True)
    (directory / "file").write_bytes(DATA)
    client = pair.client.run(["curl", "-sS", "--cacert", keys / "cert",
                              *[f"https://{pair.server.address}/file"] * 5], smc=True)
    assert client.stdout_bytes == DATA * 5
    check_manual("curl", pair.client, [client], server)


@pytest.mark.parametrize("row, address", [("socat with `fork` and `EXEC`", "EXEC:cat"),
                                          ("socat with `EXEC` and `nofork`", "EXEC:cat,nofork")])
def test_socat_forks_and_execs(pair, row, address):
    server = pair.server.serve(["socat", "TCP-LISTEN:7000,fork,nodelay", address], 7000, smc=True)
    check_manual(row, pair.client, [echo_client(pair), echo_client(pair)], server)


def test_bash_talks_through_dev_tcp(pair):
    server = pair.server.serve(["socat", "TCP-LISTEN:7000,nodelay", "PIPE"], 7000, smc=True)
    client = pair.client.run(["bash", "-ec", f"""
        exec 3<>/dev/tcp/{pair.server.address}/7000 500>/dev/null
        for number in $(seq 300); do echo "line $number" >&3; read -r -u 3 line; echo "$line"; done
        echo "from a child" | cat >&3
        head -n 1 <&3"""], smc=True)
    assert client.stdout.splitlines() == [*(f"line {number}" for number in range(1, 301)), "from a child"]
    check_manual("bash", pair.client, [client], server)


@pytest.mark.parametrize("row, argv", [
    ("Node.js", ["node", PEERS / "echo.js"]),
    ("Node.js with `cluster`", ["node", PEERS / "echo.js", "cluster"]),
    ("Node.js with `NODE_CLUSTER_SCHED_POLICY=none`",
     ["env", "NODE_CLUSTER_SCHED_POLICY=none", "node", PEERS / "echo.js", "cluster"]),
    ("Java", ["java", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", PEERS / "Echo.java"]),
    ("Python with `multiprocessing`", [PYTHON, PEERS / "pool.py"])],
    ids=["node", "cluster", "workers", "java", "pool"])
def test_a_runtime_echoes(pair, row, argv):
    server = pair.server.serve(argv, 7000, smc=True)
    check_manual(row, pair.client, [echo_client(pair), echo_client(pair)], server)


def test_a_static_program_is_unharmed(pair):
    server = pair.server.serve(["busybox", "nc", "-l", "-p", 7000, "-e", "busybox", "cat"], 7000, smc=True)
    check_manual("A static program", pair.client, [echo_client(pair)], server)
    assert "static" in server.stderr


@pytest.mark.slow
@pytest.mark.real_root
def test_mariadb_with_io_uring_stays_on_tcp_and_the_tools_name_the_remedy(pair):
    """The matrix follows the remedy."""
    site = Site(pair.server, pair.server.network.directory, smc=True)
    mariadb(site, native_aio=True)
    client = pair.client.run(["mariadb", "--host", pair.server.address, "--skip-column-names"], smc=True,
                             stdin="select repeat('x', 5000);" * 500)
    assert client.stdout.split() == ["x" * 5000] * 500
    check_manual("MariaDB with its default `innodb_use_native_aio=1`", pair.client, [client], *site.processes)
    assert client.events("fallback")[-1]["peer_why"] == "ESCAPED_IO_URING"
    for words in (["--program", "mariadbd"], ["--explain", "ESCAPED_IO_URING"]):
        assert "innodb_use_native_aio=0" in pair.server.tool("smc_chk", *words).stdout
