"""The library is a guest in somebody's process: it leaks nothing, crashes nothing and takes little."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest

from support import reasons, servers, talk
from support.paths import PYTHON, ROOT, tool
from support.waiting import wait_until

ENDS = f"""
import os, resource, signal, socket, sys, threading, time

def trip(s, message=bytes(4000)):
    s.sendall(message)
    assert s.recv(len(message) + 3, socket.MSG_WAITALL) == b"tag" + message

def connect():
    s = socket.create_connection(("192.0.2.1", {talk.PORT}))
    s.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return s
"""


def python(host, program, **options):
    return host.start([PYTHON, "-IS", "-c", ENDS + program], smc=True, **options)


def on_lane(pair, client):
    """Has a client that makes round trips for each line of its input show that they bypass the veth."""
    def bypasses():
        before, rounds = pair.client.wire_bytes(), client.stdout.count("done")
        client.write("\n")
        client.wait_output("done\n" * (rounds + 1))
        return pair.client.wire_bytes() - before < 4000
    wait_until(bypasses, "round trips on a lane")


TRIPS_ON_DEMAND = """
s = connect()
while sys.stdin.readline():
    for _ in range(50):
        trip(s)
    print("done", flush=True)
"""


def areas(pid):
    """Each mapping's name and flags."""
    text = Path(f"/proc/{pid}/smaps").read_text()
    return re.findall(r"(?ms)^[0-9a-f]+-[0-9a-f]+ \S+ \S+ \S+ \S+ *(.*?)$.*?^VmFlags:(.*?)$", text)


def test_rings_are_out_of_core_dumps_at_both_ends(pair):
    server = talk.serve(pair.server)
    client = python(pair.client, TRIPS_ON_DEMAND)
    on_lane(pair, client)
    for process in (client, server):
        rings = [flags.split() for name, flags in areas(process.pid) if "usersmc-rings" in name]
        assert len(rings) >= 2 and all("dd" in flags for flags in rings)


REACH = r"""
import ctypes, re
from differential.libc import native

def on_lane(mark):
    s = connect()
    while True:
        before = native.kernel_byte_count(s)
        for _ in range(50):
            trip(s, mark * 1000)
        if native.kernel_byte_count(s) == before:
            return s

def report():
    spans = re.findall(r"(?m)^(\w+)-(\w+) r.*usersmc-rings", open("/proc/self/maps").read())
    rings = b"".join(ctypes.string_at(int(start, 16), int(end, 16) - int(start, 16)) for start, end in spans)
    print(*(mark.decode() for mark in MARKS if mark * 100 in rings), flush=True)

MARKS = [b"kept", b"shut", b"gone", b"late"]
kept, shut, gone = map(on_lane, MARKS[:3])
for s, mark in zip((kept, shut), MARKS):
    trip(s, mark * 1000)
gone.close()
told, tell = os.pipe()
if os.fork() == 0:
    os.read(told, 1)
    report()
    shut.close()
    report()
    links = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    print(sum("usersmc-rings" in link for link in links), flush=True)
    os._exit(0)
late = on_lane(b"late")
os.write(tell, b".")
os.wait()
"""


def test_a_child_reaches_only_the_rings_of_the_sockets_that_it_holds(pair):
    talk.serve(pair.server)
    client = python(pair.client, f"sys.path.append({str(ROOT / 'tests')!r})" + REACH)
    client.wait()
    assert client.stdout.splitlines() == ["kept shut", "kept", "0"]


def truncate_everything(network):
    for path in network.rundir.rglob("*"):
        if path.is_file():
            os.truncate(path, 0)


def test_truncating_the_run_directory_harms_no_thread_and_no_tool(pair, network):
    talk.serve(pair.server)
    client = python(pair.client, """
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
s = connect()
while sys.stdin.readline():
    connect().close()
    for _ in range(50):
        trip(s)
    print("done", flush=True)
""")
    for _ in range(3):
        on_lane(pair, client)
        truncate_everything(network)
        pair.client.tool("smcss")
        pair.client.tool("smcd", "stats")
    on_lane(pair, client)
    assert [row["mode"] for row in pair.client.tool("smcss", "--json").json()] == ["SMCD"]
    stats = pair.client.tool("smcd", "stats", "--json").json()
    assert stats["connections"] == 1 + client.stdout.count("done")
    truncate_everything(network)
    client.close_input()
    client.wait()


def finished_talking(pair, **options):
    client = talk.connect(pair.client, pair.server.address, **options)
    client.wait_output("sha256")
    assert client.events("switch")
    return client


def sent_as_listed(pair, *wrapper, **options):
    rows = pair.client.run([*wrapper, tool("smcss"), "--json"], **options).json()
    return [row["smc_tx"] + row["tcp_tx"] for row in rows]


