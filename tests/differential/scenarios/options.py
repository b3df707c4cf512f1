"""Socket options and ioctls describe the program's stream, and show nothing of ours."""

import fcntl
import os
import select
import signal
import socket
import struct
import termios
import time
from socket import IPPROTO_TCP, SOL_SOCKET

from differential.actions import (PATIENCE, QUIET, await_bytes, await_event, echo, events, fill, pattern,
                                  ping, queued, receive)
from differential.libc import buffer, c, packed, timeval
from differential.stage import scenario
from support.waiting import wait_until

SO_PEEK_OFF, SO_BUF_LOCK, TCP_INQ, SIOCOUTQNSD = 42, 72, 36, 0x894B


def settings(s):
    return [s.getsockopt(level, option, 16) for level, option in (
        (SOL_SOCKET, socket.SO_LINGER), (SOL_SOCKET, socket.SO_RCVLOWAT), (SOL_SOCKET, SO_BUF_LOCK),
        (SOL_SOCKET, socket.SO_ERROR), (SOL_SOCKET, socket.SO_TYPE), (SOL_SOCKET, socket.SO_PROTOCOL),
        (SOL_SOCKET, socket.SO_RCVTIMEO), (SOL_SOCKET, socket.SO_SNDTIMEO), (IPPROTO_TCP, socket.TCP_NODELAY),
        (IPPROTO_TCP, socket.TCP_CORK),
        (IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT))] + [fcntl.fcntl(s, fcntl.F_GETFL)]


@scenario(chosen=[False, True])
def settings_survive_a_take_back(t, chosen):
    s, peer = t.connection()
    if chosen:
        s.setsockopt(SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 7))
        s.setsockopt(SOL_SOCKET, socket.SO_SNDBUF, 4096)
        s.setsockopt(SOL_SOCKET, socket.SO_RCVBUF, 100_000)
        s.setsockopt(IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 1000)

    def look():
        sizes = [s.getsockopt(SOL_SOCKET, option) for option in (socket.SO_SNDBUF, socket.SO_RCVBUF)]
        t.note(settings(s), sizes if chosen else None)
    look()
    s.sendall(b"unread")
    t.reap(t.child(look))
    look()
    t.finish(s, peer)


@scenario()
def short_buffers_truncate(t):
    s, _ = t.connection()
    for size in (0, 1, 3, 6, 64):
        for level, option in ((SOL_SOCKET, socket.SO_LINGER), (SOL_SOCKET, socket.SO_RCVLOWAT),
                              (SOL_SOCKET, socket.SO_ERROR), (IPPROTO_TCP, socket.TCP_INFO)):
            value, length = buffer(b"\xaa" * 80), packed("I", size)
            t.note(t(c.getsockopt, s, level, option, value, length), length.raw, value.raw[0],
                   value.raw[size:])
        for call in ("getsockname", "getpeername"):
            value, length = buffer(b"\xaa" * 80), packed("I", size)
            t.note(t(c[call], s, value, length), length.raw, value.raw[:2], value.raw[max(size, 16):])
        t(c.setsockopt, s, SOL_SOCKET, socket.SO_LINGER, bytes(64), size)
    t(c.getsockopt, s, SOL_SOCKET, socket.SO_LINGER, None, packed("I", 8))
    t(c.getsockopt, s, SOL_SOCKET, socket.SO_LINGER, buffer(8), None)
    t(c.getsockopt, s, SOL_SOCKET, socket.SO_LINGER, buffer(8), packed("i", -1))
    t(c.setsockopt, s, SOL_SOCKET, socket.SO_LINGER, None, 8)
    t(c.ioctl, s, termios.FIONREAD, None)


@scenario()
def queue_lengths(t):
    s, peer = t.connection()
    t.note(queued(s))
    for total in (1, 1001, 2001):
        peer.sendall(bytes(total - queued(s)))
        await_bytes(s, total)
        t.note(queued(s))
    t.note(len(s.recv(500)), queued(s))
    # Bytes that have reached the peer are no longer ours, whether or not it has read them.
    s.sendall(bytes(1000))
    wait_until(lambda: queued(s, termios.TIOCOUTQ) == 0, "SIOCOUTQ to reach 0", PATIENCE)
    t.note(queued(s, SIOCOUTQNSD), peer.do(queued))


@scenario()
def tcp_info_counts_the_programs_bytes(t):
    s, peer = t.connection()

    def counters():
        wait_until(lambda: queued(s, termios.TIOCOUTQ) == 0, "SIOCOUTQ to reach 0", PATIENCE)
        info = s.getsockopt(IPPROTO_TCP, socket.TCP_INFO, 232)
        return info[0], *struct.unpack_from("QQ", info, 120)
    before = counters()
    peer.begin(echo, 5000)
    s.sendall(bytes(5000))
    receive(s, 5000)
    state, acked, received = counters()
    t.note(state, acked - before[1], received - before[2])


