"""Half close, close, resets and the death of a peer."""

import os
import select
import signal
import socket
import struct
import time

from differential.actions import (PATIENCE, QUIET, abort, accept, await_bytes, await_event, events, fill,
                                  pattern, receive)
from differential.libc import SYS, c
from differential.stage import scenario

SO_ERROR = (socket.SOL_SOCKET, socket.SO_ERROR)


def die(_, how):
    if how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif how == "exec":
        os.execv("/bin/true", ["true"])
    elif how == "syscall":
        c.syscall(SYS["exit_group"], 0)
    c[how](0)


def end_peer(t, peer, how):
    if how == "close":
        peer.close()
    else:
        peer.begin(die, how)
        t(t.puppet.status)


ENDINGS = ["close", "exit", "_exit", "_Exit", "syscall", "exec", "kill"]


@scenario()
def half_close(t):
    s, peer = t.connection_in_use()
    peer.shutdown(socket.SHUT_WR)
    await_event(s, select.POLLRDHUP)
    t.note(events(s), s.recv(100), s.recv(100), events(s))
    peer.begin(receive)
    s.sendall(pattern(500_000))
    s.shutdown(socket.SHUT_WR)
    t(peer.result)
    t.note(events(s), s.recv(1), s.getsockopt(*SO_ERROR))


@scenario(how=["SHUT_RD", "SHUT_WR", "SHUT_RDWR"])
def own_shutdown(t, how):
    s, peer = t.connection_in_use()
    t(s.shutdown, getattr(socket, how))
    t(events, s)
    t(s.recv, 100)
    t(s.recv, 100, socket.MSG_DONTWAIT)
    t(s.send, b"after")
    peer.sendall(b"late")
    if how == "SHUT_RDWR":
        await_event(s, select.POLLERR)
    else:
        await_bytes(s, 4)
    t(s.recv, 100)
    t(peer.do, receive, 6)


@scenario(how=ENDINGS, size=[5, 60000])
def written_bytes_outlive_their_writer(t, how, size):
    s, peer = t.connection()
    peer.sendall(pattern(size))
    end_peer(t, peer, how)
    await_event(s, select.POLLRDHUP)
    t.note(events(s), s.getsockopt(*SO_ERROR), s.getpeername()[0])
    t(receive, s)
    t(s.recv, 1)
    t(events, s)


@scenario(how=ENDINGS)
def ending_with_unread_bytes_resets(t, how):
    s, peer = t.connection_in_use()
    end_peer(t, peer, how)
    await_event(s, select.POLLHUP)
    t(events, s)
    for _ in range(3):
        t(s.recv, 100)
    t(events, s)
    t(s.send, b"x")


@scenario(how=["close", "kill"])
def the_second_send_to_a_closed_peer_fails(t, how):
    s, peer = t.connection()
    end_peer(t, peer, how)
    await_event(s, select.POLLRDHUP)
    t(s.send, b"x")
    await_event(s, select.POLLHUP)
    t(s.send, b"x")
    t(s.recv, 1)


@scenario(first=["recv", "send", "so_error", "shutdown", "getpeername"], how=["close", "kill"])
def an_abort_is_reported_once(t, first, how):
    s, peer = t.connection()
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    end_peer(t, peer, how)
    await_event(s, select.POLLHUP)
    calls = {"recv": lambda: s.recv(9), "send": lambda: s.send(b"x"),
             "so_error": lambda: s.getsockopt(*SO_ERROR),
             "shutdown": lambda: s.shutdown(socket.SHUT_WR), "getpeername": s.getpeername}
    for call in (first, *calls):
        t(calls[call])


