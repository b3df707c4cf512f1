"""Answers provoke.py for a while, and hands the connection on in the middle of a message."""

import contextlib
import itertools
import os
import select
import signal
import socket
import subprocess
import sys
from typing import Callable

PORT = 7000
MESSAGE, FIRST_PART = 4000, 1000
SELF = [sys.executable, "-IS", __file__]
kept: list[object] = []


def answer(connection: socket.socket, rounds: int) -> None:
    for _ in range(rounds):
        if not (message := connection.recv(MESSAGE, socket.MSG_WAITALL)):
            return
        connection.sendall(b"tag" + message)


def take_over(connection: socket.socket) -> None:
    connection.sendall(connection.recv(MESSAGE - FIRST_PART, socket.MSG_WAITALL))
    answer(connection, 10 ** 9)
    connection.close()


def heir(how: str, number: str) -> None:
    fd = int(number)
    if how == "again":
        os.execv(sys.executable, [*SELF, "heir", "inherited", number])
    if how in ("moved", "standard"):
        fd = os.dup(0)
    if how == "moved":
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    connection = socket.socket(fileno=fd)
    if how == "peeks":
        kept.append(connection.recvmsg(1, socket.CMSG_LEN(4), socket.MSG_PEEK))
    if how in ("passed", "peeks"):
        connection = socket.socket(fileno=socket.recv_fds(connection, 1, 1)[1][0])
    take_over(connection)


def command(how: str, fd: int) -> list[str]:
    os.set_inheritable(fd, True)
    return [*SELF, "heir", how, str(fd)]


def without_library() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}


def by_rights(connection: socket.socket, how: str = "passed", env: dict[str, str] | None = None) -> None:
    ours, theirs = socket.socketpair()
    kept.append(ours)
    subprocess.Popen(command(how, theirs.fileno()), pass_fds=[theirs.fileno()], env=env)
    socket.send_fds(ours, [b"x"], [connection.fileno()])


def by_rights_and_kept(connection: socket.socket) -> None:
    by_rights(connection)
    sys.stdin.readline()


def by_exec(connection: socket.socket, how: str = "inherited") -> None:
    os.execv(sys.executable, command(how, connection.fileno()))


def by_exec_along_the_path(connection: socket.socket) -> None:
    os.environ["PATH"] = f"/no/such/place:{os.path.dirname(sys.executable)}"
    os.execvp(os.path.basename(sys.executable), command("inherited", connection.fileno()))


def after_a_failed_exec(connection: socket.socket) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.execv("/no/such/program", command("inherited", connection.fileno()))
    take_over(connection)


def by_fork(connection: socket.socket) -> None:
    if os.fork() == 0:
        by_exec(connection)


def by_vfork(connection: socket.socket, *before: str, env: dict[str, str] | None = None) -> None:
    subprocess.Popen([*before, *command("inherited", connection.fileno())], close_fds=True,
                     pass_fds=[connection.fileno()], env=env)


def watch_with_lent_set(connection: socket.socket, child: list[str]) -> None:
    """The child closes its copy of the connection before it execs."""
    events = select.epoll()
    events.register(connection, select.EPOLLIN)
    connection.sendall(connection.recv(MESSAGE - FIRST_PART, socket.MSG_WAITALL))
    for turn in itertools.count():
        if turn == 100:
            subprocess.Popen(child, pass_fds=[events.fileno()])
        assert events.poll() == [(connection.fileno(), select.EPOLLIN)]
        if not connection.recv(1, socket.MSG_PEEK):
            return
        answer(connection, 1)


WAYS: dict[str, Callable[[socket.socket], object]] = {
    "rights": by_rights,
    "exec": by_exec,
    "exec_twice": lambda connection: by_exec(connection, "again"),
    "exec_along_the_path": by_exec_along_the_path,
    "fork": by_fork,
    "vfork": by_vfork,
    "spawn": lambda connection: os.posix_spawn(
        sys.executable, command("inherited", connection.fileno()), os.environ),
    "moved_from_stdin": lambda connection: subprocess.Popen(command("moved", 0), stdin=connection.fileno()),
    "set_once_inherited": lambda connection: watch_with_lent_set(connection, ["true"]),
    "kept": by_rights_and_kept,
    "failed_exec": after_a_failed_exec,
    "still_stdin": lambda connection: subprocess.Popen(command("standard", 0), stdin=connection.fileno()),
    "peeked_at": lambda connection: by_rights(connection, "peeks"),
    "unseen_receiver": lambda connection: by_rights(connection, env=without_library()),
    "unseen_heir": lambda connection: by_vfork(connection, env=without_library()),
    "unseen_go_between": lambda connection: by_vfork(connection, "busybox", "sh", "-c", '"$@"; true', "sh"),
    "set_still_inherited": lambda connection: watch_with_lent_set(connection, ["sleep", "600"]),
}


def first_holder(way: str, rounds: str) -> None:
    with socket.create_server(("", PORT)) as listener, listener.accept()[0] as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answer(connection, int(rounds))
        connection.sendall(b"tag" + connection.recv(FIRST_PART, socket.MSG_WAITALL))
        WAYS[way](connection)
    signal.pause()


if __name__ == "__main__":
    (heir if sys.argv[1] == "heir" else first_holder)(*sys.argv[2:])
