"""Connections that never pause or begin late, and programs that end without exit."""

import pytest

from support.paths import PYTHON

SINK = """
import hashlib, socket
link = socket.create_server(("", 7000)).accept()[0]
digest = hashlib.md5()
while data := link.recv(1 << 20):
    digest.update(data)
link.sendall(digest.digest())
"""
SOURCE = """
import hashlib, os, socket, sys, tempfile, time
data = os.urandom(1 << 20) * int(sys.argv[3])
file = tempfile.TemporaryFile()
file.write(data)
file.flush()
link = socket.create_connection((sys.argv[1], 7000))
time.sleep(float(sys.argv[4]))
sent = link.send(data) if sys.argv[2] == "send" else os.sendfile(link.fileno(), file.fileno(), 0, len(data))
link.shutdown(socket.SHUT_WR)
assert sent == len(data) and link.recv(16) == hashlib.md5(data).digest()
"""
FLOOD = """
import hashlib, os, select, socket, sys
data = memoryview(os.urandom(1 << 22))
link = socket.create_connection((sys.argv[1], 7000))
link.setblocking(False)
sent = 0
while sent < len(data):
    select.select([], [link], [])
    sent += link.send(data[sent:sent + 64])
link.setblocking(True)
link.shutdown(socket.SHUT_WR)
assert link.recv(16) == hashlib.md5(data).digest()
"""
HEARER = """
import socket
link = socket.create_server(("", 7000)).accept()[0]
assert link.recv(10, socket.MSG_WAITALL) == b"last words"
link.send(b"!")
assert link.recv(1) == b""
"""
LEAVER = """
import ctypes, os, socket, sys
link = socket.create_connection((sys.argv[1], 7000))
link.sendall(b"last words")
assert link.recv(1) == b"!"
assert len(os.listdir("/proc/self/task")) == 2
ctypes.CDLL(None).pthread_exit(None)
"""


def transfer(pair, call, mebibytes, delay=0, env=None):
    server = pair.server.serve([PYTHON, "-c", SINK], 7000, smc=True, env=env)
    pair.client.run([PYTHON, "-c", SOURCE, pair.server.address, call, mebibytes, delay], smc=True, env=env)
    server.wait()


@pytest.mark.alone
@pytest.mark.parametrize("call", ["send", "sendfile"])
def test_one_long_blocking_call_switches_on_its_way(pair, call):
    transfer(pair, call, 256)
    assert pair.client.wire_bytes() < 128 << 20


@pytest.mark.alone
def test_a_sender_that_outruns_its_reader_from_the_start_switches(pair):
    """Linux delays its acknowledgement for as long as the reader is behind."""
    server = pair.server.serve([PYTHON, "-c", SINK.replace("1 << 20", "8")], 7000, smc=True)
    [closed] = pair.client.run([PYTHON, "-c", FLOOD, pair.server.address], smc=True).events("close")
    server.wait()
    assert closed["smc_tx"] > closed["tcp_tx"]
    assert pair.client.wire_bytes() < 4 << 20


def test_a_strict_connection_that_idles_before_its_first_send_is_not_reset(pair):
    transfer(pair, "send", 1, delay=2, env={"SMC_STRICT": "1"})


def test_a_process_ends_when_its_own_last_thread_does(pair):
    server = pair.server.serve([PYTHON, "-c", HEARER], 7000, smc=True)
    client = pair.client.run([PYTHON, "-c", LEAVER, pair.server.address], smc=True, env={"SMC_STRICT": "1"})
    assert client.events("close")[0]["mode"] == "SMCD"
    server.wait()


def test_an_early_switch_never_holds_a_non_blocking_send(host):
    program = """if True:
        import resource, socket
        listener = socket.create_server(("127.0.0.1", 0))
        link = socket.create_connection(listener.getsockname())
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        link.send(b"hello", socket.MSG_DONTWAIT)
        print(resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before)"""
    # Nobody accepts, so a send that waited for a lane would sleep every time. A contended lock seldom does.
    runs = (host.run([PYTHON, "-c", program], smc=True, env={"SMC_SWITCH": "early"}) for _ in range(5))
    assert any(run.stdout == "0\n" for run in runs)
