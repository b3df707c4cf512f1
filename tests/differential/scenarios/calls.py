"""Every form of input and output."""

import ctypes
import faulthandler
import mmap
import os
import socket
import tempfile

from differential.actions import await_bytes, pattern, receive
from differential.libc import SYS, Message, Pieces, buffer, c, packed, timespec
from differential.stage import scenario

# What each call takes after the socket, the data and its length.
FLAT_READS = {
    "read": (), "__read": (), "recv": (0,), "recvfrom": (0, None, None), "__read_chk": (1 << 20,),
    "__recv_chk": (1 << 20, 0), "__recvfrom_chk": (1 << 20, 0, None, None)}
FLAT_WRITES = {"write": (), "__write": (), "send": (0,), "__send": (0,), "sendto": (0, None, 0)}
VECTOR_READS = {"readv": (), "preadv2": (-1, 0), "preadv64v2": (-1, 0)}
VECTOR_WRITES = {"writev": (), "pwritev2": (-1, 0), "pwritev64v2": (-1, 0)}
RWF_NOWAIT = 8


@scenario(call=FLAT_READS)
def flat_read(t, call):
    s, peer = t.connection()
    into = buffer(100)
    peer.sendall(b"0123456789")
    await_bytes(s, 10)
    for size in (0, 4, 100):
        t.note(t(c[call], s, into, size, *FLAT_READS[call]), into.value)
    peer.later("sendall", b"woken")
    t.note(t(c[call], s, into, 5, *FLAT_READS[call]), into.value)
    peer.result()
    s.setblocking(False)
    t(c[call], s, into, 100, *FLAT_READS[call])
    t(c[call], s, into, 0, *FLAT_READS[call])


@scenario(call=FLAT_WRITES)
def flat_write(t, call):
    s, peer = t.connection()
    peer.begin(receive, 1_000_005)
    for data in (b"", b"small", pattern(1_000_000)):
        t(c[call], s, data, len(data), *FLAT_WRITES[call])
    t(peer.result)


@scenario(call=VECTOR_READS)
def vector_read(t, call):
    s, peer = t.connection()
    peer.sendall(pattern(5000))
    await_bytes(s, 5000)
    for pieces in (Pieces(), Pieces(0, 0), Pieces(3, 0, 1, 996), Pieces(*[1] * 1024), Pieces(1000, 9000)):
        t.note(pieces.joined(t(c[call], s, pieces.vectors, pieces.count, *VECTOR_READS[call])))


@scenario(call=VECTOR_WRITES)
def vector_write(t, call):
    s, peer = t.connection()
    peer.begin(receive, 401_028)
    for pieces in (Pieces(), Pieces(b"ab", b"", b"cd"), Pieces(*[b"x"] * 1024),
                   Pieces(pattern(100_001), pattern(299_999))):
        t(c[call], s, pieces.vectors, pieces.count, *VECTOR_WRITES[call])
    t(peer.result)


@scenario()
def bad_arguments(t):
    s, peer = t.connection_in_use()
    many, one = Pieces(*[1] * 1025), Pieces(1)
    for call in ("readv", "writev"):
        t(c[call], s, many.vectors, 1025)
        t(c[call], s, one.vectors, -1)
        t(c[call], s, None, 1)
        t(c[call], s, packed("Pl", 1, -1), 1)
    for call in ("recvmsg", "sendmsg"):
        t(c[call], s, many.message, 0)
        t(c[call], s, None, 0)
        t(c[call], s, Message(count=1), 0)
    for call in ("read", "write"):
        t(c[call], s, None, 5)
        t(c[call], s, None, 0)
    for call in ("preadv2", "pwritev2"):
        t(c[call], s, one.vectors, 1, 0, 0)
    t(c.recv, s, buffer(9), 9, socket.MSG_ERRQUEUE)
    t(c.recv, s, buffer(9), 9, socket.MSG_OOB)
    t(c.shutdown, s, 9)
    t(c.listen, s, 1)
    t(c.accept, s, None, None)
    t(s.connect, s.getpeername())
    for call in ("preadv2", "pwritev2"):
        t(c[call], s, one.vectors, 1, -1, 1 << 30)
    t.finish(s, peer)


@scenario(call=["__read_chk", "__recv_chk", "__recvfrom_chk", "__poll_chk", "__ppoll_chk"])
def fortified_overflow_aborts(t, call):
    s, _ = t.connection_in_use()

    def overflow():
        faulthandler.disable()
        os.close(2)
        polled = packed("ihhihh", s.fileno(), 1, 0, s.fileno(), 1, 0)
        c[call](*{"__poll_chk": (polled, 2, 0, 8), "__ppoll_chk": (polled, 2, None, None, 8)}.get(
            call, (s, buffer(100), 100, 99, 0, None, None)))
    t.reap(t.child(overflow))


@scenario()
def messages_carry_no_address_or_control_data(t):
    s, peer = t.connection()
    t(s.sendmsg, [b"to ", b"", b"nowhere"], [], 0, (t.address, 9))
    t(s.sendto, b"!", (t.address, 9))
    t(peer.do, receive, 11)
    peer.sendall(b"abcdef")
    await_bytes(s, 6)
    t(s.recvmsg, 2, 100)
    length = packed("I", 16)
    t.note(c.recvfrom(s, buffer(2), 2, 0, buffer(16), length), length.raw)
    pieces = Pieces(1, 1)
    pieces.message.flags, pieces.message.name_length = -1, 5
    t.note(c.recvmsg(s, pieces.message, 0), pieces.message.flags, pieces.message.name_length,
           pieces.joined(2))


