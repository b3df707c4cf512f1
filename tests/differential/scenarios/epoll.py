"""Each epoll set reports what the kernel would, with no lost edge."""

import os
import select
import socket
import threading
from functools import partial
from select import EPOLLET, EPOLLEXCLUSIVE, EPOLLIN, EPOLLONESHOT, EPOLLOUT, EPOLLRDHUP

from differential import actions
from differential.actions import PATIENCE, QUIET, await_bytes, await_event, events, names, pattern, receive
from differential.libc import EPOLL_EVENT, buffer, c, packed
from differential.stage import scenario

ADD, DELETE, MODIFY = 1, 2, 3


def watching(subject, mask):
    poller = select.epoll()
    poller.register(subject, mask)
    return poller


def ready(poller, timeout=PATIENCE):
    return [names(mask) for _, mask in poller.poll(timeout)]


@scenario(mode=["level", "edge", "oneshot", "exclusive"], create=["epoll_create", "epoll_create1"])
def triggers(t, mode, create):
    s, peer = t.connection()
    mask = EPOLLIN | {"level": 0, "edge": EPOLLET, "oneshot": EPOLLONESHOT, "exclusive": EPOLLEXCLUSIVE}[mode]
    poller = select.epoll.fromfd(c[create](1 if create == "epoll_create" else 0))
    poller.register(s, mask)
    t(ready, poller, QUIET)
    peer.later("sendall", b"one")
    t(ready, poller)
    peer.result()
    t(ready, poller, QUIET)
    peer.sendall(b"two")
    await_bytes(s, 6)
    t(ready, poller, QUIET)
    t(s.recv, 2)
    t(ready, poller, QUIET)
    t(poller.modify, s, mask)
    t(ready, poller, QUIET)
    t(s.recv, 100)
    t(ready, poller, QUIET)


@scenario()
def control_errors_and_user_data(t):
    s, _ = t.connection_in_use()
    poller, out = select.epoll(), buffer(64)
    event = packed(EPOLL_EVENT, EPOLLIN, 0xFFFFFFFF_FFFFFFFF)
    for operation in (MODIFY, DELETE, 9, ADD, ADD):
        t(c.epoll_ctl, poller, operation, s, event)
    t(c.epoll_ctl, poller, MODIFY, s, None)
    t(c.epoll_ctl, s, ADD, poller, event)
    t(c.epoll_ctl, 900, ADD, s, event)
    t(c.epoll_ctl, poller, MODIFY, s, packed(EPOLL_EVENT, EPOLLIN | EPOLLEXCLUSIVE, 0))
    t.note(c.epoll_wait(poller, out, 4, 0), out.raw[:12])
    t(c.epoll_wait, poller, out, 0, 0)
    t(c.epoll_wait, s, out, 1, 0)
    t(c.epoll_ctl, poller, DELETE, s, None)
    t(ready, poller, 0)
    t(c.epoll_ctl, poller, ADD, s, packed(EPOLL_EVENT, EPOLLOUT, 0))
    t.note(c.epoll_wait(poller, out, 4, 0), out.raw[:12])
    t(c.epoll_wait, poller, None, 1, 0)


@scenario()
def repeated_changes_reach_the_right_registration(t):
    """Through numbers that are 512 apart, and a number that passes to another socket."""
    s, _ = t.connection_in_use()
    other, _ = t.connection()
    low, high = os.dup2(s.fileno(), 200), os.dup2(s.fileno(), 712)
    poller = watching(low, EPOLLIN)
    poller.register(high, EPOLLIN)
    for fd, mask in [(low, EPOLLOUT), (low, 0), (high, EPOLLIN), (low, EPOLLOUT), (high, 0), (low, EPOLLIN)]:
        poller.modify(fd, mask)
        t.note(sorted(poller.poll(0)))
    poller.unregister(low)
    os.dup2(other.fileno(), low)
    t(poller.modify, low, EPOLLOUT)
    poller.register(low, EPOLLIN | EPOLLOUT)
    t.note(poller.poll(0))