def test_a_stopped_process_is_listed_exactly_from_another_pid_namespace(pair):
    talk.serve(pair.server)
    client = finished_talking(pair)
    client.send_signal(signal.SIGSTOP)
    assert sent_as_listed(pair, "unshare", "--pid", "--fork", "--mount-proc") == [client.json()["sent"]]


def test_another_ipc_namespace_sees_the_copy_and_keeps_its_totals(pair):
    talk.serve(pair.server)
    client = finished_talking(pair)
    sent = client.json()["sent"]
    wait_until(lambda: sent_as_listed(pair, "unshare", "--ipc") == [sent], "the copy to catch up")
    client.kill()
    stats = pair.client.run(["unshare", "--ipc", tool("smcd"), "stats", "--json"]).json()
    assert (stats["smc_connections"], stats["smc_tx"] + stats["tcp_tx"]) == (1, sent)


@pytest.mark.parametrize("wrapper", [[], ["unshare", "--ipc"]], ids=["shared", "apart"])
def test_brief_connections_are_not_taken_for_plain_peers(pair, wrapper):
    server = talk.serve(pair.server)
    program = ENDS + """
for _ in range(300):
    with connect() as s:
        trip(s)
"""
    client = pair.client.run([*wrapper, tool("smc_run"), PYTHON, "-IS", "-c", program])
    wait_until(lambda: len(server.events("close")) == 300, "the server to close them all")
    seen = {event.get("why") for process in (client, server) for event in process.events("close")}
    assert "SHORT_LIVED" in seen and "PEER_NO_SMC" not in seen


def segments_of(pid):
    """The permissions of the System V segments that a process has made."""
    rows = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]
    return [row[2] for row in rows if int(row[4]) == pid]


@pytest.mark.parametrize("mode, permissions", [(0o700, "600"), (0o770, "640"), (0o777, "644")])
def test_records_are_open_to_those_whom_the_run_directory_admits(pair, network, mode, permissions):
    network.rundir.chmod(mode)
    talk.serve(pair.server)
    assert segments_of(finished_talking(pair).pid) == [permissions]


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_no_segment_outlasts_its_process_and_a_sweep(pair, ending):
    talk.serve(pair.server)
    client = finished_talking(pair)
    if ending == "exit":
        client.close_input()
        client.wait()
    else:
        client.kill()
        pair.client.tool("smcss")
    assert segments_of(client.pid) == []
    stats = pair.client.tool("smcd", "stats", "--json").json()
    assert (stats["connections"], stats["smc_tx"] + stats["tcp_tx"]) == (1, client.json()["sent"])


@pytest.mark.real_root
@pytest.mark.parametrize("wrapper", [[], ["setpriv", "--bounding-set=-sys_admin"]],
                         ids=["root", "chroot_alone"])
def test_a_haproxy_worker_gets_lanes_on_both_sides_of_its_jail(network, wrapper):
    backend, proxy, client = network.bridged("backend", "proxy", "client")
    talk.serve(backend)
    directory = servers.scratch(proxy)
    (directory / "haproxy.cfg").write_text(f"""
        global
            chroot {servers.scratch(proxy)}
            user nobody
            maxconn 200
        listen relay
            mode tcp
            bind :{talk.PORT}
            timeout connect 60s
            timeout client 60s
            timeout server 60s
            server backend {backend.address}:{talk.PORT}\n""")
    argv = [*wrapper, tool("smc_run"), "haproxy", "-W", "-db", "-f", directory / "haproxy.cfg"]
    proxy.serve(argv, talk.PORT)
    for _ in range(2):
        before = backend.wire_bytes()
        conversation = talk.converse(client, proxy.address, "--rounds", 2000)
        assert conversation.accelerated
        assert backend.wire_bytes() - before < conversation.client.json()["sent"] / 5
    assert proxy.tool("smcd", "stats", "--json").json()["smc_connections"] == 4


def test_a_child_born_in_a_jail_without_the_run_directory_says_so(pair, network):
    talk.serve(pair.server)
    program = ENDS + """
socket.getaddrinfo("192.0.2.1", 0)
os.chroot(sys.argv[1])
os.chdir("/")
if os.fork():
    sys.exit(os.wait()[1])
s = connect()
while True:
    trip(s)
"""
    argv = ["setpriv", "--bounding-set=-sys_admin", tool("smc_run"), PYTHON, "-IS", "-c", program]
    client = pair.client.start([*argv, servers.scratch(pair.client)])
    assert "outside this process's root" in reasons.logged(client, "RUN_DIRECTORY_UNUSABLE")["detail"]


def log_something(host, **variables):
    with host.entered(), socket.create_server(("127.0.0.1", 0)) as listener:
        program = f"import socket; socket.create_connection({listener.getsockname()}).close()"
        return host.run([PYTHON, "-IS", "-c", program], smc=True, env=variables)


