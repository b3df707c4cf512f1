"""A client of talk.py that does one thing which may cost it its lane, then talks on each line of input."""

import argparse
import ctypes
import fcntl
import os
import resource
import select
import signal
import socket
import struct
import sys
import time
from typing import Callable

PORT = 7000
MESSAGE = b"x" * 4000
ANSWER = b"tag" + MESSAGE
TCP_FASTOPEN_CONNECT = 30
IPPROTO_MPTCP = 262
SO_TIMESTAMP = 29
SYS_IO_URING_SETUP = 425
LIBC = ctypes.CDLL(None)
kept: list[object] = []


def fork(_: socket.socket) -> None:
    if os.fork() == 0:
        signal.pause()
        os._exit(0)


def inherit(connection: socket.socket) -> None:
    connection.set_inheritable(True)
    os.waitpid(os.posix_spawn("/bin/true", ["true"], dict[str, str]()), 0)


def send_rights(connection: socket.socket) -> None:
    kept.extend(ends := socket.socketpair())
    socket.send_fds(ends[0], [b"x"], [connection.fileno()])


def nest_epoll(connection: socket.socket) -> None:
    inner, outer = select.epoll(), select.epoll()
    kept.extend((inner, outer))
    inner.register(connection)
    outer.register(inner)


def allow_everything(_: socket.socket) -> None:
    program = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0x7fff0000))
    no_new_privileges, set_seccomp, with_filter = 38, 22, 2
    LIBC.prctl(no_new_privileges, 1, 0, 0, 0)
    assert LIBC.prctl(set_seccomp, with_filter, struct.pack("HP", 1, ctypes.addressof(program)), 0, 0) == 0


def use_up_descriptors(_: socket.socket) -> None:
    """As a server would: a process that never had one to spare has no status file either."""
    kept.append(listener := socket.create_server(("", 0)))
    resource.setrlimit(resource.RLIMIT_NOFILE, (listener.fileno() + 1,) * 2)


def use_up_memory(_: socket.socket) -> None:
    """Leaves room for the control thread's stack, but not for a link group."""
    kept.append(socket.create_server(("", 0)))
    with open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (2 << 20),) * 2)


def leave_namespace(_: socket.socket) -> None:
    """In a new user namespace it has no right to go back."""
    new_user_and_network = 0x10000000 | 0x40000000
    assert LIBC.unshare(new_user_and_network) == 0


BEFORE_CONNECT: dict[str, Callable[[socket.socket], object]] = {
    "fast_open": lambda connection: connection.setsockopt(socket.IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 1),
    "no_descriptors": use_up_descriptors,
    "no_memory": use_up_memory,
    "leave_namespace": leave_namespace,
}
AFTER_CONNECT: dict[str, Callable[[socket.socket], object]] = {
    "replace_file": lambda connection: os.dup2(connection.fileno(), os.open(os.devnull, os.O_RDONLY)),
    "fork": fork,
    "inherit": inherit,
    "rights": send_rights,
    "stdio": lambda connection: LIBC.fdopen(connection.fileno(), b"w"),
    "io_uring": lambda _: LIBC.syscall(SYS_IO_URING_SETUP, 1, ctypes.create_string_buffer(120)),
    "urgent": lambda connection: connection.send(b"!", socket.MSG_OOB),
    "async": lambda connection: fcntl.fcntl(connection, fcntl.F_SETFL, os.O_ASYNC),
    "nested_epoll": nest_epoll,
    "option": lambda connection: connection.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1),
    "seccomp": allow_everything,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("--do", choices=[*BEFORE_CONNECT, *AFTER_CONNECT, "multipath"])
    parser.add_argument("--rounds", type=int, default=100)
    given = parser.parse_args()
    with socket.socket(proto=IPPROTO_MPTCP if given.do == "multipath" else 0) as connection:
        BEFORE_CONNECT.get(given.do, id)(connection)
        connection.connect((given.address, PORT))
        AFTER_CONNECT.get(given.do, id)(connection)
        print("connected", flush=True)
        while sys.stdin.readline():
            for _ in range(given.rounds):
                connection.sendall(MESSAGE)
                assert connection.recv(len(ANSWER), socket.MSG_WAITALL) == ANSWER
                time.sleep(0.0002)
            print("talked", flush=True)


if __name__ == "__main__":
    main()
