"""A forked child gets the unread bytes of a writer that cannot take them back."""

import os
import select
import signal
import socket

from differential import actions
from differential.actions import events, pattern, receive
from differential.stage import scenario
from differential.waits import Wait


def with_stopped_writer(t, sent=b"unread\n"):
    s, peer = t.connection()
    peer.sendall(sent)
    actions.await_bytes(s, len(sent))
    t.stop_puppet()
    return s, peer


def resume(t):
    os.kill(t.puppet.pid, signal.SIGCONT)


@scenario(call=["recv", "poll", "select", "epoll_wait"])
def a_child_reads_what_a_stopped_writer_sent(t, call):
    s, peer = with_stopped_writer(t)

    def child():
        t(Wait(call, s))
        t(s.recv, 100, socket.MSG_DONTWAIT | socket.MSG_PEEK)
        t(s.recv, 100, socket.MSG_DONTWAIT)
        t.note(events(s))

    t.reap(t.child(child))
    t(s.recv, 100, socket.MSG_DONTWAIT)
    resume(t)
    peer.sendall(b"next")
    t(receive, s, 4)
    t.prove_lane(s, peer)


@scenario()
def relatives_share_a_stopped_writers_bytes(t):
    sent = pattern(40000)
    s, peer = with_stopped_writer(t, sent)

    def takes(start):
        assert receive(s, 5000) == sent[start:start + 5000]

    def child():
        takes(5000)
        t.reap(t.child(lambda: takes(10000)))
        takes(15000)

    takes(0)
    t.reap(t.child(child))
    takes(20000)
    t.reap(t.child(lambda: takes(25000)))
    resume(t)
    peer.sendall(b"next")
    t.note(receive(s, 10004) == sent[30000:] + b"next")
    t.prove_lane(s, peer)


@scenario(writer=["resumes", "is_killed"], taken=[0, 3, 7])
def a_child_outlives_its_parents_hold_beside_a_stopped_writer(t, writer, taken):
    s, peer = with_stopped_writer(t)
    near, far = socket.socketpair()

    def child():
        t(receive, s, taken)
        far.sendall(b".")
        far.recv(1)
        t(receive, s)

    pid = t.child(child)
    s.close()
    near.recv(1)
    if writer == "resumes":
        resume(t)
        peer.sendall(b"next")
        peer.close()
    else:
        os.kill(t.puppet.pid, signal.SIGKILL)
        os.waitid(os.P_PID, t.puppet.pid, os.WEXITED | os.WNOWAIT)
    near.sendall(b".")
    t.reap(pid)


@scenario()
def a_childs_reply_and_close_reach_a_writer_that_was_stopped(t):
    s, peer = with_stopped_writer(t)
    near, far = socket.socketpair()

    def child():
        far.recv(1)
        s.sendall(receive(s, 7).upper())
        s.close()

    pid = t.child(child)
    s.close()
    near.sendall(b".")
    t.reap(pid)
    resume(t)
    t(peer.do, receive)


@scenario()
def a_late_child_leaves_newer_connections_alone(t):
    s, peer = with_stopped_writer(t)
    near, far = socket.socketpair()

    def child():
        far.recv(1)
        t(receive, s, 7)

    pid = t.child(child)
    s.close()
    resume(t)
    newer = [t.connection_in_use()[0] for _ in range(3)]
    near.sendall(b".")
    t.reap(pid)
    t.note([receive(each, 7) for each in newer], select.select(newer, [], [], 0)[0])
