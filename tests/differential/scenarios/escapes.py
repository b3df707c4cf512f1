"""Sockets handed to code that the library cannot see."""

import ctypes
import errno
import mmap
import os
import socket
import struct
import subprocess
import sys

from differential import actions
from differential.actions import pattern, receive
from differential.libc import SYS, Pieces, buffer, c, native, packed, strings
from differential.stage import scenario
from support.waiting import wait_until

AT_FDCWD = -100


def script(fd):
    """Dash reads a byte at a time, and takes descriptors below 10 only."""
    return f'read line <&{fd}; echo "child $line" >&{fd}'


def replace_program(connection, how, preloaded):
    argv = ("sh", "-c", script(os.dup2(connection.fileno(), 9)))
    words = [word.encode() for word in argv]
    if not preloaded:
        os.environ.pop("LD_PRELOAD", None)
    env = strings(*(f"{name}={value}" for name, value in os.environ.items()))
    if how == "syscall":
        c.syscall(SYS["execve"], b"/bin/sh", strings(*argv), env)
    c[how](*{"execve": (b"/bin/sh", strings(*argv), env), "execv": (b"/bin/sh", strings(*argv)),
             "execveat": (AT_FDCWD, b"/bin/sh", strings(*argv), env, 0), "execvp": (b"sh", strings(*argv)),
             "fexecve": (os.open("/bin/sh", os.O_RDONLY), strings(*argv), env),
             "execvpe": (b"sh", strings(*argv), env), "execl": (b"/bin/sh", *words, None),
             "execle": (b"/bin/sh", *words, None, env), "execlp": (b"sh", *words, None)}[how])


@scenario(how=["execve", "execveat", "fexecve", "execv", "execvp", "execvpe", "execl", "execle", "execlp",
               "syscall"], preloaded=[False, True])
def the_next_program_continues_the_stream(t, how, preloaded):
    s, peer = t.connection_in_use()
    s.sendall(b"line\n")
    peer.begin(replace_program, how, preloaded)
    t(receive, s)
    t(t.puppet.status)


@scenario()
def a_failed_exec_changes_nothing(t):
    s, peer = t.connection_in_use()
    t(os.execv, "/no/such/program", ["x"])
    t.note(s.recv(100), peer.recv(100))
    t.prove_lane(s, peer)
    t.finish(*t.connection())


@scenario(how=["system", "popen", "posix_spawn", "posix_spawnp", "subprocess"])
def a_spawned_program_inherits_the_socket(t, how):
    s, peer = t.connection_in_use()
    command = script(os.dup2(s.fileno(), 9))
    if how == "system":
        t(c.system, command.encode())
    elif how == "popen":
        t(c.pclose, c.popen(command.encode(), b"r"))
    elif how == "subprocess":
        t(lambda: subprocess.call(["sh", "-c", command], pass_fds=[9]))
    else:
        t.reap(getattr(os, how)("/bin/sh", ["sh", "-c", command], {}))
    t.finish(s, peer)


@scenario(action=["adddup2", "adddup2_same", "addclose", "addclosefrom_np", "none"])
def spawn_actions(t, action):
    s, peer = t.connection_in_use()
    fd, actions_of_child, pid = s.fileno(), buffer(80), buffer(4)
    c.posix_spawn_file_actions_init(actions_of_child)
    command = "true"
    if action.startswith("adddup2"):
        target = fd if action.endswith("same") else 9
        c.posix_spawn_file_actions_adddup2(actions_of_child, fd, target)
        command = script(target)
    elif action != "none":
        s.set_inheritable(True)
        c[f"posix_spawn_file_actions_{action}"](actions_of_child, fd)
    t(c.posix_spawn, pid, b"/bin/sh", actions_of_child, None, strings("sh", "-c", command), strings())
    t.reap(struct.unpack("i", pid)[0])
    if action == "none":
        t.note(s.recv(100), peer.recv(100))
        t.prove_lane(s, peer)
    t.finish(s, peer)


