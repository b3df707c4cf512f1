"""The flags of send and recv."""

import select
import signal
import socket
import time
from socket import MSG_DONTWAIT, MSG_MORE, MSG_OOB, MSG_PEEK, MSG_TRUNC, MSG_WAITALL

from differential.actions import QUIET, abort, await_bytes, await_event, events, pattern, queued, receive
from differential.libc import buffer, c
from differential.stage import scenario


def dribble(connection, *parts):
    for part in parts:
        time.sleep(QUIET)
        connection.sendall(part)


@scenario()
def peek(t):
    s, peer = t.connection()
    t(s.recv, 10, MSG_PEEK | MSG_DONTWAIT)
    peer.later("sendall", b"0123456789")
    t(s.recv, 4, MSG_PEEK)
    peer.result()
    t.note(s.recv(100, MSG_PEEK), queued(s), s.recv(3), s.recv(100, MSG_PEEK), s.recv(100))


@scenario(flags=["waitall", "waitall+peek"], size=[9, 60000])
def wait_for_all(t, flags, size):
    s, peer = t.connection()
    data = pattern(size)
    peer.begin(dribble, data[:2], data[2:5], data[5:] + b"more")
    t(s.recv, size, MSG_WAITALL | (MSG_PEEK if "peek" in flags else 0))
    peer.result()
    t.finish(s, peer)


@scenario()
def wait_for_more_than_a_ring_holds(t):
    s, peer = t.connection()
    peer.begin("sendall", pattern(3_000_000))
    t(s.recv, 3_000_000, MSG_WAITALL)


@scenario(end=["close", "abort", "dontwait"])
def wait_for_all_is_cut_short(t, end):
    s, peer = t.connection()
    peer.sendall(b"part")
    await_bytes(s, 4)
    if end != "dontwait":
        peer.later(abort if end == "abort" else "close")
    for _ in range(3):
        t(s.recv, 100, MSG_WAITALL | (MSG_DONTWAIT if end == "dontwait" else 0))


@scenario()
def truncation_discards(t):
    s, peer = t.connection()
    peer.sendall(b"0123456789")
    await_bytes(s, 10)
    into = buffer(b"untouched")
    t.note(c.recv(s, into, 2, MSG_TRUNC), c.recv(s, None, 3, MSG_TRUNC), into.value)
    t.note(c.recv(s, None, 100, MSG_TRUNC | MSG_PEEK), s.recv(100))


@scenario(how=["more", "cork"])
def held_back_bytes_arrive(t, how):
    s, peer = t.connection()
    s.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, how == "cork")
    t(s.send, b"held ", MSG_MORE if how == "more" else 0)
    t(s.getsockopt, socket.IPPROTO_TCP, socket.TCP_CORK)
    t(s.send, b"back", socket.MSG_EOR)
    s.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
    t(peer.do, receive, 9)


@scenario(call=["write", "send", "nosignal"], cause=["shutdown", "reset"])
def broken_pipe(t, call, cause):
    s, peer = t.connection()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
    if cause == "shutdown":
        s.shutdown(socket.SHUT_WR)
    else:
        peer.do(abort)
        await_event(s, select.POLLHUP)
    for _ in range(2):
        t(c["write" if call == "write" else "send"], s, b"x", 1, socket.MSG_NOSIGNAL * (call == "nosignal"))
        t(signal.sigpending)


@scenario(inline=[0, 1], sender=["peer", "us"])
def urgent_data_keeps_its_mark(t, inline, sender):
    s, peer = t.connection()
    if sender == "peer":
        s.setsockopt(socket.SOL_SOCKET, socket.SO_OOBINLINE, inline)
        send_urgent(peer)
        t(read_around_the_mark, s)
    else:
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_OOBINLINE, inline)
        send_urgent(s)
        t(peer.do, read_around_the_mark)
    t.finish(s, peer)


def send_urgent(connection):
    connection.sendall(b"before")
    connection.send(b"12!", MSG_OOB)
    connection.sendall(b"after")


def read_around_the_mark(s):
    await_event(s, select.POLLPRI)
    seen = [events(s), c.sockatmark(s), receive(s, 8), c.sockatmark(s)]
    inline = s.getsockopt(socket.SOL_SOCKET, socket.SO_OOBINLINE)
    return seen + [s.recv(1, 0 if inline else MSG_OOB), receive(s, 5), c.sockatmark(s)]


@scenario()
def zero_copy_sends_keep_their_order(t):
    so_zerocopy, msg_zerocopy = 60, 0x4000000
    s, peer = t.connection_in_use()
    s.setsockopt(socket.SOL_SOCKET, so_zerocopy, 1)
    t(s.send, b"uncopied", msg_zerocopy)
    await_event(s, select.POLLERR)
    t.note(len(s.recvmsg(0, 100, socket.MSG_ERRQUEUE)[1]))
    t.finish(s, peer)