@scenario(flags=[0, socket.MSG_DONTWAIT.value, 0x10000])
def batches(t, flags):
    """0x10000 is MSG_WAITFORONE."""
    s, peer = t.connection()
    out = Pieces(b"one", b"", b"three")
    t.note(c.sendmmsg(s, out.batch, 3, 0), [entry.length for entry in out.batch], peer.do(receive, 8))
    peer.sendall(b"0123456789")
    await_bytes(s, 10)
    into = Pieces(4, 4, 4, *([4] if flags else []))
    t(c.recvmmsg, s, into.batch, into.count, flags, timespec(5))
    t.note([entry.length for entry in into.batch], into.joined(10))
    t(c.recvmmsg, s, into.batch, 0, flags, None)
    t(c.recvmmsg, s, into.batch, 1, socket.MSG_DONTWAIT, None)


@scenario()
def no_wait_flag(t):
    s, peer = t.connection()
    pieces = Pieces(b"now")
    t(c.preadv2, s, pieces.vectors, 1, -1, RWF_NOWAIT)
    t(c.pwritev2, s, pieces.vectors, 1, -1, RWF_NOWAIT)
    t.finish(s, peer)


@scenario(call=["sendfile", "sendfile64"])
def send_a_file(t, call):
    s, peer = t.connection()
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(pattern(700_000))
        file.seek(5)
        peer.begin(receive)
        s.sendall(b"header")
        offset = packed("q", 1000)
        for count in (0, 10, 600_000, 1 << 20, 10):
            t.note(t(c[call], s, file, offset, count), offset.raw, file.tell())
        t.note(t(c[call], s, file, None, 3000), file.tell())
        t(c[call], s, 999, None, 1)
        t(c[call], s, file, packed("q", -1), 1)
        t(c[call], s, os.open("/dev/null", os.O_WRONLY), None, 1)
        t(c[call], s, os.open("/", os.O_RDONLY), None, 1)
    s.sendall(b"trailer")
    s.close()
    t(peer.result)


@scenario()
def splice_keeps_byte_order(t):
    s, peer = t.connection_in_use()
    out, into = os.pipe()
    t(os.splice, s.fileno(), into, 3)
    t(s.recv, 2)
    t(os.splice, s.fileno(), into, 100)
    t(os.splice, out, s.fileno(), 100)
    t(c.splice, out, None, s, None, 100, os.SPLICE_F_NONBLOCK)
    t(c.splice, s, packed("q", 0), into, None, 100, 0)
    peer.later("sendall", b"woken")
    t(os.splice, s.fileno(), into, 100)
    peer.result()
    t(os.read, out, 100)
    t.finish(s, peer)
    t(os.splice, s.fileno(), into, 100)


@scenario()
def splice_into_a_nearly_full_pipe_loses_nothing(t):
    s, peer = t.connection()
    out, into = os.pipe()
    os.write(into, bytes(15 * 4096))
    peer.sendall(pattern(30000))
    await_bytes(s, 30000)
    moved = os.splice(s.fileno(), into, 30000, flags=os.SPLICE_F_NONBLOCK)
    with open(out, "rb") as pipe:
        t.note(pipe.read(15 * 4096 + moved)[15 * 4096:] + receive(s, 30000 - moved))


@scenario()
def sendfile_from_a_socket(t):
    s, peer = t.connection_in_use()
    out, into = os.pipe()
    t(c.sendfile, into, s, None, 4)
    os.close(into)
    t(os.read, out, 100)
    t.finish(s, peer)


@scenario()
def through_syscall(t):
    s, peer = t.connection_in_use()
    into, pieces = buffer(3), Pieces(b"c", b"d")
    t(c.syscall, SYS["write"], s, b"a", 1)
    t(c.syscall, SYS["sendto"], s, b"b", 1, 0, None, 0)
    t(c.syscall, SYS["writev"], s, pieces.vectors, 2)
    t.note(c.syscall(SYS["read"], s, into, 3), into.raw)
    t.note(c.syscall(SYS["recvfrom"], s, into, 3, 0, None, None), into.raw)
    t(c.syscall, SYS["shutdown"], s, socket.SHUT_WR)
    t(peer.do, receive)


@scenario()
def other_system_calls_keep_all_six_arguments(t):
    t.connection()
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(bytes(1 << 16) + b"sixth")
        t.note(ctypes.string_at(c.syscall(SYS["mmap"], 0, 5, mmap.PROT_READ, mmap.MAP_PRIVATE, file, 1 << 16),
                                5))
    t(c.syscall, 100_000)


@scenario(size=[1 << 16, 1 << 17, 1 << 18])
def a_byte_fits_behind_a_send_that_has_just_completed(t, size):
    s, _ = t.connection()
    s.setblocking(False)
    t(lambda: s.send(bytes(size)) < size or s.send(b"x") == 1)