@scenario(call=["sendmsg", "sendmmsg"], receiver=["child", "plain", "self"])
def passed_with_unread_bytes(t, call, receiver):
    left, right = socket.socketpair()

    def carry_on():
        received = socket.socket(fileno=socket.recv_fds(right, 1, 1)[1][0])
        received.sendall(b"receiver read " + receive(received, 100_007)[:9])
        received.close()
    program = ("from socket import *; s = socket(fileno=recv_fds(socket(fileno=0), 1, 1)[1][0]);"
               "s.sendall(b'receiver read ' + s.recv(100007, MSG_WAITALL)[:9])")
    if receiver == "plain":
        pid = os.posix_spawn(sys.executable, ["python3", "-ISc", program], {},
                             file_actions=[(os.POSIX_SPAWN_DUP2, right.fileno(), 0)])
    elif receiver == "child":
        pid = t.child(carry_on)
    s, peer = t.connection_in_use()
    peer.sendall(pattern(100_000))
    pieces, rights = Pieces(b"x"), packed("Niii4x", 20, socket.SOL_SOCKET, socket.SCM_RIGHTS, s.fileno())
    message = pieces.batch[0].message
    message.control, message.control_length = ctypes.addressof(rights), len(rights)
    t(c[call], left, pieces.batch, *([0] if call == "sendmsg" else [1, 0]))
    s.close()
    if receiver == "self":
        carry_on()
    else:
        t.reap(pid)
    t(peer.do, receive)


@scenario(call=["dprintf", "__dprintf_chk", "vdprintf", "__vdprintf_chk"])
def printing_keeps_its_place_in_the_stream(t, call):
    s, peer = t.connection_in_use()
    text = (b"%s %d %d %d %d %d ", b"printed", 1, 2, 3, 4, 5)
    for _ in range(2):
        if "vdprintf" in call:
            t(native.print_by_list, s, "chk" in call, *text)
        else:
            t(c[call], s, *([1] if "chk" in call else []), *text)
        s.sendall(b"sent ")
    t.finish(s, peer)


@scenario(how=["fdopen", "standard", "reused"])
def stdio_streams(t, how):
    """`reused`: a stream made for a file finds the socket under its number."""
    s, peer = t.connection_in_use()
    if how == "fdopen":
        source, sink = c.fdopen(os.dup(s.fileno()), b"r"), c.fdopen(os.dup(s.fileno()), b"w")
    else:
        streams = [ctypes.c_long.in_dll(ctypes.CDLL(None), name).value for name in ("stdin", "stdout")]
        source, sink = streams if how == "standard" else (c.fopen(b"/dev/null", mode)
                                                          for mode in (b"r", b"w"))
        for stream in (source, sink):
            os.dup2(s.fileno(), c.fileno(stream))
    line = buffer(100)
    c.fgets(line, 100, source)
    c.fputs(b"stdio read " + line.value, sink)
    c.fflush(sink)
    t.finish(s, peer)


@scenario()
def accepted_as_standard_output(t):
    listener = t.listener()
    os.close(1)
    peer = t.puppet.call(actions.connect, listener.getsockname())
    s = actions.accept(listener)
    peer.begin(actions.echo, 8 * 300)
    t.note(s.fileno(), actions.ping(s, 300), peer.result())
    c.puts(b"through stdout")
    c.fflush(None)
    t.finish(s, peer)


@scenario(suffix=["", "64"], listed=[False, True])
def posix_asynchronous_io(t, suffix, listed):
    s, peer = t.connection_in_use()
    for opcode, name, data in ((1, "aio_write", buffer(b"async ", 6)), (0, "aio_read", buffer(100))):
        block = buffer(168)
        struct.pack_into("iii4xPN12xi", block, 0, s.fileno(), opcode, 0, ctypes.addressof(data), len(data), 1)
        if listed:
            c["lio_listio" + suffix](0, packed("P", ctypes.addressof(block)), 1, None)
        else:
            c[name + suffix](block)
        wait_until(lambda: c.aio_error(block) != errno.EINPROGRESS)
        t.note(c.aio_return(block), data.value)
    t.finish(s, peer)


def through_io_uring(opcode, fd, data):
    """One operation on a new ring. Raises OSError where there is no io_uring."""
    parameters = buffer(120)
    ring = c.syscall(SYS["io_uring_setup"], 1, parameters)
    rings, entries = mmap.mmap(ring, 4096), mmap.mmap(ring, 64, offset=0x10000000)
    tail_at, completions_at = (struct.unpack_from("I", parameters, offset)[0] for offset in (44, 100))
    struct.pack_into("BBHiQQI", entries, 0, opcode, 0, 0, fd, 0, ctypes.addressof(data), len(data))
    struct.pack_into("I", rings, tail_at, 1)
    c.syscall(SYS["io_uring_enter"], ring, 1, 1, 1, None, 0)
    return struct.unpack_from("i", rings, completions_at + 8)[0]


@scenario()
def io_uring_works_or_is_absent(t):
    s, peer = t.connection_in_use()
    for opcode, call, data in ((26, "send", buffer(b"uring ", 6)), (27, "recv", buffer(100))):
        try:
            count = through_io_uring(opcode, s.fileno(), data)
        except OSError as error:
            assert error.errno in (errno.ENOSYS, errno.EPERM)
            count = c[call](s, data, len(data), 0)
        t.note(count, data.value)
    t.finish(s, peer)
