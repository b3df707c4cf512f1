"""Connections within one process, and calls that reach the kernel with no help from libc."""

import ctypes
import platform
import socket
import struct
from typing import Any

from support.paths import helper
from support.waiting import wait_until

_NUMBERS = {
    "read": (0, 63), "write": (1, 64), "close": (3, 57), "getsockopt": (55, 209), "io_setup": (206, 0),
    "epoll_ctl": (233, 21), "openat": (257, 56), "pselect6": (270, 72), "ppoll": (271, 73),
    "epoll_pwait": (281, 22), "epoll_create1": (291, 20), "pipe2": (293, 59), "seccomp": (317, 277),
    "mprotect": (10, 226), "prctl": (157, 167), "io_uring_setup": (425, 425)}
NUMBER = {name: pair[platform.machine() != "x86_64"] for name, pair in _NUMBERS.items()}
_INLINE = ctypes.CDLL(str(helper("routes/libinline.so")))
_INLINE.inline_call.restype = _INLINE.call_when_cancelled.restype = ctypes.c_long
buffer = ctypes.create_string_buffer
Pair = tuple[socket.socket, socket.socket]


def words(*arguments: Any) -> list[Any]:
    return [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]


def inline(name: str, *arguments: Any) -> int:
    result: int = _INLINE.inline_call(*words(NUMBER[name], *arguments, *[0] * (6 - len(arguments))))
    assert result >= 0, f"{name} failed with {result}"
    return result


def when_cancelled(name: str, *arguments: Any) -> int:
    return int(_INLINE.call_when_cancelled(*words(NUMBER[name], *arguments)))


def kernel_bytes(end: socket.socket) -> int:
    """Those that TCP has sent and received."""
    info = buffer(208)
    inline("getsockopt", end.fileno(), socket.IPPROTO_TCP, socket.TCP_INFO, info, struct.pack("I", len(info)))
    counters: tuple[int, ...] = struct.unpack("26Q", info.raw)
    return counters[16] + counters[25]


def connect() -> Pair:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ends = socket.create_connection(listener.getsockname()), listener.accept()[0]
    for end in ends:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return ends


def share_on_tcp(ends: Pair, rounds: int = 100) -> float:
    before = kernel_bytes(ends[0])
    for _ in range(rounds):
        for writer, reader in ends, ends[::-1]:
            writer.send(b"x")
            assert reader.recv(1) == b"x"
    return (kernel_bytes(ends[0]) - before) / (2 * rounds)


def on_lanes(ends: Pair | None = None) -> Pair:
    warmed = ends or connect()
    wait_until(lambda: share_on_tcp(warmed) == 0, "lanes")
    return warmed


def ends_up_on_tcp(ends: Pair) -> None:
    wait_until(lambda: share_on_tcp(ends, 1000) == 1, "the connection to stay on TCP")