@scenario(order=["abc", "cab", "cba", "bab", "ta", "at", "btc", "tcb", "ut", "tu"])
def events_come_in_the_order_of_their_bytes(t, order):
    """One thread sends on lanes; on `t`, which has left its lane; and on `u`, a Unix socket."""
    listener, ends = t.listener(), {}
    for name in "abct":
        sender = actions.connect(listener.getsockname())
        ends[name] = sender, actions.accept(listener)
    for name in "tabc" * 2:
        t.prove_lane(*ends[name])
    ends["u"] = socket.socketpair()
    poller = select.epoll()
    for _, receiver in ends.values():
        poller.register(receiver, EPOLLIN)
    c.fdopen(os.dup(ends["t"][0].fileno()), b"w")
    by_fd = {receiver.fileno(): name for name, (_, receiver) in ends.items()}
    ends["t"][0].send(b"?")
    with t.meanwhile(actions.echo, ends["t"][1], 1):
        t(receive, ends["t"][0], 1)
    t.note(poller.poll(0))
    for name in order:
        ends[name][0].send(b"x")
    for name in order:
        await_bytes(ends[name][1], order.count(name))
    t.note([by_fd[fd] for fd, _ in poller.poll(PATIENCE)])


@scenario(edge=[False, True])
def registered_before_connect(t, edge):
    listener = t.remote_listener()
    s = actions.no_delay(socket.socket())
    s.setblocking(False)
    poller = watching(s, EPOLLIN | EPOLLOUT | EPOLLET * edge)
    t(ready, poller)
    t(s.connect_ex, listener.getsockname())
    peer = listener.do(actions.accept)
    t(ready, poller)
    t.prove_lane(s, peer)
    ready(poller, 0)
    peer.sendall(b"data")
    await_bytes(s, 4)
    t.note(ready(poller), s.recv(9))


@scenario(edge=[False, True])
def hang_up_alone(t, edge):
    s, peer = t.connection_in_use()
    poller = watching(s, EPOLLRDHUP | EPOLLET * edge)
    t(ready, poller, QUIET)
    peer.later("shutdown", socket.SHUT_WR)
    t.note(ready(poller), ready(poller, QUIET), s.recv(100))


@scenario()
def one_socket_in_two_sets_and_twice_in_one(t):
    s, peer = t.connection()
    duplicate = s.dup()
    edge, level = watching(s, EPOLLIN | EPOLLET), watching(s, EPOLLIN)
    level.register(duplicate, EPOLLIN | EPOLLOUT)
    for _ in range(2):
        peer.later("sendall", b"x")
        t.note(ready(edge), sorted(ready(level)), ready(edge, 0))
        peer.result()
    level.close()
    peer.later("sendall", b"x")
    t(ready, edge)


@scenario()
def a_registration_lasts_until_the_last_close(t):
    s, peer = t.connection()
    poller, duplicate = watching(s, EPOLLIN), s.dup()
    s.close()
    peer.later("sendall", b"x")
    t(ready, poller)
    peer.result()
    duplicate.close()
    t(ready, poller, QUIET)
    again, other_peer = t.connection()
    other_peer.sendall(b"y")
    t(ready, poller, QUIET)
    t(poller.register, again, EPOLLIN)
    t(ready, poller)


@scenario(edge=[False, True])
def a_registration_lasts_while_the_socket_is_being_passed(t, edge):
    s, peer = t.connection()
    poller, channel = watching(s, EPOLLIN | EPOLLET * edge), socket.socketpair()
    socket.send_fds(channel[0], [b"x"], [s.fileno()])
    s.close()
    peer.later("sendall", b"x")
    t(ready, poller)


@scenario(outer=["epoll", "poll", "select", "duplicate"], nested=["before", "after"])
def nested_sets(t, outer, nested):
    s, peer = t.connection()
    inner = select.epoll()

    def make_wait():
        if outer == "epoll":
            return partial(ready, watching(inner, EPOLLIN))
        if outer == "duplicate":
            return partial(ready, select.epoll.fromfd(os.dup(inner.fileno())))
        if outer == "poll":
            return partial(events, inner, select.POLLIN)
        return lambda timeout: len(select.select([inner], [], [], timeout)[0])
    if nested == "before":
        wait = make_wait()
        wait(0)
    inner.register(s, EPOLLIN)
    peer.sendall(b"early")
    await_bytes(s, 5)
    if nested == "after":
        wait = make_wait()
    t.note(wait(PATIENCE), ready(inner), s.recv(9), wait(QUIET))
    peer.later("sendall", b"late")
    t.note(wait(PATIENCE), ready(inner), s.recv(9))


