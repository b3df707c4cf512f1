"""poll, select and their relatives."""

import ctypes
import mmap
import os
import resource
import select
import signal
import socket
import struct
import time

from differential import actions
from differential.actions import PATIENCE, QUIET, await_bytes, events
from differential.libc import buffer, c, native, packed, timeval
from differential.stage import scenario
from differential.waits import MASKED_POLLS, POLLS, Wait


@scenario(call=POLLS)
def lanes_beside_other_descriptors(t, call):
    (s, peer), (other, other_peer) = t.connection(), t.connection()
    out, into = os.pipe()
    subjects = (s, out, other)
    t(Wait(call, *subjects, timeout=0))
    start = time.monotonic()
    t(Wait(call, *subjects, timeout=QUIET))
    t.note(time.monotonic() - start >= QUIET)
    other_peer.later("sendall", b"lane")
    t(Wait(call, *subjects))
    other_peer.result()
    os.write(into, b"pipe")
    peer.sendall(b"lane")
    await_bytes(s, 4)
    t(Wait(call, *subjects, timeout=PATIENCE))
    t.note(s.recv(9), other.recv(9), os.read(out, 9))
    with t.meanwhile(os.write, into, b"pipe"):
        t(Wait(call, *subjects))


@scenario(call=MASKED_POLLS, pending=[False, True])
def signal_mask_holds_only_during_the_wait(t, call, pending):
    s, _ = t.connection()
    c.signal(signal.SIGALRM, native.address("count_signal"))
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    if pending:
        signal.raise_signal(signal.SIGALRM)
    else:
        signal.setitimer(signal.ITIMER_REAL, QUIET)
    t(Wait(call, s, mask=buffer(128)))
    t.note(native.signals_counted(), signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM]))
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    t(Wait(call, s, timeout=0.1, mask=buffer(b"\xff" * 128)))
    t(native.signals_counted)


@scenario()
def odd_poll_entries(t):
    s, _ = t.connection_in_use()
    entries = [(s.fileno(), select.POLLIN), (-1, select.POLLIN), (s.fileno(), select.POLLOUT), (900, 0),
               (s.fileno(), 0), (s.fileno(), select.POLLRDNORM | select.POLLWRNORM | select.POLLPRI)] * 100
    array = packed("ihh" * len(entries), *(part for fd, wanted in entries for part in (fd, wanted, -1)))
    t.note(c.poll(array, len(entries), -1),
           [entry[1:] for entry in struct.iter_unpack("ihh", array.raw)][-6:])
    t(c.poll, None, 0, 1)
    t(c.poll, None, 1, 1)
    t(c.ppoll, array, 1, packed("ll", 0, -1), None)


@scenario(number=[63, 64, 1023, 2500])
def select_touches_only_the_words_that_nfds_covers(t, number):
    allow_many_descriptors()
    s, _ = t.connection_in_use()
    os.dup2(s.fileno(), number)
    size = number // 64 * 8 + 8
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    end = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + mmap.PAGESIZE
    c.mprotect(end, mmap.PAGESIZE, 0)
    for position in range(3):
        pages[mmap.PAGESIZE - size:mmap.PAGESIZE] = (1 << number).to_bytes(size, "little")
        sets = [end - size if index == position else None for index in range(3)]
        t.note(c.select(number + 1, *sets, timeval(0)), any(pages[:mmap.PAGESIZE]))


def allow_many_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


@scenario()
def select_reports_errors_and_the_time_left(t):
    s, peer = t.connection()
    closed = os.dup(0)
    os.close(closed)
    t(Wait("select", s, closed, timeout=0))
    t(c.select, -1, None, None, None, timeval(0))
    expired = Wait("select", s, timeout=QUIET)
    t.note(expired(), expired.limit.raw)
    peer.later("sendall", b"x")
    for call in ("select", "pselect", "ppoll"):
        woken = Wait(call, s, timeout=100)
        t.note(woken(), struct.unpack("ll", woken.limit.raw)[0] // 50)
    t.note([len(ready) for ready in select.select([s], [s], [s])])


@scenario(call=["poll", "select", "epoll_wait"])
def a_busy_lane_starves_no_listener(t, call):
    s, peer = t.connection()
    listener = t.listener()
    peer.begin(actions.echo)
    with t.meanwhile(socket.create_connection, listener.getsockname()):
        s.sendall(b"always readable")
        while 1 not in Wait(call, s, listener)():
            s.sendall(s.recv(1))
    t.note(events(listener))


@scenario(call=["poll", "select", "epoll_wait", "recv"])
def a_sleeper_outlasts_its_lane(t, call):
    s, peer = t.connection()
    peer.begin("sendall", b"after a long pause", delay=2.2)
    t(Wait(call, s))
