"""Connections between two guests that are negotiated again: after a fork, and after their last link."""

import signal
import time

from lab.interop.scenes import closes, dissect, finish, program, start_echo, wait_for_traffic
from matrix import servers
from support.reasons import logged
from support.waiting import wait_until

FORKING_ECHO = ["socat", "TCP-LISTEN:7000,fork", "PIPE"]


def share_on_rdma(capture, port):
    """Of the payload that the cable has carried."""
    on_tcp = sum(int(size) for size, in dissect(capture, f"tcp.port == {port}", "tcp.len"))
    # Less than the headers, and no acknowledgement is longer.
    rows = dissect(capture, "udp.dstport == 4791", "udp.length")
    on_rdma = sum(max(int(size) - 84, 0) for size, in rows)
    return on_rdma / (on_rdma + on_tcp)


def test_postgresql_and_nginx_move_their_bytes_on_rdma(hosts):
    client, server = hosts
    programs = servers.postgres_programs()
    server.sh("""install -d -o postgres /run/data; mkdir /run/www; head -c 20000 /dev/urandom >/run/www/object
        cat >/run/nginx.conf <<END
            worker_processes 2; pid /run/nginx.pid; events {}
            http { access_log off; keepalive_requests 100000; server { listen 80; root /run/www; } }\nEND""")
    server.run([programs / "initdb", "--no-sync", "--auth=trust", "--locale=C", "/run/data"], user="postgres",
               timeout=400)
    server.sh("echo 'host all all all trust' >/run/data/pg_hba.conf")
    database = server.serve([programs / "postgres", "-D", "/run/data", "-h", server.address, "-k", ""], 5432,
                            smc=True, user="postgres")
    database.wait_output("ready to accept connections", 120)
    server.serve(["nginx", "-e", "stderr", "-c", "/run/nginx.conf", "-g", "daemon off;"], 80, smc=True)
    (client.directory / "query").write_text("select repeat('x', 4000)")
    loads = {5432: [programs / "pgbench", "-h", server.address, "-U", "postgres", "-n", "-f", "query",
                    "-c", 4, "-T", 600, "postgres"],
             80: ["wrk", "-t", 1, "-c", 4, "-d", 600, "--timeout", 30, f"http://{server.address}/object"]}
    for port, load in loads.items():
        calling = client.start(load, smc=True)
        wait_until(lambda: len(calling.events("switch")) >= 4, "each connection to switch", 120)
        with hosts.capture() as capture:
            goal = server.packets() + 5000
            wait_until(lambda: server.packets() > goal, "traffic on the device", 120)
        assert share_on_rdma(capture, port) > 0.9
        assert "error" not in calling.stop(signal.SIGINT).stdout + calling.stderr


def test_the_same_connections_return_once_their_last_link_does(hosts, record_property):
    client, _ = hosts
    hosts.connect(1)
    for guest in hosts:
        guest.tool("smc_pnet", "--import", "-", stdin="NET1 eth0 rxe1\nNET2 - rxe0\n")
    calling, serving = start_echo(*hosts, 7000, "--connections", 4)
    wait_for_traffic(client, "rxe1")
    hosts.cut(1)
    wait_until(lambda: len(calling.events("fallback")) == 4, "the connections to leave the link group", 60)
    time.sleep(5)

    def lane_bytes():
        return [row["smc_rx"] * (row["mode"] == "SMCR") for row in client.tool("smcss", "--json").json()]

    assert lane_bytes() == [0] * 4
    earlier = [row["smc_rx"] for row in client.tool("smcss", "--json").json()]
    hosts.mend(1)
    mended = time.monotonic()
    wait_until(lambda: all(now > then for now, then in zip(lane_bytes(), earlier)), "lanes for all four", 60)
    record_property("report", f"back on SMC-R {time.monotonic() - mended:.1f} s after the link")
    wait_for_traffic(client, "rxe1")
    assert [closes(end) for end in finish(calling, serving)] == [["SMCR"] * 4] * 2


def test_a_slow_clients_card_does_not_cost_it_a_forked_servers_answer(strangers):
    client, server = strangers
    server.serve(program("odd_ends", "answer_in_child", server.address, 7000), 7000, smc=True)
    calling = client.run(program("odd_ends", "listen_late", server.address, 7000), smc=True)
    assert calling.stdout.split() == ["200000"] * 2


def test_a_call_that_is_filtered_leaves_the_connection_on_tcp_with_its_reason(hosts):
    client, server = hosts
    server.afterwards("nft delete table inet only")
    server.run(["nft", "-f", "-"], stdin="""table inet only { chain out { type filter hook output priority 0;
        tcp sport != 7000 meta l4proto tcp reject with tcp reset; }; }""")
    serving = server.serve(FORKING_ECHO, 7000, smc=True)
    calling = client.start(program("odd_ends", "chat", server.address, 7000), smc=True)
    logged(serving, "PEER_UNREACHABLE")
    calling.close_input()
    assert closes(calling.wait()) == ["PEER_DECLINED"]


def test_a_port_takes_no_call_without_the_secret_and_a_stranger_at_one_is_sent_nothing(hosts):
    client, server = hosts
    for guest in hosts:
        guest.afterwards("nft delete table ip strange")
        # The hooks are made before any traffic: see docs/lab.md.
        guest.run(["nft", "-f", "-"], stdin="""table ip strange {
            chain in { type nat hook prerouting priority 0; tcp dport 9 redirect to 7001; }; }""")
    with hosts.capture() as capture:
        server.serve(FORKING_ECHO, 7000, smc=True)
        first = client.start(program("odd_ends", "chat", server.address, 7000), smc=True)
        first.wait_event("switch", 60)
    # A call's type, after the eye catcher. The last one is that which went through.
    port, call = dissect(capture, f"tcp.payload[4] == f6 && ip.dst == {client.address}", "tcp.dstport",
                         "tcp.payload")[-1]
    replayed = server.run(program("odd_ends", "replay", client.address, port), stdin=call)
    assert replayed.stdout == "f5 then b''\n"

    stranger = client.serve(program("odd_ends", "overhear", client.address, 7001), 7001)
    for guest in hosts:
        guest.run(["nft", "add rule ip strange in tcp dport != 7000 redirect to 7001"])
    client.start(program("odd_ends", "chat", server.address, 7000), smc=True)
    assert stranger.wait(60).stdout == "b''\n"
