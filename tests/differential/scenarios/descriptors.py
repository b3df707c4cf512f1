"""Duplicating, overwriting and closing descriptors, beside those that the library hides."""

import contextlib
import fcntl
import os
import resource
import select
import socket
import tempfile

from differential import actions
from differential.actions import PATIENCE, QUIET, events, receive
from differential.libc import SYS, buffer, c, native, packed
from differential.stage import scenario

CLOSE_RANGE_CLOEXEC = 4


def own_pidfd():
    """At a fixed number, since only duplicates are sure to get the lowest."""
    with open(os.pidfd_open(os.getpid()), "rb", 0) as first:
        return os.dup2(first.fileno(), 400)


DUPLICATES = {
    "dup": lambda s: c.dup(s), "dup2": lambda s: c.dup2(s, 500), "__dup2": lambda s: c["__dup2"](s, 500),
    "dup3": lambda s: c.dup3(s, 500, os.O_CLOEXEC), "fcntl": lambda s: c.fcntl(s, fcntl.F_DUPFD, 100),
    "fcntl64": lambda s: c.fcntl64(s, fcntl.F_DUPFD_CLOEXEC, 100),
    "syscall": lambda s: c.syscall(SYS["dup3"], s, 500, 0),
    "pidfd_getfd": lambda s: c.pidfd_getfd(own_pidfd(), s, 0)}

CLOSES = {
    "close": lambda fd: c.close(fd), "__close": lambda fd: c["__close"](fd),
    "syscall": lambda fd: c.syscall(SYS["close"], fd), "close_range": lambda fd: c.close_range(fd, fd, 0),
    "syscall_range": lambda fd: c.syscall(SYS["close_range"], fd, fd, 0),
    "closefrom": lambda fd: c.closefrom(fd) and 0, "dup2": lambda fd: c.dup2(0, fd),
    "dup3": lambda fd: c.dup3(0, fd, 0), "fclose": lambda fd: c.fclose(c.fdopen(fd, b"r")),
    "freopen": lambda fd: c.freopen(b"/dev/null", b"r", c.fdopen(fd, b"r")) and 0,
    "freopen64": lambda fd: c.freopen64(b"/dev/null", b"r", c.fdopen(fd, b"r")) and 0}


def listed_descriptors():
    """The library's too."""
    return sorted(map(int, os.listdir("/proc/self/fd")))


@scenario(how=DUPLICATES)
def duplicates_share_one_stream(t, how):
    s, peer = t.connection_in_use()
    duplicate = socket.socket(fileno=t(DUPLICATES[how], s))
    t.note(fcntl.fcntl(duplicate, fcntl.F_GETFD), duplicate.recv(2), s.recv(2))
    duplicate.sendall(b"second ")
    s.sendall(b"third ")
    s.close()
    t.finish(duplicate, peer)


@scenario(how=CLOSES)
def every_close_is_seen(t, how):
    s, peer = t.connection()
    s.sendall(b"before the close")
    fd = os.dup2(s.fileno(), 200)
    s.close()
    t(CLOSES[how], fd)
    t(peer.do, receive)
    with tempfile.TemporaryFile() as file:
        with contextlib.suppress(OSError):
            native.raw_syscall(SYS["close"], fd, 0, 0, 0, 0, 0)
        native.raw_syscall(SYS["dup3"], file, fd, 0, 0, 0, 0)
        t.note(os.write(fd, b"a file now"), os.pread(fd, 100, 0))


@scenario()
def calls_that_close_nothing(t):
    s, peer = t.connection_in_use()
    t(c.dup2, s, s)
    t(c.dup3, s, s, 0)
    t(c.dup2, 900, s)
    t(c.dup3, 0, s, -1)
    t(c.close_range, s, s, CLOSE_RANGE_CLOEXEC)
    t(c.close_range, s, s, 1 << 20)
    t(c.close_range, s, 0, 0)
    t.note(s.recv(100), peer.recv(100))
    t.prove_lane(s, peer)


@scenario()
def one_lane_overwrites_another(t):
    (s, peer), (other, other_peer) = t.connection(), t.connection_in_use()
    s.sendall(b"overwritten")
    os.dup2(other.fileno(), s.fileno())
    t(peer.do, receive)
    t.finish(s, other_peer)


