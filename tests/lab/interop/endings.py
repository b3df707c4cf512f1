"""endings.py serve|connect ADDRESS PORT usersmc|kernel: the ways to end a connection, and urgent data.

Each scene has an actor and a witness, and its own connection. Prints what this end saw, as JSON.
"""

import errno
import json
import os
import select
import socket
import struct
import sys
import time

from kernel_smc import kernel_socket

role, address, port, kind = sys.argv[1:]
new_socket = kernel_socket if kind == "kernel" else socket.socket
if role == "serve":
    listener = new_socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind((address, int(port)))
    listener.listen()


def connection():
    if role == "serve":
        end = listener.accept()[0]
    else:
        end = new_socket()
        end.connect((address, int(port)))
    end.sendall(b"?")
    assert end.recv(1) == b"?"
    return end


def outcome(end):
    try:
        data = end.recv(100).decode()
        # After an abort Linux's AF_SMC reads as an end of file, and has the error only here.
        error = end.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) if kind == "kernel" and not data else 0
        return errno.errorcode[error] if error else data
    except OSError as error:
        return errno.errorcode[error.errno]


def abort(end, acts):
    if not acts:
        return outcome(end)
    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def close_with_unread_bytes(end, acts):
    if not acts:
        end.sendall(b"never read")
        return outcome(end)
    select.select([end], [], [])


def reset_in_mid_send(end, acts):
    """The send returns what it has moved, and leaves the error for the next call."""
    if not acts:
        assert 0 < end.send(bytes(1 << 24)) < 1 << 24
        return outcome(end)
    select.select([end], [], [])


def urgent(end, acts):
    if acts:
        end.send(b"ab!", socket.MSG_OOB)
        end.sendall(b"cd")
        assert outcome(end) == ""
        return None
    waiter = select.poll()
    waiter.register(end, select.POLLPRI)
    waiter.poll()
    urgent_byte = end.recv(1, socket.MSG_OOB).decode()
    return [outcome(end), urgent_byte, outcome(end)]


def escape(end, acts):
    if acts:
        ends = socket.socketpair()
        socket.send_fds(ends[0], [b"x"], [end.fileno()])
    return outcome(end)


def fork(end, acts):
    """The child cannot use the connection, and the parent keeps it."""
    if not acts:
        end.sendall(end.recv(100))
        return None
    child = os.fork()
    if child == 0:
        os._exit(getattr(errno, outcome(end)))
    in_child = errno.errorcode[os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]
    end.sendall(b"still here")
    return [in_child, outcome(end)]


def fork_with_epoll(end, acts):
    """As a Redis snapshot does: the parent goes on waiting in a set that the child has too."""
    if not acts:
        for _ in range(2):
            end.sendall(end.recv(100))
        return None
    waiter = select.epoll()
    waiter.register(end, select.EPOLLIN)
    hold, release = os.pipe()
    child = os.fork()
    if child == 0:
        os._exit(len(os.read(hold, 1)))

    def echoed(word):
        end.sendall(word)
        return outcome(end) if waiter.poll(20) else "no event"

    beside_child = echoed(b"beside")
    os.write(release, b"x")
    os.waitpid(child, 0)
    return [beside_child, echoed(b"after")]


def exit(end, acts):
    """The writer is on its way out before its peer reads."""
    if acts:
        end.sendall(bytes(100_000))
        return None
    time.sleep(1)
    return sum(iter(lambda: len(end.recv(65536)), 0))


seen = {}
for scene, actors in [(abort, ["usersmc"]), (close_with_unread_bytes, ["usersmc", "kernel"]),
                      (reset_in_mid_send, ["kernel"]), (urgent, ["usersmc", "kernel"]), (escape, ["usersmc"]),
                      (fork, ["usersmc"]), (fork_with_epoll, ["usersmc"]), (exit, ["usersmc"])]:
    for actor in actors:
        with connection() as current:
            result = scene(current, actor == kind)
        if result is not None:
            seen[scene.__name__.replace("_", " ")] = result
print(json.dumps(seen))
