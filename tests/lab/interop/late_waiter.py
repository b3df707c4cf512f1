"""late_waiter.py serve|fork|connect ADDRESS PORT: one connection for each kind of wait, on which both ends
wait first and speak later. A wait that says "readable" must be followed by a byte."""

import os
import select
import socket
import sys

SILENCE = 0.5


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
    is_readable = way(end)
    heard = end.recv(1, socket.MSG_DONTWAIT) if is_readable() else None
    end.sendall(b"?")
    while heard is None:
        heard = end.recv(1, socket.MSG_DONTWAIT) if is_readable() else None
    assert heard == b"?"


def converse_in_child(end, way):
    child = os.fork()
    if child == 0:
        converse(end, way)
        os._exit(0)
    end.close()
    assert os.waitpid(child, 0)[1] == 0


role, where = sys.argv[1], (sys.argv[2], int(sys.argv[3]))
listener = None if role == "connect" else socket.create_server(where)
for kind in by_select, by_poll, by_epoll, by_edge:
    with listener.accept()[0] if listener else socket.create_connection(where) as connection:
        (converse_in_child if role == "fork" else converse)(connection, kind)
    print(kind.__name__, flush=True)