@scenario(change=["add", "modify", "rearm"])
def another_thread_changes_the_set(t, change):
    s, _ = t.connection_in_use()
    poller = select.epoll()
    if change != "add":
        poller.register(s, EPOLLIN | EPOLLONESHOT if change == "rearm" else 0)
        ready(poller, 0)
    with t.meanwhile(poller.register if change == "add" else poller.modify, s, EPOLLIN):
        t(ready, poller)


@scenario()
def a_writable_edge_follows_every_eagain(t):
    s, peer = t.connection()
    s.setblocking(False)
    poller, data = watching(s, EPOLLOUT | EPOLLET), memoryview(pattern(12_000_000))
    peer.later(receive, len(data))
    while data:
        try:
            data = data[s.send(data):]
        except BlockingIOError:
            assert ready(poller)
    t(peer.result)


def send_in_bursts(connection, data):
    for offset in range(0, len(data), 50_000):
        connection.sendall(data[offset:offset + 50_000])
        if offset % 500_000 == 0 and os.fork() == 0:
            os._exit(0)
    connection.close()


@scenario()
def a_short_read_means_drained_across_switches(t):
    """As in nginx and libuv, a short read is followed by a wait, not by another read."""
    s, peer = t.connection()
    s.setblocking(False)
    poller, data = watching(s, EPOLLIN | EPOLLRDHUP | EPOLLET), bytearray()
    peer.begin(send_in_bursts, pattern(5_000_000))
    while len(data) < 5_000_000:
        assert ready(poller)
        while True:
            try:
                data += (more := s.recv(30000))
            except BlockingIOError:
                break
            if len(more) < 30000:
                break
    t.note(bytes(data))


@scenario()
def a_small_event_array_takes_turns(t):
    connections = [t.connection_in_use()[0] for _ in range(3)]
    out, into = os.pipe()
    os.write(into, b"x")
    poller = watching(out, EPOLLIN)
    for s in connections:
        poller.register(s, EPOLLIN)
    t.note(len({poller.poll(PATIENCE, 1)[0][0] for _ in range(400)}), len(ready(poller)))


@scenario()
def threads_share_a_oneshot_set(t):
    s, peer = t.connection()
    poller, (out, into) = watching(s, EPOLLIN | EPOLLONESHOT), os.pipe()
    poller.register(out, EPOLLIN)
    inside, overlaps = threading.Lock(), []

    def work():
        while poller.poll(PATIENCE, 1)[0][0] != out:
            if not inside.acquire(blocking=False):
                overlaps.append(True)
                continue
            s.sendall(s.recv(100))
            inside.release()
            poller.modify(s, EPOLLIN | EPOLLONESHOT)
    workers = [threading.Thread(target=work) for _ in range(4)]
    for worker in workers:
        worker.start()
    t(peer.do, actions.ping, 1000)
    os.write(into, b"stop")
    for worker in workers:
        worker.join()
    t.note(overlaps)


@scenario(user=["child", "parent"])
def a_set_shared_by_fork(t, user):
    s, peer = t.connection()
    poller = watching(s, EPOLLIN | EPOLLET)

    def serve():
        peer.later("sendall", b"data")
        t.note(ready(poller), s.recv(9))
        peer.result()
    t.reap(t.child(serve if user == "child" else poller.close))
    t.prove_lane(s, peer)
    serve()


@scenario()
def a_child_deletes_the_parents_registration(t):
    s, peer = t.connection()
    poller = watching(s, EPOLLIN)
    t.reap(t.child(lambda: poller.unregister(s)))
    peer.sendall(b"x")
    await_event(s, select.POLLIN)
    t(ready, poller, QUIET)
    t(poller.register, s, EPOLLIN)
    t(ready, poller)
