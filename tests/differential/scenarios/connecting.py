"""Listening, accepting and connecting."""

import fcntl
import os
import select
import socket
import subprocess

from differential import actions
from differential.actions import await_event, receive
from differential.libc import buffer, c, packed
from differential.stage import scenario
from support.paths import helper


@scenario(defer=[0, 5])
def one_thread_connects_writes_and_accepts(t, defer):
    listener = t.listener()
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, defer)
    s = actions.connect(listener.getsockname())
    t(s.send, b"before accept")
    accepted = actions.accept(listener)
    t(receive, accepted, 13)
    t.prove_lane(s, accepted)
    s.sendall(actions.pattern(300_000))
    s.close()
    t(receive, accepted)


@scenario(flags=[None, 0, socket.SOCK_NONBLOCK.value, socket.SOCK_CLOEXEC.value])
def an_accepted_socket_has_only_the_flags_asked_for(t, flags):
    listener = t.listener()
    listener.setblocking(False)
    t(c.accept, listener, None, None)
    peer = t.puppet.call(actions.connect, listener.getsockname())
    await_event(listener, select.POLLIN)
    address, length = buffer(b"\xaa" * 16), packed("I", 2)
    fd = c["accept" if flags is None else "accept4"](listener, address, length, flags)
    t.note(fd, address.raw, length.raw, fcntl.fcntl(fd, fcntl.F_GETFL), fcntl.fcntl(fd, fcntl.F_GETFD))
    s = socket.socket(fileno=fd)
    s.setblocking(os.get_blocking(fd))
    t.prove_lane(s, peer)
    if not s.getblocking():
        t(s.recv, 9)


@scenario(call=["connect", "__connect"])
def busy_polling_during_connect(t, call):
    listener = t.remote_listener()
    host, port = listener.getsockname()
    address = packed("H", socket.AF_INET).raw + port.to_bytes(2, "big") + socket.inet_aton(host) + bytes(8)
    s = actions.no_delay(socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK))
    t(s.recv, 9)
    t(s.send, b"x")
    t(c[call], s, address, 16)
    t(s.recv, 9)
    await_event(s, select.POLLOUT)
    t(c[call], s, address, 16)
    t(c[call], s, address, 16)
    peer = listener.do(actions.accept)
    t.prove_lane(s, peer)
    peer.begin(actions.echo)
    into = buffer(1)
    for number in range(200):
        c.send(s, bytes([number]), 1, 0)
        while True:
            try:
                assert c.recv(s, into, 1, 0) == 1 and into.raw[0] == number
                break
            except BlockingIOError:
                os.sched_yield()


@scenario(blocking=[False, True])
def a_refused_socket_can_connect_again(t, blocking):
    listener = t.remote_listener()
    s = actions.no_delay(socket.socket())
    s.setblocking(blocking)
    t(s.connect, (t.address, 1))
    await_event(s, select.POLLOUT)
    t.note(actions.events(s), s.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
    if not blocking:
        t(s.connect, (t.address, 1))
    s.setblocking(True)
    s.connect(listener.getsockname())
    t.prove_lane(s, listener.do(actions.accept))


@scenario()
def a_mapped_address_pairs_with_its_ipv4_form(t):
    listener = t.remote_listener()
    s = actions.connect((f"::ffff:{t.address}", listener.getsockname()[1]))
    peer = listener.do(actions.accept)
    t.prove_lane(s, peer)
    t.note(s.getpeername()[0], peer.getpeername()[0])
    t.finish(s, peer)


@scenario()
def listeners_share_a_port(t):
    first = socket.create_server((t.address, 0), reuse_port=True)
    listeners = [first, socket.create_server(first.getsockname(), reuse_port=True)]
    for count in range(6):
        if count == 4:
            listeners.pop(0).close()
        peer = t.puppet.call(actions.connect, listeners[0].getsockname())
        s = actions.accept(select.select(listeners, [], [])[0][0])
        t.prove_lane(s, peer)
        t.finish(s, peer)


@scenario()
def a_client_is_gone_before_accept(t):
    listener = t.listener()
    peer = t.puppet.call(actions.connect, listener.getsockname())
    peer.sendall(b"left behind")
    peer.close()
    t(receive, listener.accept()[0])


@scenario()
def a_listener_closes_with_clients_in_its_queue(t):
    listener = t.remote_listener()
    s = actions.connect(listener.getsockname())
    s.sendall(b"never read")
    listener.close()
    t(s.recv, 9)


@scenario()
def a_socket_connects_to_itself(t):
    s = actions.no_delay(socket.socket())
    s.bind((t.address, 0))
    s.connect(s.getsockname())
    t(actions.ping, s, 500)


@scenario()
def fast_open(t):
    listener = t.remote_listener()
    s = socket.socket()
    t(s.sendto, b"in the first call", socket.MSG_FASTOPEN, listener.getsockname())
    t.finish(s, listener.do(actions.accept))


@scenario()
def the_same_four_tuple_again(t):
    listener = t.remote_listener()
    for _ in range(5):
        s = actions.no_delay(socket.socket())
        s.bind((t.address, 20000))
        s.connect(listener.getsockname())
        peer = listener.do(actions.accept)
        t.prove_lane(s, peer)
        actions.abort(s)
        t(peer.recv, 9)


@scenario(allocator=["glibc", "jemalloc"])
def calls_before_constructors_and_after_main(t, allocator):
    preload = os.environ.get("LD_PRELOAD", "") + (" libjemalloc.so.2" if allocator == "jemalloc" else "")
    result = subprocess.run([helper("differential/before_main")], capture_output=True,
                            env={**os.environ, "LD_PRELOAD": preload})
    t.note(result.returncode, result.stdout, result.stderr)
