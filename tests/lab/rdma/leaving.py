"""Ways to leave an RDMA lane with bytes in it. `leaving.py WAY...` prints what the reader saw, for each way.

The reader connects to a writer of its own. Both first talk until their lanes are open.
"""

import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
import time

from lanes import talk_until_on_lanes

PAYLOAD = random.Random(2).randbytes(30000)
# Less than the reader reports unasked, so that the writer has to repeat them on TCP.
HEAD = 1000
# With rings that are set to hold it, this is more than both sockets take.
LONG_PAYLOAD = PAYLOAD * 60


def write(way, port):
    connection = socket.create_connection(("127.0.0.1", port))
    while connection.recv(1) == b"?":
        connection.sendall(b"!")
    if way.startswith("tail"):
        return write_tail(way, connection)
    connection.sendall(PAYLOAD)
    if way == "writer-exits":
        os._exit(0)
    if way == "writer-killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if way in ("writer-forks", "writer-execs"):
        subprocess.run(["true"], preexec_fn=int, stdout=connection if way == "writer-execs" else None)
    if way.startswith("reader"):
        connection.recv(1)
    if way == "reader-answers":
        connection.shutdown(socket.SHUT_WR)
        sys.exit(read_rest(connection) != PAYLOAD)
    connection.close()


def write_tail(way, connection):
    """Leaves the lane with a reader that is stopped, and wakes it only afterwards."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
    waker = subprocess.Popen(["sh", "-c", f"cat; kill -CONT {os.getppid()}"], stdin=subprocess.PIPE)
    assert talk_until_on_lanes(connection, 120)
    connection.sendall(b".")
    os.kill(os.getppid(), signal.SIGSTOP)
    connection.sendall(LONG_PAYLOAD)
    if way.startswith("tail-exits"):
        os._exit(0)
    connection.shutdown(socket.SHUT_WR)
    waker.communicate()
    connection.recv(1)


def read_rest(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def fork_beside_stopped(writer, connection, child_reads):
    """The parent can drop the late marker. The child cannot, and must not be given it."""
    rest = connection.recv(len(PAYLOAD) - HEAD - 1, socket.MSG_WAITALL)
    writer.send_signal(signal.SIGSTOP)
    os.waitpid(writer.pid, os.WUNTRACED)
    child = os.fork()
    if child == 0:
        if child_reads:
            os.kill(writer.pid, signal.SIGCONT)
            time.sleep(1)
            with contextlib.suppress(ConnectionResetError):
                os._exit(len(connection.recv(1)) + 1)
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    os.kill(writer.pid, signal.SIGCONT)
    if child_reads:
        raise ConnectionResetError() if status == 0 else AssertionError("the child read something")
    connection.sendall(b".")
    return rest + read_rest(connection)


def fork_before_the_end(connection, writer):
    """A child cannot see the ring, and must not take what the socket holds for the rest."""
    writer.wait()
    head = connection.recv(HEAD, socket.MSG_WAITALL)
    if os.fork() == 0:
        with contextlib.suppress(ConnectionResetError):
            os._exit(len(connection.recv(1)) + 1)
        os._exit(0)
    return PAYLOAD if os.wait()[1] == 0 and head + read_rest(connection) == LONG_PAYLOAD else b""


def read(way, connection, writer):
    if way.startswith("tail"):
        while connection.recv(1) == b"?":
            connection.sendall(b"!")
        if way == "tail-exits-reader-forks":
            return fork_before_the_end(connection, writer)
        return PAYLOAD if read_rest(connection) == LONG_PAYLOAD else b""
    head = connection.recv(HEAD, socket.MSG_WAITALL)
    if way == "reader-answers":
        # It closes with its answer in flight, while the writer is leaving its own lane.
        request = head + connection.recv(len(PAYLOAD) - HEAD, socket.MSG_WAITALL)
        connection.sendall(b"." + request)
        connection.shutdown(socket.SHUT_RDWR)
        return request
    if way == "reader-execs":
        plain = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        cat = subprocess.Popen(["cat"], stdin=connection, stdout=subprocess.PIPE, env=plain)
        connection.sendall(b".")
        return head + cat.communicate()[0]
    if way.endswith("beside-stopped-writer"):
        return head + fork_beside_stopped(writer, connection, child_reads=way.startswith("reader-child"))
    if way == "reader-forks":
        if child := os.fork():
            return PAYLOAD if os.waitpid(child, 0)[1] == 0 else b""
        connection.sendall(b".")
        os._exit(head + read_rest(connection) != PAYLOAD)
    return head + read_rest(connection)


def try_way(way, listener):
    writer = subprocess.Popen([sys.executable, "-S", __file__, "write", way, str(listener.getsockname()[1])])
    with listener.accept()[0] as connection:
        assert talk_until_on_lanes(connection, 120)
        connection.sendall(b".")
        try:
            verdict = "whole" if read(way, connection, writer) == PAYLOAD else "wrong"
        except ConnectionResetError:
            verdict = "reset"
    print(way, verdict, writer.wait(), flush=True)


if sys.argv[1] == "write":
    write(sys.argv[2], int(sys.argv[3]))
else:
    with socket.create_server(("127.0.0.1", 0)) as server:
        if sys.argv[1].startswith("tail"):
            server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        for each in sys.argv[1:]:
            try_way(each, server)
