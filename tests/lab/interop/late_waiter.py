"""late_waiter.py ROLE ADDRESS PORT: one connection for each kind of wait, on which each end sends one byte.
A wait must say "readable" once that has come, and not before.

The roles `serve`, `fork` and `connect` wait first and speak later; `hurry` connects and speaks at once."""

import os
import select
import socket
import sys

SILENCE = 0.5
role, where = sys.argv[1], (sys.argv[2], int(sys.argv[3]))


def by_select(end):
    return lambda: select.select([end], [], [], SILENCE)[0]


def by_poll(end):
    waits = select.poll()
    waits.register(end, select.POLLIN)
    return lambda: waits.poll(SILENCE * 1000)


def by_epoll(end, trigger=0):
    waits = select.epoll()
    waits.register(end, select.EPOLLIN | trigger)
    return lambda: waits.poll(SILENCE)


def by_edge(end):
    return by_epoll(end, select.EPOLLET)


def converse(end, way):
    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    is_readable = way(end)
    is_heard = role != "hurry" and is_readable() and end.recv(1, socket.MSG_DONTWAIT) == b"?"
    end.sendall(b"?")
    if not is_heard:
        assert any(is_readable() for _ in range(40)), "no event"
        assert end.recv(1, socket.MSG_DONTWAIT) == b"?"


def converse_in_child(end, way):
    child = os.fork()
    if child == 0:
        converse(end, way)
        os._exit(0)
    end.close()
    assert os.waitpid(child, 0)[1] == 0


listener = socket.create_server(where) if role in ("serve", "fork") else None
for kind in by_select, by_poll, by_epoll, by_edge:
    with listener.accept()[0] if listener else socket.create_connection(where) as connection:
        (converse_in_child if role == "fork" else converse)(connection, kind)
        if role == "hurry" and kind is by_edge:
            # Its FIN would be an edge.
            connection.recv(1)
    print(kind.__name__, flush=True)