@scenario()
def low_water_mark(t):
    s, peer = t.connection()
    s.setsockopt(SOL_SOCKET, socket.SO_RCVLOWAT, 10)
    peer.sendall(b"1234")
    await_bytes(s, 4)
    t.note(events(s, select.POLLIN, QUIET), s.recv(2, socket.MSG_DONTWAIT))
    peer.later("sendall", b"567890abcdef")
    t(events, s, select.POLLIN, PATIENCE)
    peer.result()
    t(s.recv, 12)
    peer.later("sendall", b"ghijklmnopqr")
    t(s.recv, 100)
    peer.result()
    peer.sendall(b"end")
    peer.later("close")
    t(s.recv, 100)


@scenario()
def low_water_mark_above_a_ring(t):
    s, peer = t.connection()
    s.setsockopt(SOL_SOCKET, socket.SO_RCVLOWAT, 400_000)
    peer.begin("sendall", pattern(400_000))
    t(events, s, select.POLLIN, PATIENCE)
    s.setsockopt(SOL_SOCKET, socket.SO_RCVLOWAT, 1)
    t(receive, s, 400_000)


@scenario()
def receive_timeout(t):
    s, peer = t.connection()
    s.setsockopt(SOL_SOCKET, socket.SO_RCVTIMEO, timeval(0.1))
    start = time.monotonic()
    t(s.recv, 10)
    t.note(time.monotonic() - start > 0.09)
    peer.sendall(b"part")
    await_bytes(s, 4)
    t(s.recv, 10, socket.MSG_WAITALL)
    s.setsockopt(SOL_SOCKET, socket.SO_RCVTIMEO, timeval(0))
    peer.begin("sendall", b"late", delay=0.2)
    t(s.recv, 10)


@scenario()
def send_timeout(t):
    s, peer = t.connection()
    s.setsockopt(SOL_SOCKET, socket.SO_SNDTIMEO, timeval(0.2))
    data = pattern(20_000_000)
    sent = s.send(data)
    t.note(0 < sent < len(data))
    try:
        while True:
            sent += s.send(data[sent:sent + 1_000_000])
    except BlockingIOError:
        s.close()
    t.note(peer.do(receive) == data[:sent])


@scenario()
def a_full_socket_becomes_writable_again(t):
    s, peer = t.connection()
    count = fill(s)
    t.note(count > 1_000_000, events(s))
    peer.later(receive, count)
    t(events, s, select.POLLOUT, PATIENCE)
    t.note(peer.result() == bytes(count))
    t.prove_lane(s, peer)


@scenario(how=["fcntl", "fcntl64", "__fcntl", "ioctl", "duplicate", "child"])
def every_holder_sees_o_nonblock(t, how):
    s, peer = t.connection()

    def change(on):
        if how == "ioctl":
            c.ioctl(s, termios.FIONBIO, packed("i", on))
        elif how == "duplicate":
            with s.dup() as duplicate:
                os.set_blocking(duplicate.fileno(), not on)
        elif how == "child":
            t.reap(t.child(lambda: os.set_blocking(s.fileno(), not on)))
            if not on:
                t.prove_lane(s, peer)
        else:
            c[how](s, fcntl.F_SETFL, os.O_NONBLOCK * on)
    change(True)
    t(c.read, s, buffer(9), 9)
    change(False)
    peer.later("sendall", b"waited")
    t(s.recv, 9)


@scenario(how=["fcntl", "ioctl"])
def signal_driven_input(t, how):
    s, peer = t.connection()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
    fcntl.fcntl(s, fcntl.F_SETOWN, os.getpid())
    if how == "fcntl":
        fcntl.fcntl(s, fcntl.F_SETFL, os.O_ASYNC)
    else:
        c.ioctl(s, termios.FIOASYNC, packed("i", 1))
    peer.sendall(b"ring")
    t.note(signal.sigtimedwait([signal.SIGIO], PATIENCE) is not None, s.recv(9))


@scenario(option=["inq", "peek_offset"])
def options_that_change_what_a_read_returns(t, option):
    s, peer = t.connection()
    t(s.setsockopt, *((IPPROTO_TCP, TCP_INQ, 1) if option == "inq" else (SOL_SOCKET, SO_PEEK_OFF, 0)))
    peer.sendall(b"0123456789")
    await_event(s, select.POLLIN)
    for flags in (socket.MSG_PEEK, socket.MSG_PEEK, 0):
        t(s.recvmsg, 3, 100, flags)


