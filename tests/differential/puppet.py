"""The other end of a scenario's connections: a process that makes the calls it is told to make."""

import os
import pickle
import socket
import time
from functools import partial
from typing import Any, Callable

Action = Callable[..., Any]


class Puppet:
    def __init__(self) -> None:
        (orders_in, orders_out), (answers_in, answers_out) = os.pipe(), os.pipe()
        self.pid = os.fork()
        mine, theirs = (answers_in, orders_out), (orders_in, answers_out)
        if self.pid == 0:
            mine, theirs = theirs, mine
        for fd in theirs:
            os.close(fd)
        self.descriptors = mine
        self._input, self._output = open(mine[0], "rb"), open(mine[1], "wb")
        if self.pid == 0:
            try:
                self._obey()
            finally:
                os._exit(0)

    def _obey(self) -> None:
        sockets: list[socket.socket] = []
        while True:
            number, delay, action, arguments = pickle.load(self._input)
            time.sleep(delay)
            try:
                subject = [] if number is None else [sockets[number]]
                result = (getattr(socket.socket, action) if isinstance(action, str) else action)(
                    *subject, *arguments)
            except OSError as error:
                result = error
            if isinstance(result, socket.socket):
                sockets.append(result)
                result = Remote(len(sockets) - 1)
            self.order(result)

    def order(self, message: Any) -> None:
        pickle.dump(message, self._output)
        self._output.flush()

    def result(self) -> Any:
        """Of the oldest call not yet asked about."""
        result = pickle.load(self._input)
        if isinstance(result, OSError):
            raise result
        if isinstance(result, Remote):
            result.puppet = self
        return result

    def call(self, action: Action, *arguments: Any) -> Any:
        self.order((None, 0, action, arguments))
        return self.result()

    def status(self) -> int:
        """Waits for its end."""
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


class Remote:
    """One of the puppet's sockets. It has a socket's methods; an action is a method's name or a function."""

    puppet: Puppet

    def __init__(self, number: int):
        self._number = number

    def begin(self, action: str | Action, *arguments: Any, delay: float = 0) -> None:
        """Does not wait. `result` must follow before any other call."""
        self.puppet.order((self._number, delay, action, arguments))

    def later(self, action: str | Action, *arguments: Any) -> None:
        """As `begin`, once the scenario has had time to block."""
        self.begin(action, *arguments, delay=0.03)

    def result(self) -> Any:
        return self.puppet.result()

    def do(self, action: str | Action, *arguments: Any) -> Any:
        self.begin(action, *arguments)
        return self.result()

    def __getattr__(self, name: str) -> Action:
        if name.startswith("_") or name == "fileno":
            raise AttributeError(name)
        return partial(self.do, name)
