"""Every libc call that waits for input, behind one signature."""

import ctypes
import select
import struct
from typing import Any, Optional

from differential.libc import EPOLL_EVENT, Pieces, buffer, c, packed, timespec, timeval

POLLS = ["poll", "__poll", "__poll_chk", "ppoll", "__ppoll_chk", "select", "__select", "pselect",
         "epoll_wait",
         "epoll_pwait", "epoll_pwait2"]
MASKED_POLLS = ["ppoll", "__ppoll_chk", "pselect", "epoll_pwait", "epoll_pwait2"]
READS = ["read", "readv", "recv", "recvfrom", "recvmsg", "recvmmsg"]


class Wait:
    """One call of `name` that waits for `subjects` to be readable. A read takes the first subject."""

    def __init__(self, name: str, *subjects: Any, timeout: Optional[float] = None, mask: Any = None):
        self.name = name
        self._fds = [subject if isinstance(subject, int) else subject.fileno() for subject in subjects]
        self._pieces = Pieces(100)
        kind = name.strip("_").removesuffix("_chk")
        milliseconds = -1 if timeout is None else int(timeout * 1000)
        self.limit = None if timeout is None else (timeval if kind == "select" else timespec)(timeout)
        count = len(self._fds)
        self.arguments: list[Any]
        if name in READS:
            targets: dict[str, list[Any]] = {
                "readv": [self._pieces.vectors, 1], "recvmsg": [self._pieces.message],
                "recvmmsg": [self._pieces.batch, 1]}
            self.arguments = [self._fds[0], *targets.get(name, [self._pieces.buffers[0], 100])]
        elif kind.startswith("epoll"):
            self._set = select.epoll()
            for fd in self._fds:
                self._set.register(fd, select.EPOLLIN)
            self._out = buffer(struct.calcsize(EPOLL_EVENT) * count)
            self.arguments = [self._set.fileno(), self._out, count,
                              self.limit if kind == "epoll_pwait2" else milliseconds, mask]
        elif kind.endswith("select"):
            self._out = buffer(sum(1 << fd
                                   for fd in self._fds).to_bytes(max(self._fds) // 64 * 8 + 8, "little"))
            self.arguments = [max(self._fds) + 1, self._out, None, None, self.limit, mask]
        else:
            self._out = packed("ihh" * count, *(part for fd in self._fds for part in (fd, select.POLLIN, 0)))
            ending: list[Any] = [milliseconds] if kind == "poll" else [self.limit, mask]
            self.arguments = [self._out, count, *ending, len(self._out)]
        self.arguments += [0] * (6 - len(self.arguments))

    def __call__(self) -> Any:
        """The bytes read, or the positions of the subjects that are ready."""
        count = c[self.name](*self.arguments)
        if self.name in READS:
            return self._pieces.joined(self._pieces.batch[0].length if self.name == "recvmmsg" else count)
        if "epoll" in self.name:
            ready = [data & 0xFFFFFFFF for _, data in struct.iter_unpack(EPOLL_EVENT, self._out.raw)][:count]
        elif "select" in self.name:
            ready = [fd for fd in self._fds if int.from_bytes(self._out.raw, "little") >> fd & 1]
        else:
            ready = [fd for fd, _, returned in struct.iter_unpack("ihh", self._out.raw) if returned]
        assert len(ready) == count
        return sorted(map(self._fds.index, ready))

    def for_native(self) -> tuple[int, Any]:
        """The function's address and its six arguments."""
        words = [word if isinstance(word, int) else 0 if word is None else ctypes.addressof(word)
                 for word in self.arguments]
        return c.address(self.name), packed("6l", *words)
