"""Signals, handlers and thread cancellation."""

import collections
import ctypes
import os
import re
import resource
import signal
import socket
import struct
import time
from pathlib import Path

from differential import actions
from differential.actions import QUIET, await_bytes, pattern, receive
from differential.libc import buffer, c, native, packed, timeval
from differential.stage import scenario
from differential.waits import READS, Wait

WAITS = [*READS, "poll", "ppoll", "select", "pselect", "epoll_wait", "epoll_pwait"]


def interrupt_often(restart):
    """More than one signal, in case the first comes before the call."""
    c.signal(signal.SIGALRM, native.address("count_signal"))
    c.siginterrupt(signal.SIGALRM, not restart)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)


@scenario(call=WAITS, restart=[False, True])
def a_signal_interrupts_a_wait(t, call, restart):
    s, peer = t.connection()
    if restart and call in READS:
        peer.begin("sendall", b"restarted", delay=0.1)
    interrupt_often(restart)
    t(Wait(call, s))


@scenario(installer=["signal", "bsd_signal", "sysv_signal", "__sysv_signal", "sigset"])
def each_way_of_installing_a_handler(t, installer):
    s, peer = t.connection()
    handler, action = native.address("count_signal"), buffer(152)
    t(c[installer], signal.SIGUSR1, handler)
    c.sigaction(signal.SIGUSR1, None, action)
    t.note(struct.unpack_from("P", action)[0] == handler, struct.unpack_from("i", action, 136))
    peer.begin(signal_then_send, os.getpid())
    t(Wait("recv", s))
    t.note(native.signals_counted(), c[installer](signal.SIGUSR1, 0) == handler)


def signal_then_send(connection, pid):
    actions.await_sleep(pid)
    os.kill(pid, signal.SIGUSR1)
    time.sleep(0.3)
    connection.sendall(b"restarted")


@scenario()
def a_timeout_prevents_a_restart(t):
    s, _ = t.connection()
    s.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeval(10))
    interrupt_often(restart=True)
    t(Wait("recv", s))


@scenario(restart=[False, True])
def an_interrupted_transfer_returns_its_count(t, restart):
    s, peer = t.connection_in_use()
    data = pattern(20_000_000)
    interrupt_often(restart)
    t(c.recv, s, buffer(100), 100, socket.MSG_WAITALL)
    sent = c.send(s, data, len(data), 0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    s.close()
    t.note(0 < sent < len(data), peer.do(receive) == b"first " + data[:sent])


@scenario(call=["recv", "poll", "epoll_wait"])
def signals_without_a_handler_interrupt_nothing(t, call):
    s, peer = t.connection()
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    peer.later("sendall", b"undisturbed")
    t(Wait(call, s))


@scenario()
def no_thread_of_ours_takes_a_signal(t):
    t.connection()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(QUIET)
    t(signal.sigpending)


@scenario(call=["recv", "poll", "select", "epoll_wait"])
def a_signal_interrupts_a_spin(t, call):
    s, peer = t.connection()
    peer.begin(actions.echo)
    wait = Wait(call, s)
    # On TCP too, a signal that comes just before the call is slept through.
    t.note(native.signals_slept_through(s, *wait.for_native(), 20) < 5)


@scenario(call=["recv", "poll", "select", "epoll_wait"])
def a_handler_jumps_out_of_a_wait(t, call):
    s, peer = t.connection()
    wait = Wait(call, s)
    t(native.jump_out_of, *wait.for_native())
    t.prove_lane(s, peer)
    s.close()
    t(peer.recv, 9)


@scenario()
def a_handler_sends_on_the_interrupted_socket(t):
    s, peer = t.connection()
    peer.begin(receive)
    sent = native.send_under_signals(s, 500)
    s.close()
    counts = collections.Counter(peer.result())
    t.note(counts[ord("h")], counts[ord("m")] == sent, len(counts))


@scenario()
def a_handler_opens_connections(t):
    s, peer = t.connection()
    listener = t.listener()
    peer.begin(actions.echo)
    count = t(native.connect_under_signals, s, t.address.encode(), listener.getsockname()[1], 100)
    t.note({receive(listener.accept()[0]) for _ in range(count)})


ACTION_FLAGS = {"plain": 0, "onstack": 0x08000000, "nodefer": 0x40000000, "resethand": -0x80000000}


@scenario(action=ACTION_FLAGS, target=["thread", "process"])
def queued_signals_come_once_and_in_order(t, action, target):
    s, peer = t.connection()
    faults = native.receive_queued_signals(s, ACTION_FLAGS[action], target == "process", False)
    t.note(faults)
    assert faults == 0
    t.prove_lane(s, peer)


@scenario(target=["thread", "process"])
def queued_signals_that_only_a_wait_lets_in(t, target):
    s, peer = t.connection()
    faults = native.receive_queued_signals(s, 0, target == "process", True)
    t.note(faults)
    assert faults == 0
    t.prove_lane(s, peer)


@scenario()
def no_signal_is_lost_to_a_full_queue(t):
    s, peer = t.connection()
    # The count is the user's, whose other processes have some too.
    queued = int(re.search(r"SigQ:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    resource.setrlimit(resource.RLIMIT_SIGPENDING, (queued + 4,) * 2)
    faults = native.receive_queued_signals(s, 0, False, False)
    t.note(faults)
    assert faults == 0
    t.prove_lane(s, peer)


@scenario(call=WAITS)
def cancel_a_waiting_thread(t, call):
    s, peer = t.connection()
    wait = Wait(call, s)
    t(native.cancel_in, *wait.for_native(), False)
    t.prove_lane(s, peer)
    s.close()
    t(peer.recv, 9)


@scenario(call=["recv", "poll", "epoll_wait", "send"])
def a_pending_cancellation_acts_though_the_call_could_finish(t, call):
    s, peer = t.connection_in_use()
    wait = Wait("recv" if call == "send" else call, s)
    t(native.cancel_in, c.address(call), wait.for_native()[1], True)
    t.finish(s, peer)


@scenario(call=["send", "accept"])
def cancel_other_blocked_calls(t, call):
    s, peer = t.connection()
    listener, data = t.listener(), buffer(30_000_000)
    arguments = (s.fileno(), ctypes.addressof(data), len(data)) if call == "send" else (listener.fileno(), 0,
                                                                                        0)
    t(native.cancel_in, c.address(call), packed("6l", *arguments, 0, 0, 0), False)
    peer.sendall(b"still here")
    await_bytes(s, 10)
    t(s.recv, 100)
    s.close()
    t.note(any(peer.do(receive)))
