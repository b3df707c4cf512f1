"""sendfile and splice consume only what they deliver, and nothing overtakes a lane's bytes."""

import array
import contextlib
import os
import signal
import socket
import tempfile
import termios
import threading

from differential.actions import PATIENCE, await_bytes, pattern, queued, receive
from differential.libc import native
from differential.scenarios.closing import end_peer
from differential.stage import scenario
from support.waiting import wait_until


def file_of(data, flags=0):
    # O_DIRECT needs a file system on a disk.
    with tempfile.NamedTemporaryFile(dir="/var/tmp", buffering=0) as file:
        file.write(data)
        return os.open(file.name, os.O_RDONLY | flags)


@contextlib.contextmanager
def still_on_lane(t, s):
    before = native.kernel_byte_count(s)
    yield
    assert not t.has_lanes or native.kernel_byte_count(s) == before, "the bytes went on TCP"


def pipe_of(kind):
    if kind == "fifo":
        with tempfile.TemporaryDirectory() as folder:
            os.mkfifo(f"{folder}/fifo")
            both = os.open(f"{folder}/fifo", os.O_RDWR)
            return both, both
    return os.pipe2(os.O_DIRECT if kind == "packets" else os.O_NONBLOCK if kind == "non-blocking" else 0)


@scenario(kind=["plain", "non-blocking", "packets", "fifo"])
def splice_sends_the_pipes_bytes_and_no_others(t, kind):
    other, _ = t.connection()
    s, peer = t.connection()
    os.sendfile(other.fileno(), file_of(b"secret" * 5000), 0, 30000)
    out, into = pipe_of(kind)
    os.write(into, b"hello ")
    os.write(into, b"world")
    with still_on_lane(t, s):
        t(os.splice, out, s.fileno(), 3)
        t(os.splice, out, s.fileno(), 30000)
        t(peer.do, receive, 11)
    t.note(queued(out))
    t.finish(s, peer)


@scenario(kind=["plain", "non-blocking", "fifo"])
def splice_into_a_pipe_that_others_fill_loses_nothing(t, kind):
    s, peer = t.connection()
    out, into = pipe_of(kind)
    data = pattern(1 << 20).replace(b"\0", b"\1")
    drained, done = bytearray(), threading.Event()

    def crowd():
        while not done.is_set():
            with contextlib.suppress(BlockingIOError):
                os.write(into, bytes(4096))

    def drain():
        while len(drained) < len(data) or crowder.is_alive():
            with contextlib.suppress(BlockingIOError):
                drained.extend(os.read(out, 4096).replace(b"\0", b""))

    crowder, drainer = threading.Thread(target=crowd), threading.Thread(target=drain, daemon=True)
    crowder.start()
    drainer.start()
    peer.begin("sendall", data)
    left = len(data)
    while left:
        with contextlib.suppress(BlockingIOError):
            left -= os.splice(s.fileno(), into, left)
    done.set()
    wait_until(lambda: len(drained) >= len(data), "every byte to leave the pipe", PATIENCE)
    t.note(drained == data)


@scenario(size=[4096, 61440, 1 << 20], blocks=[True, False])
def sendfile_takes_a_file_that_is_open_for_direct_io(t, size, blocks):
    s, peer = t.connection()
    file = file_of(pattern(size), os.O_DIRECT)
    if blocks and size > 1 << 16:
        peer.begin(receive, size)
        t(os.sendfile, s.fileno(), file, 0, size)
        return t(peer.result)
    s.setblocking(blocks)
    with still_on_lane(t, s):
        sent = os.sendfile(s.fileno(), file, 0, min(size, 1 << 15))
        t.note(peer.do(receive, sent) == pattern(size)[:sent])


@scenario(source=["/dev/zero", "/dev/null", "pipe", "socket"])
def sendfile_from_other_kinds_of_file_keeps_the_order(t, source):
    s, peer = t.connection_in_use()
    if source == "pipe":
        file, into = os.pipe()
        os.write(into, b"from a pipe")
    else:
        file = socket.socketpair()[0].detach() if source == "socket" else os.open(source, os.O_RDONLY)
    t(os.sendfile, s.fileno(), file, None, 10)
    t.finish(s, peer)


@scenario(how=["close", "dup2", "close_a_duplicate"])
def a_close_is_not_overtaken_by_another_threads_write(t, how):
    nowhere = os.open("/dev/null", os.O_RDONLY)
    for _ in range(8):
        s, peer = t.connection()
        fd = os.dup(s.fileno()) if how == "close_a_duplicate" else s.detach()
        # The reader joins in late, so that the lane has unread bytes.
        peer.later(receive)
        native.write_until_closed(fd, nowhere if how == "dup2" else -1)
        s.close()
        numbers = array.array("I", peer.result())
        t.note(len(numbers) >= 300 and numbers == array.array("I", range(len(numbers))))


@scenario(state=["reading", "stopped"])
def an_empty_send_queue_makes_a_reset_harmless(t, state):
    s, peer = t.connection_in_use()
    if state == "stopped":
        os.kill(t.puppet.pid, signal.SIGSTOP)
    s.sendall(pattern(40000))
    wait_until(lambda: queued(s, termios.TIOCOUTQ) == 0, "SIOCOUTQ to reach 0", PATIENCE)
    t.note(native.kernel_byte_count(s) > 40000)
    s.close()
    os.kill(t.puppet.pid, signal.SIGCONT)
    t(peer.do, receive, 40006)


@scenario(then=["failed_exec", "fork", "exec"])
def a_killed_writers_bytes_reach_the_reader(t, then):
    s, peer = t.connection()
    peer.sendall(pattern(50000))
    await_bytes(s, 50000)
    end_peer(t, peer, "kill")

    if then == "fork":
        t.reap(t.child(lambda: t(receive, s, 20000)))
    else:
        s.set_inheritable(then == "exec")
        t(os.execv, "/nonexistent", ["nothing"])
    t.note(queued(s))
    t(receive, s)


@scenario(call=["sendfile", "syscall"])
def these_calls_are_no_cancellation_points(t, call):
    s, peer = t.connection()
    t(native.outlives_cancellation, s, file_of(b"x") if call == "sendfile" else -1)
    t.finish(s, peer)