@scenario()
def the_lowest_free_number_is_handed_out(t):
    connections = [t.connection()[0] for _ in range(3)]
    t.note([s.fileno() for s in connections], select.epoll().fileno(), [os.dup(0) for _ in range(200)][-1])


@scenario()
def hidden_descriptors_look_closed(t):
    s, peer = t.connection()
    outcomes = set()
    for fd in [900, *(fd for fd in listed_descriptors() if fd >= 32)]:
        for call, *arguments in (("fcntl", fcntl.F_GETFD), ("dup",), ("read", buffer(1), 1),
                                 ("write", b"x", 1),
                                 ("dup2", 901), ("ioctl", 0x541B, buffer(4)), ("close",)):
            try:
                outcomes.add((call, c[call](fd, *arguments)))
            except OSError as error:
                outcomes.add((call, error.errno))
    t.note(sorted(outcomes))
    t.prove_lane(s, peer)


@scenario(how=["close", "closefrom", "close_range", "dup2"])
def a_daemon_sweeps_every_descriptor(t, how):
    s, peer = t.connection_in_use()
    first = max(s.fileno(), *t.puppet.descriptors) + 1
    swept = [fd for fd in sorted({*listed_descriptors(), *range(1024)}) if fd >= first]
    if how in ("closefrom", "close_range"):
        c[how](first, 0xFFFFFFFF, 0)
    elif how == "dup2":
        # Hidden descriptors lie above the soft limit where there is room.
        resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
        out, into = os.pipe()
        swept = [fd for fd in swept if fd not in (out, into)]
        t.note(all(c.dup2(into, fd) == fd for fd in swept[-60:]))
        t.note(all(os.write(fd, b"x") == 1 for fd in swept[-60:]), os.read(out, 1000))
    else:
        for fd in swept:
            with contextlib.suppress(OSError):
                c.close(fd)
    t.note(s.recv(100), peer.recv(100))
    t.prove_lane(*t.connection())
    if how == "dup2":
        t(events, out, select.POLLIN, QUIET)
    t.finish(s, peer)


@scenario(call=["setrlimit", "setrlimit64", "prlimit", "prlimit64"])
def a_tiny_limit_on_open_files(t, call):
    s, peer = t.connection_in_use()
    limit = packed("LL", 1, 1)
    t(c[call],
      *((0, resource.RLIMIT_NOFILE, limit, None) if "prlimit" in call else (resource.RLIMIT_NOFILE, limit)))
    t.note(s.recv(100), peer.recv(100))
    peer.later("sendall", b"woken")
    t(events, s, select.POLLIN, PATIENCE)
    peer.result()
    t.finish(s, peer)


@scenario()
def a_huge_limit_on_open_files(t):
    highest = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 1 << 20)
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest, highest))
    s, peer = t.connection()
    high = socket.socket(fileno=t(c.dup2, s, highest - 1))
    s.close()
    t.prove_lane(high, peer)
    t.finish(high, peer)


@scenario(call=["dup", "fcntl", "epoll_create"])
def a_program_that_has_run_out_of_descriptors_cannot_accept(t, call):
    # The library keeps to a sixteenth, and an RDMA device needs more than 16.
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    s, peer = t.connection()
    listener = t.listener()
    t.puppet.call(actions.connect, listener.getsockname())
    arguments = {"dup": (0,), "fcntl": (0, fcntl.F_DUPFD, 0), "epoll_create": (1,)}[call]
    with contextlib.suppress(OSError):
        while True:
            c[call](*arguments)
    t(listener.accept)
    t.finish(s, peer)


@scenario(lowered=["before", "after"])
def every_allowed_descriptor_is_the_programs(t, lowered):
    def lower():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    if lowered == "before":
        lower()
    s, peer = t.connection()
    lower()
    listener, accepted = t.listener(), []
    with contextlib.suppress(OSError):
        while True:
            t.puppet.call(actions.connect, listener.getsockname())
            accepted.append(listener.accept()[0])
    t.note(len(accepted))
    t.finish(s, peer)
