"""Sockets shared between threads."""

import collections
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

from differential import actions
from differential.actions import pattern, receive
from differential.libc import c, native
from differential.stage import scenario
from differential.waits import Wait


@scenario(call=["recv", "poll", "select", "epoll_wait"], how=["SHUT_RD", "SHUT_RDWR"])
def shutdown_wakes_a_reader(t, call, how):
    s, _ = t.connection()
    with t.meanwhile(s.shutdown, getattr(socket, how)):
        t(Wait(call, s))


@scenario()
def shutdown_wakes_a_writer(t):
    s, peer = t.connection()
    data = pattern(20_000_000)

    def shut_once_it_has_begun():
        peer.do(actions.await_bytes, 1)
        s.shutdown(socket.SHUT_WR)
    with t.meanwhile(shut_once_it_has_begun):
        sent = s.send(data)
    t.note(0 < sent < len(data), peer.do(receive) == data[:sent])


@scenario()
def close_leaves_a_blocked_read_running(t):
    s, peer = t.connection()

    def close_then_feed():
        actions.await_sleep(os.getpid())
        s.close()
        peer.sendall(b"still delivered")
    with t.meanwhile(close_then_feed):
        t(Wait("recv", s))
    t(peer.recv, 9)


@scenario()
def close_as_java_does(t):
    """The descriptor is overwritten with a half-closed socket, and its blocked thread is signalled."""
    s, peer = t.connection()
    marker, _ = socket.socketpair()
    marker.shutdown(socket.SHUT_RDWR)
    c.signal(signal.SIGUSR1, native.address("count_signal"))
    c.siginterrupt(signal.SIGUSR1, True)
    blocked = threading.get_ident()

    def close():
        actions.await_sleep(os.getpid())
        os.dup2(marker.fileno(), s.fileno())
        signal.pthread_kill(blocked, signal.SIGUSR1)
    with t.meanwhile(close):
        t(Wait("read", s))
    t.note(s.recv(9), peer.recv(9))


@scenario()
def one_thread_reads_while_another_writes(t):
    s, peer = t.connection()
    peer.begin(actions.echo)
    with t.meanwhile(s.sendall, pattern(20_000_000)):
        t(receive, s, 20_000_000)


@scenario()
def small_writes_of_many_threads_stay_whole(t):
    s, peer = t.connection()
    peer.begin(receive)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda letter: [s.send(b"%c%7d" % (letter, number)) for number in range(1500)],
                      b"abcd"))
    s.close()
    data, streams = peer.result(), collections.defaultdict(list)
    for offset in range(0, len(data), 8):
        streams[data[offset]].append(int(data[offset + 1:offset + 8]))
    t.note(len(streams), all(numbers == list(range(1500)) for numbers in streams.values()))


def send_and_close(connection, data):
    for offset in range(0, len(data), 1000):
        connection.sendall(data[offset:offset + 1000])
    connection.close()


@scenario()
def many_readers_get_each_byte_once(t):
    s, peer = t.connection()
    peer.later(send_and_close, pattern(500_000))
    with ThreadPoolExecutor(4) as pool:
        t.note(bytes(sorted(b"".join(pool.map(receive, [s] * 4)))))


@scenario()
def fork_while_other_threads_are_busy(t):
    s, peer = t.connection()
    peer.begin(actions.echo)
    with ThreadPoolExecutor(1) as pool:
        pings = pool.submit(actions.ping, s, 3000)
        while not pings.done():
            os.waitpid(t.child(s.close), 0)
        t(pings.result)