@scenario(wait=["recv", "poll", "epoll"], how=["close", "abort", "kill"])
def a_sleeping_reader_is_woken(t, wait, how):
    s, peer = t.connection()
    peer.later(*{"close": ["close"], "abort": [abort], "kill": [die, "kill"]}[how])
    if wait == "poll":
        t(events, s, select.POLLIN, PATIENCE)
    elif wait == "epoll":
        with select.epoll() as poller:
            poller.register(s, select.EPOLLIN | select.EPOLLRDHUP)
            t.note([mask for _, mask in poller.poll(PATIENCE)])
    t(s.recv, 9)


@scenario(how=["close", "kill"])
def a_blocked_writer_is_woken(t, how):
    s, peer = t.connection()
    s.sendall(b"x")
    peer.do(await_bytes, 1)
    peer.later(*{"close": ["close"], "kill": [die, "kill"]}[how])
    try:
        s.sendall(bytes(30_000_000))
    except (ConnectionResetError, BrokenPipeError):
        t.note("failed")
    t(s.send, b"x")


@scenario(how=["close", "shutdown", "linger", "fork"])
def a_stopped_reader_holds_nobody_up(t, how):
    s, peer = t.connection()
    t.stop_puppet()
    s.sendall(pattern(50000))
    if how == "shutdown":
        s.shutdown(socket.SHUT_WR)
    elif how == "linger":
        s.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 10))
    elif how == "fork":
        t.reap(t.child(lambda: s.sendall(b"child")))
    t(s.close)
    os.kill(t.puppet.pid, signal.SIGCONT)
    t(peer.do, receive)


@scenario()
def a_stopped_writer_holds_nobody_up(t):
    s, peer = t.connection_in_use()
    t.stop_puppet()
    t(s.recv, 100)
    t(s.close)
    os.kill(t.puppet.pid, signal.SIGCONT)
    t(peer.do, receive)


def write_then_read(connection, size):
    connection.sendall(pattern(size))
    return receive(connection, size)


@scenario(size=[200_000, 1_000_000])
def both_ends_write_before_they_read(t, size):
    s, peer = t.connection()
    # Kernel TCP needs warm buffers for this too.
    for _ in range(2):
        peer.begin(receive, 20_000_000)
        s.sendall(bytes(20_000_000))
        peer.result()
        peer.begin(send_zeros, 20_000_000)
        receive(s, 20_000_000)
        peer.result()
    t.prove_lane(s, peer)
    peer.begin(write_then_read, size)
    t(write_then_read, s, size)
    t(peer.result)


def send_zeros(connection, size):
    connection.sendall(bytes(size))


@scenario()
def close_with_everything_full(t):
    s, peer = t.connection()
    count = fill(s)
    s.close()
    t.note(peer.do(receive) == bytes(count))


@scenario()
def unread_bytes_survive_idleness(t):
    s, peer = t.connection_in_use()
    time.sleep(2.2)
    t.note(events(s), s.recv(3))
    peer.sendall(b"more")
    await_bytes(s, 8)
    t.note(s.recv(100), peer.recv(100))
    t.prove_lane(s, peer)


@scenario()
def disconnect_and_connect_again(t):
    s, peer = t.connection()
    t(c.connect, s, bytes(16), 16)
    t(peer.recv, 9)
    listener = t.remote_listener()
    s.connect(listener.getsockname())
    second = listener.do(accept)
    t.note(events(s, select.POLLIN, QUIET))
    t.finish(s, second)


def put_other_threads_last(_):
    cpu = {min(os.sched_getaffinity(0))}
    for thread in map(int, os.listdir("/proc/self/task")):
        os.sched_setaffinity(thread, cpu)
        if thread != os.getpid():
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))


@scenario()
def bytes_after_a_full_shutdown_are_refused_before_their_writer_knows(t):
    for _ in range(5):
        s, peer = t.connection()
        peer.do(put_other_threads_last)
        t.stop_puppet()
        s.shutdown(socket.SHUT_RDWR)
        peer.begin("sendall", b"late")
        os.kill(t.puppet.pid, signal.SIGCONT)
        peer.result()
        await_event(s, select.POLLERR)
        t(s.recv, 100)