@scenario(room=[0, 16, 18, 20, 100])
def tcp_inq_counts_the_bytes_on_a_lane(t, room):
    s, peer = t.connection()
    t(s.setsockopt, IPPROTO_TCP, TCP_INQ, 1)
    t.prove_lane(s, peer)
    peer.sendall(b"0123456789")
    await_bytes(s, 10)
    for size, flags in ((3, socket.MSG_PEEK), (3, 0), (99, 0)):
        t(s.recvmsg, size, room, flags)
    peer.sendall(b"last")
    peer.shutdown(socket.SHUT_WR)
    await_event(s, select.POLLRDHUP)
    for size in (1, 99, 99):
        t(s.recvmsg, size, room)


@scenario(option=["SO_RCVTIMEO", "SO_SNDTIMEO"])
def a_negative_timeout_never_waits(t, option):
    s, _ = t.connection()
    t(s.setsockopt, SOL_SOCKET, getattr(socket, option), struct.pack("ll", -1, 0))
    t(s.getsockopt, SOL_SOCKET, getattr(socket, option), 16)
    t(s.recv, 1) if option == "SO_RCVTIMEO" else t(s.sendall, bytes(64 << 20))


@scenario()
def a_user_timeout_is_reported_as_one(t):
    s, _ = t.connection()
    s.setsockopt(IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 300)
    t(s.sendall, bytes(64 << 20))
    t(s.send, b"x")


@scenario(option=[29, 35, 37, 63, 64, 65])
def every_timestamp_option_gives_timestamps(t, option):
    s, peer = t.connection()
    s.setsockopt(SOL_SOCKET, option, 24 if option in (37, 65) else 1)

    def stamps():
        peer.sendall(b"x")
        return [part[:2] for part in s.recvmsg(1, 512)[1]]
    t.note(wait_until(stamps, "a timestamp", PATIENCE))


@scenario(kind=["timestamp", "invalid"])
def a_control_message_reaches_the_kernel(t, kind):
    s, peer = t.connection_in_use()
    t(s.sendmsg, [b"stamped"], [(SOL_SOCKET, 37 if kind == "timestamp" else 999, struct.pack("I", 2))])
    t(events, s, 0, PATIENCE if kind == "timestamp" else 0)
    t.finish(s, peer)


@scenario()
def a_cork_keeps_the_lane(t):
    s, peer = t.connection()
    for corked in (1, 0):
        s.setsockopt(IPPROTO_TCP, socket.TCP_CORK, corked)
        s.sendall(b"part")
    t(peer.do, receive, 8)
    t.prove_lane(s, peer)


@scenario()
def a_busy_connection_looks_busy_and_keeps_its_own_keepalive(t):
    s, peer = t.connection()

    def keepalive():
        return [s.getsockopt(SOL_SOCKET, socket.SO_KEEPALIVE),
                *(s.getsockopt(IPPROTO_TCP, name) for name in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL))]
    start = time.monotonic()
    peer.begin(echo)
    while time.monotonic() < start + 2.5:
        ping(s, 1)
        time.sleep(0.01)
    info = s.getsockopt(IPPROTO_TCP, socket.TCP_INFO, 104)
    sent, _, received, acknowledged = struct.unpack_from("4I", info, 44)
    t.note(max(sent, received, acknowledged) < 1500, keepalive())
    s.setsockopt(IPPROTO_TCP, socket.TCP_KEEPIDLE, 77)
    t.note(keepalive())
    t.reap(t.child(lambda: t.note(keepalive())))


@scenario(option=["zero_copy", "tls"])
def an_option_that_does_nothing_yet_costs_no_lane(t, option):
    so_zerocopy, tcp_ulp = 60, 31
    s, peer = t.connection()
    t(s.setsockopt, *((socket.SOL_SOCKET, so_zerocopy, 1) if option == "zero_copy" else
                      (socket.IPPROTO_TCP, tcp_ulp, b"tls")))
    t.prove_lane(s, peer)


@scenario()
def kernel_tls_encrypts_only_what_follows_its_keys(t):
    tcp_ulp, sol_tls, tls_tx, tls_1_2, aes_gcm_128 = 31, 282, 1, 0x303, 51
    s, peer = t.connection()
    t(s.setsockopt, socket.IPPROTO_TCP, tcp_ulp, b"tls")
    s.sendall(b"in the clear")
    t(s.setsockopt, sol_tls, tls_tx, struct.pack("HH", tls_1_2, aes_gcm_128) + bytes(36))
    s.sendall(b"secret")
    s.close()
    t(peer.do, receive)
