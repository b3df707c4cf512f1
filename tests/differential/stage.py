"""What a scenario is given: connections that are proven to be on a lane, and a transcript."""

import contextlib
import errno
import itertools
import mmap
import os
import signal
import socket
import sys
import threading
import time
import traceback
from functools import partial
from typing import Any, Callable, Iterator

from differential import actions
from differential.libc import native
from differential.puppet import Puppet, Remote
from support.waiting import wait_until

Scenario = Callable[["Stage"], None]

#: The last line of a scenario that ran to its end.
COMPLETE = "complete"
SCENARIOS: dict[str, Scenario] = {}
NEED_REAL_ROOT: set[str] = set()


def scenario(real_root: bool = False, **choices: Any) -> Callable[[Callable[..., None]], None]:
    """Registers a function once for each combination of the choices."""
    def register(function: Callable[..., None]) -> None:
        for values in itertools.product(*choices.values()):
            name = "-".join([f"{function.__module__.split('.')[-1]}.{function.__name__}", *map(str, values)])
            SCENARIOS[name] = partial(function, **dict(zip(choices, values)))
            if real_root:
                NEED_REAL_ROOT.add(name)
    return register


class Transcript:
    """In shared memory, so that it needs no descriptor and outlives a crash. One writer at a time."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 1 << 20)

    def add(self, line: str) -> None:
        end = self._memory.find(b"\0", 0)
        data = f"{line}\n".encode()
        self._memory[end:end + len(data)] = data

    def lines(self) -> list[str]:
        return self._memory[:self._memory.find(b"\0", 0)].decode().splitlines()


class Stage:
    def __init__(self, transcript: Transcript, lanes: bool, address: str, accepts: bool):
        self._transcript = transcript
        self.has_lanes = lanes
        self._may_be_on_tcp = False
        self._accepts = accepts
        self.address = address
        self.puppet = Puppet()

    def note(self, *values: Any) -> None:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_filename == __file__:
            frame = frame.f_back
        shown = (actions.summary(value) if isinstance(value, bytes) else repr(value) for value in values)
        file = os.path.basename(frame.f_code.co_filename)
        self._transcript.add(f"{file}:{frame.f_lineno}: {', '.join(shown)}")

    def __call__(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """Notes a call's result, or the name of its errno."""
        try:
            result = action(*arguments)
        except OSError as error:
            result = errno.errorcode[error.errno]
        self.note(result)
        return result

    def listener(self) -> socket.socket:
        return socket.create_server((self.address, 0))

    def remote_listener(self) -> Remote:
        listener: Remote = self.puppet.call(socket.create_server, (self.address, 0))
        return listener

    def connection(self) -> tuple[socket.socket, Remote]:
        """Our end and the puppet's. Half of the scenarios connect, and half accept."""
        if self._accepts:
            with self.listener() as listener:
                peer = self.puppet.call(actions.connect, listener.getsockname())
                near = actions.accept(listener)
        else:
            remote = self.remote_listener()
            near = actions.connect(remote.getsockname())
            peer = remote.do(actions.accept)
            remote.close()
        self.prove_lane(near, peer)
        return near, peer

    def connection_in_use(self) -> tuple[socket.socket, Remote]:
        """One with unread bytes at both ends: "unread\\n" at ours, and "first " at the puppet's."""
        near, peer = self.connection()
        near.sendall(b"first ")
        peer.sendall(b"unread\n")
        actions.await_bytes(near, 7)
        peer.do(actions.await_bytes, 6)
        return near, peer

    def prove_lane(self, near: socket.socket, peer: Remote | socket.socket) -> None:
        """Makes round trips until the kernel's TCP sees none of them. Without the library, it must."""
        def round_trips_bypass_tcp() -> bool:
            before = native.kernel_byte_count(near)
            if isinstance(peer, Remote):
                peer.begin(actions.echo, 16)
            for _ in range(4):
                near.sendall(b"ping")
                if isinstance(peer, socket.socket):
                    actions.echo(peer, 4)
                if not near.getblocking():
                    actions.await_bytes(near, 4)
                assert actions.receive(near, 4) == b"ping"
            if isinstance(peer, Remote):
                peer.result()
            return native.kernel_byte_count(near) == before

        if self._may_be_on_tcp:
            return
        if self.has_lanes:
            wait_until(round_trips_bypass_tcp, "a lane in both directions", actions.PATIENCE)
        else:
            assert not round_trips_bypass_tcp()

    def stop_puppet(self) -> None:
        os.kill(self.puppet.pid, signal.SIGSTOP)
        os.waitpid(self.puppet.pid, os.WUNTRACED)

    def may_lose_rdma(self) -> None:
        """Before a change of user or root, which can put RDMA devices out of reach. See docs/rdma.md."""
        self._may_be_on_tcp = os.environ.get("SMC_FABRIC") == "rdma"

    def finish(self, near: socket.socket, peer: Remote) -> None:
        """Notes what is left of both streams, with a few more bytes in each."""
        self(near.send, b"last")
        self(near.shutdown, socket.SHUT_WR)
        self(peer.do, actions.receive)
        self(peer.send, b"goodbye")
        peer.close()
        self(actions.receive, near)

    @contextlib.contextmanager
    def meanwhile(self, action: Callable[..., Any], *arguments: Any) -> Iterator[None]:
        """Another thread makes the call, once this one has had time to block."""
        def run() -> None:
            time.sleep(actions.QUIET)
            action(*arguments)
        thread = threading.Thread(target=run)
        thread.start()
        yield
        thread.join()

    def child(self, body: Callable[[], Any], fork: Callable[[], int] = os.fork) -> int:
        pid = fork()
        if pid == 0:
            try:
                body()
            except BaseException:
                traceback.print_exc()
                os._exit(99)
            os._exit(0)
        return pid

    def reap(self, pid: int) -> None:
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status != 99, "the child failed"
        self.note("exit status", status)
