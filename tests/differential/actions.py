"""Steps that either end of a scenario may take."""

import contextlib
import fcntl
import random
import select
import socket
import struct
import termios
import time
import zlib
from pathlib import Path
from typing import Any

from support.waiting import wait_until

#: In seconds: how long an event that must come may take, and how long one that must not is waited for.
PATIENCE = 20
QUIET = 0.03

_EVENTS = ("IN", "PRI", "OUT", "ERR", "HUP", "NVAL", "RDNORM", "WRNORM", "RDHUP")


def pattern(size: int) -> bytes:
    return random.Random(size).randbytes(size)


def summary(data: bytes) -> str:
    return repr(data) if len(data) < 100 else f"{len(data)} bytes, crc {zlib.crc32(data):08x}"


def names(mask: int) -> str:
    return "|".join(name for name in _EVENTS if mask & getattr(select, f"POLL{name}"))


def events(subject: Any, wanted: int = 0x2147, timeout: float = 0) -> str:
    """What poll reports; by default, of everything."""
    poller = select.poll()
    poller.register(subject, wanted)
    return names(sum(mask for _, mask in poller.poll(timeout * 1000)))


def await_event(subject: Any, wanted: int) -> None:
    assert events(subject, wanted, PATIENCE), f"no {names(wanted)}"


def queued(subject: Any, request: int = termios.FIONREAD) -> int:
    return int(struct.unpack("i", fcntl.ioctl(subject, request, bytes(4)))[0])


def await_bytes(subject: Any, count: int) -> None:
    wait_until(lambda: queued(subject) >= count, f"{count} bytes", PATIENCE)


def await_sleep(pid: int) -> None:
    """Until the main thread of `pid` stays in one system call."""
    def asleep() -> bool:
        first = Path(f"/proc/{pid}/syscall").read_text()
        time.sleep(QUIET)
        return first != "running\n" and first == Path(f"/proc/{pid}/syscall").read_text()
    wait_until(asleep, f"{pid} to block", PATIENCE)


def receive(connection: socket.socket, size: int = 1 << 30) -> bytes:
    """Stops early only at the end of the stream."""
    data = bytearray()
    while len(data) < size and (more := connection.recv(min(size - len(data), 1 << 16))):
        data += more
    return bytes(data)


def echo(connection: socket.socket, size: int = 1 << 30) -> None:
    while size and (data := connection.recv(min(size, 1 << 16))):
        connection.sendall(data)
        size -= len(data)


def fill(connection: socket.socket) -> int:
    """Sends zeros until no more will go for a good while, and returns how many went."""
    count = 0
    while True:
        with contextlib.suppress(BlockingIOError):
            while True:
                count += connection.send(bytes(1 << 16), socket.MSG_DONTWAIT)
        if not events(connection, select.POLLOUT, 0.25):
            return count


def abort(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def no_delay(connection: socket.socket) -> socket.socket:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def accept(listener: socket.socket) -> socket.socket:
    return no_delay(listener.accept()[0])


def connect(address: tuple[str, int]) -> socket.socket:
    connection = no_delay(socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET))
    connection.connect(address)
    return connection


def ping(connection: socket.socket, count: int) -> bool:
    """Whether each of `count` messages came back."""
    for number in range(count):
        connection.sendall(b"%8d" % number)
        if receive(connection, 8) != b"%8d" % number:
            return False
    return True
