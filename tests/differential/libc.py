"""libc's own entry points, with none of Python's retries, and the structures that they take."""

import ctypes
import os
import struct
from ctypes import c_char_p, c_int, c_long, c_size_t, c_uint, c_void_p
from typing import Any, Callable

from support.paths import helper

_MARK = 4242
_RETURN_LONG = ("syscall", "raw_syscall", "kernel_byte_count", "fdopen", "popen", "fopen", "freopen",
                "freopen64", "signal",
                "bsd_signal", "sysv_signal", "__sysv_signal", "sigset")
# These promise nothing about errno when they succeed.
_FREE_WITH_ERRNO = ("aio_", "lio_", "posix_spawn", "system", "popen", "pclose", "fdopen", "freopen",
                    "forkpty",
                    "closefrom")


def _argument(value: Any) -> Any:
    if hasattr(value, "fileno"):
        return value.fileno()
    if isinstance(value, ctypes.Structure):
        return ctypes.byref(value)
    return c_long(value) if isinstance(value, int) else value


class Library:
    """Its functions take sockets, integers, bytes and ctypes objects, and raise OSError in place of -1."""

    def __init__(self, path: str | None):
        self._library = ctypes.CDLL(path, use_errno=True)
        self._checks_errno = path is None

    def address(self, name: str) -> int:
        return ctypes.cast(self._library[name], c_void_p).value or 0

    def __getattr__(self, name: str) -> Callable[..., int]:
        function = self._library[name]
        function.restype = c_long if name in _RETURN_LONG else c_int

        def call(*arguments: Any) -> int:
            ctypes.set_errno(_MARK)
            result: int = function(*map(_argument, arguments))
            error = ctypes.get_errno()
            if result == -1:
                raise OSError(error, os.strerror(error))
            if self._checks_errno and not name.startswith(_FREE_WITH_ERRNO):
                assert error == _MARK, f"{name} succeeded but set errno to {error}"
            return result
        return call

    __getitem__ = __getattr__


c = Library(None)
native = Library(str(helper("differential/libnative.so")))
buffer = ctypes.create_string_buffer

_X86 = os.uname().machine == "x86_64"
SYS = {name: numbers[not _X86] for name, numbers in {
    "read": (0, 63), "write": (1, 64), "close": (3, 57), "mmap": (9, 222), "writev": (20, 66),
    "sendto": (44, 206),
    "recvfrom": (45, 207), "shutdown": (48, 210), "clone": (56, 220),
    "execve": (59, 221),
    "exit_group": (231, 94), "dup3": (292, 24), "io_uring_setup": (425, 425), "io_uring_enter": (426, 426),
    "close_range": (436, 436)}.items()}


class IoVector(ctypes.Structure):
    _fields_ = [("base", c_void_p), ("length", c_size_t)]


class Message(ctypes.Structure):
    _fields_ = [("name", c_void_p), ("name_length", c_uint), ("vectors", c_void_p), ("count", c_size_t),
                ("control", c_void_p), ("control_length", c_size_t), ("flags", c_int)]


class BatchedMessage(ctypes.Structure):
    _fields_ = [("message", Message), ("length", c_uint)]


class Pieces:
    """Buffers, each of given contents or size, as an iovec array, a msghdr and a one-each mmsghdr array."""

    def __init__(self, *contents: bytes | int):
        self.buffers = [buffer(item, len(item)) if isinstance(item, bytes) else buffer(item)
                        for item in contents]
        self.count = len(contents)
        self.vectors = (IoVector * self.count)(
            *(IoVector(ctypes.addressof(one), len(one)) for one in self.buffers))
        self.message = Message(vectors=ctypes.addressof(self.vectors), count=self.count)
        self.batch = (BatchedMessage * self.count)(
            *(BatchedMessage(Message(vectors=ctypes.addressof(vector), count=1)) for vector in self.vectors))

    def joined(self, size: int) -> bytes:
        return b"".join(one.raw for one in self.buffers)[:size]


def strings(*items: str) -> Any:
    """An argv or envp."""
    return (c_char_p * (len(items) + 1))(*(item.encode() for item in items))


def packed(layout: str, *values: int) -> Any:
    return buffer(struct.pack(layout, *values), struct.calcsize(layout))


def timespec(seconds: float) -> Any:
    return packed("ll", int(seconds), int(seconds % 1 * 1e9))


def timeval(seconds: float) -> Any:
    return packed("ll", int(seconds), int(seconds % 1 * 1e6))


EPOLL_EVENT = "=IQ" if _X86 else "IQ"
