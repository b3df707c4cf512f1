"""Children that share a connection."""

import os
import select
import signal
import socket

from differential import actions
from differential.actions import QUIET, events, pattern, receive
from differential.libc import SYS, buffer, c, native
from differential.puppet import Puppet
from differential.stage import scenario

CLONE_VM, CLONE_VFORK = 0x100, 0x4000

FORKS = {
    "fork": os.fork, "__fork": lambda: c["__fork"](), "_Fork": lambda: c["_Fork"](),
    "syscall": lambda: c.syscall(SYS["clone"], signal.SIGCHLD, 0, 0, 0, 0),
    "forkpty": lambda: c.forkpty(buffer(4), None, None, None)}


@scenario(how=FORKS)
def parent_and_child_take_turns(t, how):
    s, peer = t.connection_in_use()
    t.reap(t.child(lambda: t.note(s.recv(3), s.send(b"child ")), FORKS[how]))
    t.note(s.recv(100), s.send(b"parent "), peer.do(receive, 19))
    t.prove_lane(s, peer)


@scenario(how=FORKS)
def the_child_carries_on_when_the_parent_closes(t, how):
    s, peer = t.connection_in_use()
    out, into = os.pipe()

    def carry_on():
        os.read(out, 1)
        t.note(s.recv(100), peer.recv(100), peer.do(events, select.POLLIN, QUIET))
        if how in ("fork", "__fork"):
            t.prove_lane(s, peer)
        s.sendall(b"from the child")
    pid = t.child(carry_on, FORKS[how])
    s.close()
    os.write(into, b"x")
    t.reap(pid)
    t(peer.do, receive)


@scenario(end=["close", "exit", "kill", "exec"])
def a_childs_end_leaves_the_connection_alone(t, end):
    s, peer = t.connection_in_use()
    t.reap(t.child({"close": s.close, "exit": lambda: c.exit(0),
                    "exec": lambda: os.execv("/bin/true", ["true"]),
                    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL)}[end]))
    t.note(events(s), s.recv(100), peer.recv(100), peer.do(events, select.POLLIN, QUIET))
    t.prove_lane(s, peer)


@scenario()
def end_of_file_waits_for_the_last_holder(t):
    s, peer = t.connection()
    out, into = os.pipe()
    holders = [t.child(lambda: os.read(out, 1)) for _ in range(2)]
    s.sendall(b"data")
    s.close()
    t(peer.recv, 9)
    for _ in holders:
        t(peer.do, events, select.POLLIN, QUIET)
        os.write(into, b"x")
        os.wait()
    t(peer.recv, 9)


@scenario()
def a_childs_shutdown_is_everybodys(t):
    s, peer = t.connection_in_use()
    t.reap(t.child(lambda: s.shutdown(socket.SHUT_WR)))
    t.finish(s, peer)


@scenario()
def the_parent_writes_while_the_child_reads(t):
    s, peer = t.connection()
    peer.begin(actions.echo)
    pid = t.child(lambda: t(receive, s, 5_000_000))
    s.sendall(pattern(5_000_000))
    t.reap(pid)


@scenario()
def both_ends_fork_with_full_rings(t):
    s, peer = t.connection()
    s.sendall(pattern(120_000))
    peer.sendall(pattern(120_001))
    peer.begin(fork_and_receive, 120_000)
    t.reap(t.child(lambda: t(receive, s, 120_001)))
    t(peer.result)
    t.prove_lane(s, peer)


def fork_and_receive(connection, size):
    if os.fork() == 0:
        os._exit(0)
    os.wait()
    return receive(connection, size)


@scenario()
def a_child_makes_lanes_of_its_own(t):
    s, peer = t.connection()

    def connect():
        t.puppet = Puppet()
        t.finish(*t.connection())
    t.reap(t.child(connect))
    t.finish(s, peer)


@scenario()
def sockets_outlive_the_caller_of_daemon(t):
    listener, (out, into) = t.listener(), os.pipe()

    def daemonise():
        peer = t.puppet.call(actions.connect, listener.getsockname())
        s = actions.accept(listener)
        t.prove_lane(s, peer)
        s.sendall(b"parent ")
        peer.sendall(b"unread")
        c.daemon(1, 1)
        t.note(receive(s, 6), peer.do(receive, 7))
        t.prove_lane(s, peer)
        t.finish(s, peer)
        os.write(into, b"finished")
    pid = t.child(daemonise)
    os.close(into)
    t(os.read, out, 100)
    t.reap(pid)


@scenario(how=["vfork", "clone", "clone_vfork"], command=["none", "uses"])
def a_child_shuffles_descriptors(t, how, command):
    s, peer = t.connection_in_use()
    script = b'read line; echo "child $line"' if command == "uses" else None
    flags = CLONE_VM | CLONE_VFORK if how == "clone_vfork" else 0
    t.reap(native.errand_by_vfork(s, script) if how == "vfork" else native.errand_by_clone(s, script, flags))
    if command == "none":
        t.note(s.recv(100), peer.recv(100))
        t.prove_lane(s, peer)
    t.finish(s, peer)
