"""An epoll set gives only the program's own events, and every one that is owed."""

import contextlib
import os
import select
import socket
import struct
import threading
import time
from select import EPOLLET, EPOLLIN, EPOLLONESHOT, EPOLLOUT

from differential import actions
from differential.actions import PATIENCE, QUIET, await_event, receive
from differential.libc import EPOLL_EVENT, buffer, c, packed
from differential.scenarios.epoll import ADD, ready, watching
from differential.scenarios.transfers import file_of
from differential.stage import scenario


def read_with_pauses(connection, size):
    """Each pause outlasts the writer's patience with its lane, so the stream changes ways many times."""
    while size:
        time.sleep(0.08)
        size -= len(receive(connection, min(size, 1 << 20)))


@scenario(call=["send", "sendfile", "splice"], looks=["often", "late"])
def every_call_that_meets_a_full_socket_is_owed_an_edge(t, call, looks):
    """A wait that comes late never sees the socket full, and only the call can have told the set."""
    size = 8 << 20
    s, peer = t.connection()
    s.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
    s.setblocking(False)
    file, (out, into) = file_of(bytes(1 << 20)), os.pipe()

    def splice(count):
        if not actions.queued(out):
            os.write(into, bytes(min(count, 1 << 16)))
        return os.splice(out, s.fileno(), count)

    send = {"send": lambda count: s.send(bytes(count)), "splice": splice,
            "sendfile": lambda count: os.sendfile(s.fileno(), file, 0, count)}[call]
    poller = watching(s, EPOLLIN | EPOLLOUT | EPOLLET)
    peer.begin(read_with_pauses, size)
    while size:
        try:
            size -= send(min(size, 1 << 20))
            if looks == "often":
                poller.poll(0)
        except BlockingIOError:
            if looks == "late":
                select.select([], [s], [], PATIENCE)
            assert poller.poll(PATIENCE / 4), "no edge after EAGAIN"
    t(peer.result)


@scenario(call=["epoll_wait", "epoll_pwait"], room=[1, 8, 500])
def the_array_is_untouched_past_the_count(t, call, room):
    s, peer = t.connection()
    poller, size = watching(s, EPOLLIN), struct.calcsize(EPOLL_EVENT)
    for message in (b"", b"x", b"", b"y"):
        out = buffer(b"\xee" * size * room, size * room)
        peer.later("sendall", message)
        count = t(c[call], poller, out, room, PATIENCE * 1000 if message else 60, None)
        peer.result()
        t.note(set(out.raw[count * size:]) <= {0xee}, receive(s, len(message)))


@scenario()
def a_thread_that_waits_on_a_fresh_set_gets_nothing_of_ours(t):
    s, _ = t.connection_in_use()
    found = set()

    def wait(poller):
        out = buffer(struct.calcsize(EPOLL_EVENT) * 4)
        count = c.epoll_wait(poller, out, 4, PATIENCE * 1000)
        found.update(list(struct.iter_unpack(EPOLL_EVENT, out.raw))[:count])

    # On one CPU the woken thread runs in the middle of the other's epoll_ctl.
    for cpus in (os.sched_getaffinity(0), {min(os.sched_getaffinity(0))}):
        os.sched_setaffinity(0, cpus)
        for _ in range(100):
            with select.epoll() as poller:
                waiter = threading.Thread(target=wait, args=[poller])
                waiter.start()
                time.sleep(0.001)
                c.epoll_ctl(poller, ADD, s, packed(EPOLL_EVENT, EPOLLIN, 7))
                waiter.join()
    t.note(found)


@scenario(meanwhile=["nothing", "fork", "nesting"], then=["modify", "unregister"])
def a_spent_one_shot_stays_silent(t, meanwhile, then):
    s, peer = t.connection_in_use()
    poller = watching(s, EPOLLIN | EPOLLONESHOT)
    t(ready, poller)
    if meanwhile == "fork":
        t.reap(t.child(lambda: None))
    elif meanwhile == "nesting":
        t(actions.events, poller, select.POLLIN)
    peer.do(actions.abort)
    await_event(s, select.POLLHUP)
    t(ready, poller, QUIET)
    t(poller.register, s, EPOLLIN)
    t(getattr(poller, then), s, *[EPOLLIN | EPOLLONESHOT] * (then == "modify"))
    t(ready, poller, QUIET)
    t(ready, poller, QUIET)
    with contextlib.suppress(FileNotFoundError):
        poller.unregister(s)
    t(poller.register, s, EPOLLIN)
