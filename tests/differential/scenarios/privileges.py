"""Servers that give up privileges, change namespace or enter a sandbox with connections open."""

import contextlib
import os
import resource
import socket
import struct
import tempfile
from pathlib import Path

from differential import actions
from differential.libc import c, native, packed
from differential.stage import scenario

NOBODY = 65534
CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET = 0x20000, 0x10000000, 0x20000000, 0x40000000
PR_SET_KEEPCAPS = 8
MS_PRIVATE_RECURSIVE = 0x44000
MNT_DETACH = 2
CAP_SYS_ADMIN = 21

CHANGES = {
    "setuid": [NOBODY], "seteuid": [NOBODY], "setreuid": [NOBODY] * 2, "setresuid": [NOBODY] * 3,
    "setgid": [NOBODY], "setegid": [NOBODY], "setregid": [NOBODY] * 2, "setresgid": [NOBODY] * 3,
    "setgroups": [1, packed("I", NOBODY)]}


def credentials():
    """Of every thread: one set, unless a thread of ours kept what the program gave up."""
    fields = ("Uid:", "Gid:", "Groups:", "CapPrm:", "CapEff:")
    return sorted({line for status in Path("/proc/self/task").glob("*/status")
                   for line in status.read_text().splitlines() if line.startswith(fields)})


def carry_on(t, s, peer):
    t.note(s.recv(100), peer.recv(100))
    t.prove_lane(s, peer)
    t.finish(s, peer)


@scenario(real_root=True, call=CHANGES)
def changing_user(t, call):
    s, peer = t.connection_in_use()
    t.may_lose_rdma()
    t(c[call], *CHANGES[call])
    carry_on(t, s, peer)
    t.finish(*t.connection())
    t(credentials)


@scenario(real_root=True)
def keeping_a_capability_across_setuid(t):
    s, peer = t.connection_in_use()
    t.may_lose_rdma()
    c.prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0)
    t(c.setuid, NOBODY)
    t(c.capset, packed("Ii", 0x20080522, 0), packed("6I", 1 << 10, 1 << 10, 0, 0, 0, 0))
    t(c.prctl, PR_SET_KEEPCAPS, 0, 0, 0, 0)
    carry_on(t, s, peer)
    t(credentials)


@scenario(real_root=True, connected=["before", "after"])
def jailed_as_haproxy_is(t, connected):
    listener = t.listener()
    if connected == "before":
        t.connection()
    t.may_lose_rdma()
    os.chroot(tempfile.mkdtemp(dir="."))
    os.chdir("/")
    os.chmod("/", 0o555)
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))
    peer = t.puppet.call(actions.connect, listener.getsockname())
    s = actions.accept(listener)
    t.prove_lane(s, peer)
    t.note(os.getcwd(), os.listdir("/"))
    t.finish(s, peer)


def give_up_mounting():
    """Leaves what a container's root has: CAP_SYS_CHROOT, but not CAP_SYS_ADMIN."""
    header, sets = packed("Ii", 0x20080522, 0), packed("6I", *[0] * 6)
    c.capget(header, sets)
    words = struct.unpack("6I", sets.raw)
    c.capset(header, packed("6I", *(word & ~(1 << CAP_SYS_ADMIN) for word in words[:3]), *words[3:]))


def ways_out(proc, landmark):
    """The descriptors and working directories from which ".." reaches the old root, which has `landmark`."""
    def listed(path):
        directory = os.open(path, os.O_RDONLY, dir_fd=proc)
        names = os.listdir(directory)
        os.close(directory)
        return names

    def leads_out(path):
        with contextlib.suppress(OSError):
            return os.stat(f"{path}/{'../' * 20}{landmark}", dir_fd=proc)

    places = [f"self/fd/{fd}" for fd in listed("self/fd") if int(fd) != proc]
    places += [f"self/task/{task}/{link}" for task in listed("self/task") for link in ("cwd", "root")]
    return [os.readlink(place, dir_fd=proc) for place in places if leads_out(place)]


def enter_jail(how):
    jail = tempfile.mkdtemp(dir=".")
    if how == "pivot_root":
        c.unshare(CLONE_NEWNS)
        c.mount(None, b"/", None, MS_PRIVATE_RECURSIVE, None)
        c.mount(b"tmpfs", jail.encode(), b"tmpfs", 0, None)
        os.chdir(jail)
        c.pivot_root(b".", b".")
        c.umount2(b".", MNT_DETACH)
    else:
        if how == "chroot_alone":
            give_up_mounting()
        os.chroot(jail)
    os.chdir("/")


@scenario(how=["chroot", "chroot_alone", "pivot_root"], connected=["before", "after"])
def nothing_leads_out_of_a_jail(t, how, connected):
    proc, landmark = os.open("/proc", os.O_RDONLY), os.getcwd()
    if connected == "before":
        t.connection()
    listener, remote = t.listener(), t.remote_listener()
    t.may_lose_rdma()
    enter_jail(how)
    t(ways_out, proc, landmark)
    peer = t.puppet.call(actions.connect, listener.getsockname())
    t.prove_lane(actions.accept(listener), peer)
    t.prove_lane(actions.connect(remote.getsockname()), remote.do(actions.accept))
    t(ways_out, proc, landmark)
    t.reap(t.child(lambda: t(ways_out, proc, landmark)))


@scenario()
def pivoting_the_root(t):
    s, peer = t.connection_in_use()
    t(c.unshare, CLONE_NEWNS)
    root = tempfile.mkdtemp(dir=".").encode()
    c.mount(None, b"/", None, MS_PRIVATE_RECURSIVE, None)
    c.mount(b"tmpfs", root, b"tmpfs", 0, None)
    t(c.pivot_root, root, root)
    carry_on(t, s, peer)


@scenario(kind=["user", "net", "pid"])
def unsharing(t, kind):
    """The kernel refuses a new user namespace to a process with a second thread."""
    s, peer = t.connection_in_use()
    t(c.unshare, {"user": CLONE_NEWUSER, "net": CLONE_NEWNET, "pid": CLONE_NEWPID}[kind])
    t.note(s.recv(100), peer.recv(100))
    peer.later("sendall", b"woken")
    t(s.recv, 100)
    peer.result()
    t.finish(s, peer)


@scenario(kind=["mnt", "net"])
def leaving_a_namespace_and_coming_back(t, kind):
    s, peer = t.connection_in_use()
    with open(f"/proc/self/ns/{kind}") as home:
        c.unshare(CLONE_NEWNS if kind == "mnt" else CLONE_NEWNET)
        t(c.setns, home, 0)
    carry_on(t, s, peer)
    t.finish(*t.connection())


@scenario()
def the_working_directory_is_the_programs(t):
    t.connection()
    os.chdir("/usr")
    os.umask(0o027)
    t.connection()
    t.note(os.getcwd(), os.umask(0))


def sandboxed_echo(connection, by_syscall, in_child):
    if in_child and os.fork():
        connection.close()
        os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
    native.echo_in_sandbox(connection, by_syscall)


@scenario(call=["prctl", "syscall"], where=["itself", "child"])
def a_sandbox_that_kills_at_any_extra_call(t, call, where):
    s, peer = t.connection_in_use()
    peer.begin(sandboxed_echo, call == "syscall", where == "child")
    t(actions.receive, s, 13)
    t(actions.ping, s, 300)
    s.shutdown(socket.SHUT_WR)
    t(actions.receive, s)
    t(t.puppet.status)
