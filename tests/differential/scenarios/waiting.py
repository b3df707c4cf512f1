"""No call waits or spins where TCP's would not. Counts decide, and not times."""

import contextlib
import os
import resource
import select
import signal
import socket
import threading
import time

from differential import actions
from differential.actions import await_bytes, events, pattern, receive
from differential.libc import native
from differential.stage import scenario


def sleeps(who=resource.RUSAGE_THREAD):
    return resource.getrusage(who).ru_nvcsw


@scenario(how=["SHUT_RD", "SHUT_RDWR"])
def shutdown_asks_a_stopped_writer_nothing(t, how):
    s, peer = t.connection_in_use()
    t.stop_puppet()
    before = sleeps()
    t(s.shutdown, getattr(socket, how))
    t.note(sleeps() - before < 4, events(s))
    t(s.recv, 3)
    t(receive, s)
    os.kill(t.puppet.pid, signal.SIGCONT)
    t(peer.do, receive, 6)
    t(receive, s)


def read_slowly(connection):
    while connection.recv(1 << 16):
        time.sleep(0.001)


@scenario()
def a_stream_to_a_slow_reader_reaches_its_lane_and_no_send_sleeps(t):
    with t.listener() as listener:
        peer = t.puppet.call(actions.connect, listener.getsockname())
        s = actions.accept(listener)
    s.setblocking(False)
    peer.later(read_slowly)
    sent = slept = 0
    # On a lane the reader is soon a ring behind, and the kernel has seen next to none of that.
    while sent < (4 << 20) + 2 * native.kernel_byte_count(s) * t.has_lanes:
        select.select([], [s], [])
        before = sleeps()
        with contextlib.suppress(BlockingIOError):
            sent += s.send(bytes(1 << 14))
        slept += sleeps() - before > 2
    t.note(slept)


@scenario()
def writers_that_wait_their_turn_sleep_soundly(t):
    s, peer = t.connection()
    peer.begin(read_slowly)
    before = sleeps(resource.RUSAGE_SELF)
    writers = [threading.Thread(target=s.sendall, args=[bytes(1_600_000)]) for _ in range(8)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    t.note(sleeps(resource.RUSAGE_SELF) - before < 3000)


@scenario(call=["low_water", "peek"])
def a_read_that_needs_more_than_a_ring_leaves_the_lane_once(t, call):
    s, peer = t.connection()
    s.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    if call == "low_water":
        s.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 150_000)
    for _ in range(4):
        peer.begin("sendall", pattern(150_000))
        if call == "peek":
            t(s.recv, 150_000, socket.MSG_PEEK | socket.MSG_WAITALL)
        await_bytes(s, 150_000)
        t(s.recv, 150_000, socket.MSG_WAITALL)
        peer.result()
    # No ring is on offer, so even a small message goes on TCP.
    before = native.kernel_byte_count(s)
    peer.sendall(b"small")
    await_bytes(s, 5)
    t.note(native.kernel_byte_count(s) - before)