@pytest.mark.parametrize("variable", ["SMC_LOG_FILE", "SMC_CAPTURE"])
@pytest.mark.parametrize("path", ["to_file", "to_nothing", "to_directory/file", "to_directory/new"])
def test_no_output_goes_through_a_symbolic_link(host, network, variable, path):
    victim = servers.scratch(host)
    (victim / "file").touch()
    for name, target in {"to_file": "file", "to_nothing": "new", "to_directory": "."}.items():
        (network.directory / name).symlink_to(victim / target)
    process = log_something(host, **{"SMC_LOG_FILE": None, variable: str(network.directory / path)})
    assert re.search(rf"event=bad_setting.*{variable}.*{path}.*symbolic link", process.stderr)
    assert [(one.name, one.stat().st_size) for one in victim.iterdir()] == [("file", 0)]


@pytest.mark.parametrize("path, stream", [("/dev/stdout", "stdout"), ("/dev/stderr", "stderr"),
                                          ("/dev/fd/1", "stdout"), ("/proc/self/fd/1", "stdout")])
def test_the_log_goes_to_a_descriptor_by_its_name(host, path, stream):
    process = log_something(host, SMC_LOG_FILE=path)
    assert "event=close" in getattr(process, stream) and "bad_setting" not in process.stderr


@pytest.mark.real_root
def test_the_systems_own_links_to_directories_are_followed(host):
    assert Path("/var/run").is_symlink()
    # `ip netns exec` gives this a mount namespace, so the host's /run is left alone.
    script = 'mount -t tmpfs -o mode=755 none /run && "$@" && cat /run/log'
    program = "from socket import *; s = create_server(('', 0)); create_connection(s.getsockname()).close()"
    argv = ["sh", "-c", script, "sh", tool("smc_run"), PYTHON, "-IS", "-c", program]
    assert "event=close" in host.run(argv, env={"SMC_LOG_FILE": "/var/run/log"}).stdout


LIMIT = 1024
SERVER = [str(ROOT / "tests/peers/talk.py"), "serve", "0.0.0.0"]
CROWD = """
for _ in range(36):
    if os.fork() == 0:
        s = connect()
        while True:
            trip(s)
            time.sleep(0.05)
    time.sleep(0.02)
os.wait()
"""


def hidden_descriptors(server, below):
    """The server's own are the lowest."""
    return [fd for fd in map(int, os.listdir(f"/proc/{server.pid}/fd")) if 100 < fd < below]


def decided(server):
    return {event["peer"] for event in server.events() if event["event"] in ("switch", "fallback")}


def test_with_no_room_above_the_limit_a_sixteenth_is_ours_and_lanes_stay(pair):
    server = pair.server.serve(["prlimit", f"--nofile={LIMIT}", tool("smc_run"), PYTHON, "-IS", *SERVER],
                               talk.PORT)
    first = python(pair.client, TRIPS_ON_DEMAND)
    on_lane(pair, first)
    crowd = python(pair.client, CROWD)

    def everyone_is_decided():
        assert len(hidden_descriptors(server, LIMIT)) <= LIMIT // 16
        return len(decided(server)) == 37
    wait_until(everyone_is_decided, "a lane or a reason for each client", 60)
    assert {event["why"] for event in server.events("fallback")} == {"NO_DESCRIPTORS"}
    assert len(server.events("switch")) >= 8
    assert reasons.logged(crowd, "PEER_DECLINED")["peer_why"] == "NO_DESCRIPTORS"
    crowd.kill()
    on_lane(pair, first)
    wait_until(lambda: len(hidden_descriptors(server, LIMIT)) < 30, "the crowd's descriptors to be closed")
    assert talk.converse(pair.client, pair.server.address).accelerated


def test_a_limit_that_comes_to_cover_our_descriptors_sheds_them(pair):
    program = f"""
import runpy
resource.setrlimit(resource.RLIMIT_NOFILE, (200, {LIMIT}))
def raise_limit():
    sys.stdin.readline()
    resource.setrlimit(resource.RLIMIT_NOFILE, ({LIMIT}, {LIMIT}))
    print("raised", flush=True)
threading.Thread(target=raise_limit).start()
sys.argv = {SERVER}
runpy.run_path(sys.argv[0], run_name="__main__")
"""
    server = pair.server.serve([PYTHON, "-IS", "-c", ENDS + program], talk.PORT, smc=True)
    crowd = python(pair.client, CROWD)
    wait_until(lambda: len(server.events("switch")) == 36, "a lane for each client", 60)
    assert len(hidden_descriptors(server, LIMIT)) > LIMIT // 16
    server.write("\n")
    server.wait_output("raised")
    assert len(hidden_descriptors(server, LIMIT)) <= LIMIT // 16
    assert crowd.returncode is None
