"""What would cut the TCP connection cuts its lanes, and what goes round them is caught."""

import os
import time

import pytest

from support.paths import PYTHON, helper
from support.waiting import wait_until

PORT = 7000
ECHO = f"""
import socket
link = socket.create_server(("", {PORT})).accept()[0]
while data := link.recv(100):
    link.sendall(data)
"""
# Prints each round trip, and at the end of its input whether the stream ended cleanly.
TALKER = f"""
import itertools, select, socket, sys
link = socket.create_connection((sys.argv[1], {PORT}))
link.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(sys.argv[2]))
for number in itertools.count():
    link.sendall(b"%9d" % number)
    assert link.recv(9, socket.MSG_WAITALL) == b"%9d" % number
    print(number, flush=True)
    if select.select([sys.stdin], [], [], 0.005)[0]:
        break
link.shutdown(socket.SHUT_WR)
assert link.recv(1) == b""
"""


def packets(host):
    return int(next(line for line in host.proc_net("dev") if "eth0" in line).split(":")[1].split()[9])


def talk(pair, user_timeout=0):
    pair.server.serve([PYTHON, "-c", ECHO], PORT, smc=True)
    client = pair.client.start([PYTHON, "-c", TALKER, pair.server.address, user_timeout], smc=True)
    await_lanes(pair, client)
    return client


def await_lanes(pair, client):
    def on_lanes():
        before, trips = packets(pair.client), client.stdout.count("\n")
        wait_until(lambda: client.stdout.count("\n") > trips + 20, "round trips", 60)
        return packets(pair.client) - before < 5
    wait_until(on_lanes, "lanes")


def await_standstill(client):
    def stands_still():
        before = client.stdout
        time.sleep(1)
        return client.stdout == before
    wait_until(stands_still, "the stream to stop", 10)


def firewall(host, *rules):
    chain = "add table inet f; add chain inet f c { type filter hook input priority 0; }; "
    host.run(["nft", chain + "; ".join(f"add rule inet f c {rule}" for rule in rules)])


def test_a_stateful_firewall_remembers_a_busy_connection(pair):
    firewall(pair.server, "ct state invalid drop", "tcp flags & (syn|ack) != syn ct state new drop")
    pair.server.run(["sysctl", "net.netfilter.nf_conntrack_tcp_timeout_established=5"])
    client = talk(pair)
    before = packets(pair.client)
    time.sleep(12)
    assert packets(pair.client) - before < 200
    client.close_input()
    client.wait(20)


@pytest.mark.parametrize("cut", ["rule at the server", "rule at the client", "link"])
def test_a_cut_path_stops_the_lanes_until_it_is_mended(pair, cut):
    client = talk(pair)
    where = pair.client if cut.endswith("client") else pair.server
    if cut == "link":
        where.ip("link set eth0 down")
    else:
        firewall(where, "meta l4proto tcp drop")
    await_standstill(client)
    if cut == "link":
        where.ip("link set eth0 up")
    else:
        where.run(["nft", "flush ruleset"])
    await_lanes(pair, client)
    client.close_input()
    client.wait()


def test_a_user_timeout_ends_a_connection_only_when_its_path_is_cut(pair):
    client = talk(pair, user_timeout=500)
    time.sleep(5)
    await_lanes(pair, client)
    firewall(pair.server, "meta l4proto tcp drop")
    assert "TimeoutError" in client.wait(20, check=False).stderr


MIXER = f"""
import ctypes, os, signal, socket, sys, time
raw = ctypes.CDLL(sys.argv[1]).raw_syscall
link = socket.create_connection((sys.argv[2], {PORT}))
count = ctypes.CDLL(sys.argv[1]).kernel_byte_count
while True:
    before = count(link.fileno())
    link.sendall(b"?")
    link.recv(1)
    if count(link.fileno()) == before:
        break
link.sendall(b"A")
raw(ctypes.c_long(int(sys.argv[3])), ctypes.c_long(link.fileno()), b"B", ctypes.c_long(1))
link.sendall(b"C")
if sys.argv[4] == "stops":
    os.kill(os.getpid(), signal.SIGSTOP)
while sys.argv[4] == "goes on":
    link.sendall(b".")
    time.sleep(0.01)
"""
LISTENER = f"""
import socket
link = socket.create_server(("", {PORT})).accept()[0]
while (data := link.recv(1)) == b"?":
    link.sendall(data)
while data:
    print(data.decode(), end="", flush=True)
    data = link.recv(1)
"""


@pytest.mark.parametrize("writer", ["goes on", "exits", "stops"])
def test_an_unseen_write_resets_the_connection(pair, writer):
    server = pair.server.serve([PYTHON, "-c", LISTENER], PORT, smc=True)
    write = 1 if os.uname().machine == "x86_64" else 64
    native = helper("differential/libnative.so")
    client = pair.client.start([PYTHON, "-c", MIXER, native, pair.server.address, write, writer], smc=True)
    client.wait_event("switch")
    server.wait(5, check=False)
    assert "ConnectionResetError" in server.stderr and "B" not in server.stdout
    assert "cannot see" in wait_until(lambda: server.events("reset") + client.events("reset"))[0]["detail"]
