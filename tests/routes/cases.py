"""`python3 -m routes.cases NAME [WORD...]` goes round the library, and asserts what must follow."""

import ctypes
import mmap
import os
import select
import socket
import struct
import sys
import threading
import time
from typing import Any, Callable

from routes.ends import (NUMBER, Pair, buffer, connect, ends_up_on_tcp, inline, kernel_bytes, on_lanes,
                         share_on_tcp, when_cancelled, words)
from support.paths import helper
from support.waiting import wait_until

PROCESS = ctypes.CDLL(None)
PROCESS.dlvsym.restype = PROCESS.dlmopen.restype = ctypes.c_void_p
Transfer = Callable[..., int]
TRANSFER = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int)
kept: list[object] = []


def plugin(name: str, mode: int = 0) -> ctypes.CDLL:
    return ctypes.CDLL(str(helper(f"routes/lib{name}.so")), mode)


def keeps_order(ends: Pair, send: Callable[[int], object]) -> None:
    """`send(fd)` sends a B."""
    ends[0].send(b"A")
    send(ends[0].fileno())
    ends[0].send(b"C")
    assert ends[1].recv(3, socket.MSG_WAITALL) == b"ABC"


def of_version(handle: int, name: bytes) -> Transfer:
    found = (PROCESS.dlvsym(ctypes.c_void_p(handle), name, each) for each in (b"GLIBC_2.2.5", b"GLIBC_2.17"))
    return TRANSFER(next(filter(None, found)))


def functions_by(route: str) -> tuple[Transfer, Transfer]:
    """A send and a recv."""
    if route.startswith("plugin"):
        loaded = plugin(route, os.RTLD_DEEPBIND)
        return loaded.plugin_send, loaded.plugin_recv
    if route == "second_libc":
        libc = ctypes.CDLL("", handle=PROCESS.dlmopen(*words(-1, b"libc.so.6", os.RTLD_NOW)))
    else:
        libc = plugin("plugin") if route == "dependency" else ctypes.CDLL("libc.so.6")
    if route.endswith("version"):
        handle = libc._handle if route == "version" else 0
        return of_version(handle, b"send"), of_version(handle, b"recv")
    return (libc["__write"], libc["__read"]) if route == "alias" else (libc.send, libc.recv)


def transfers_by(route: str, ends: Pair) -> None:
    send, receive = functions_by(route)
    keeps_order(ends, lambda fd: send(fd, b"B", 1, 0))
    ends[0].send(b"back")
    select.select([ends[1]], [], [])
    assert receive(ends[1].fileno(), buffer(9), 9, socket.MSG_DONTWAIT) == 4


def reaches_us(route: str) -> None:
    ends = on_lanes()
    before = kernel_bytes(ends[0])
    transfers_by(route, ends)
    assert kernel_bytes(ends[0]) == before


def leaves_lanes(route: str) -> None:
    ends = on_lanes()
    transfers_by(route, ends)
    assert share_on_tcp(ends) == share_on_tcp(connect(), 1000) == 1


def cannot_edit_libc() -> None:
    """A filter that the library does not see refuses mprotect on the start of libc, where its symbols are."""
    with open("/proc/self/maps") as maps:
        start = min(int(line.split("-")[0], 16) for line in maps if "/libc.so" in line) % 2**32
    load, if_equal, if_at_least, subtract, give = 0x20, 0x15, 0x35, 0x14, 0x06
    steps = [(load, 0, 0, 0), (if_equal, 0, 4, NUMBER["mprotect"]), (load, 0, 0, 16), (subtract, 0, 0, start),
             (if_at_least, 1, 0, 1 << 17), (give, 0, 0, 0x50001), (give, 0, 0, 0x7fff0000)]
    program = buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    inline("prctl", 38, 1)
    inline("seccomp", 1, 0, struct.pack("HP", len(steps), ctypes.addressof(program)))
    leaves_lanes("handle")


def beside_a_wrapper() -> None:
    """The wrapper of send keeps its place, and the other functions of libc's handle reach us."""
    reaches_us("alias")
    before = PROCESS.wrapped_sends()
    kept.extend(ends := socket.socketpair())
    ends[0].send(b"x")
    assert PROCESS.wrapped_sends() == before + 1


def loads_from_its_own_directory() -> None:
    assert plugin("plugin").finds_its_neighbour() & 1


def sets_up_by_library(how: str) -> None:
    """Merely to have the libraries costs no lane."""
    rings, by_name = plugin("rings"), ctypes.CDLL("liburing.so.2").io_uring_queue_init
    ends = on_lanes()
    if how == "by_name":
        assert by_name(1, buffer(1024), 0) == 0
        keeps_order(ends, lambda fd: inline("write", fd, b"B", 1))
    else:
        keeps_order(ends, lambda fd: rings[f"send_by_{how}"](fd, b"B", 1))
    assert share_on_tcp(ends) == 1


def enter_jail() -> None:
    # libc needs it to end a daemon thread, and the jail has none.
    kept.extend([ctypes.CDLL("libgcc_s.so.1"), on_lanes()])
    os.mkdir("jail")
    os.chroot("jail")


def set_up_inline(what: str) -> None:
    if what == "context":
        inline("io_setup", 1, buffer(8))
        return
    ring = inline("io_uring_setup", 1, buffer(120))
    if what == "mapped_ring":
        assert PROCESS.mmap(*words(0, 4096, mmap.PROT_READ, mmap.MAP_SHARED, ring, 0)) != -1
        os.close(ring)
    elif what == "high_ring":
        os.dup2(ring, 900)
        os.close(ring)


def sets_up_unseen(what: str, when: str) -> None:
    if when == "jailed":
        enter_jail()
    if when == "before":
        set_up_inline(what)
        ends = connect()
        assert share_on_tcp(ends, 3000) == 1
    else:
        ends = on_lanes()
        set_up_inline(what)
        ends_up_on_tcp(ends)
    keeps_order(ends, lambda fd: inline("write", fd, b"B", 1))


def keeps_lanes_with_other_files(where: str) -> None:
    if where == "jailed":
        enter_jail()
    else:
        inline("epoll_create1", 0)
    kept.extend([PROCESS.eventfd(0, 0), PROCESS.inotify_init(), os.pidfd_open(os.getpid()), select.epoll()])
    ends = on_lanes()
    stays_on_lanes(lambda: share_on_tcp(ends))


def stays_on_lanes(talk: Callable[[], float]) -> None:
    """For longer than several of the control thread's searches."""
    until = time.monotonic() + 0.5
    while time.monotonic() < until:
        talk()
    wait_until(lambda: talk() == 0, "lanes")


def waiter_for(how: str, fd: int) -> Callable[[], object]:
    watched = struct.pack("ihh", fd, select.POLLIN, 0)
    if how == "ppoll":
        return lambda: inline("ppoll", buffer(watched), 1)
    if how == "brief_ppoll":
        return lambda: inline("ppoll", buffer(watched), 1, buffer(struct.pack("ll", 0, 10_000_000)))
    if how == "pselect":
        return lambda: inline("pselect6", fd + 1, buffer((1 << fd).to_bytes(128, "little")))
    if how == "spin":
        return lambda: None
    kept.append(known := select.epoll())
    events = inline("epoll_create1", 0) if how == "epoll" else known.fileno()
    inline("epoll_ctl", events, 1, fd, struct.pack("I12x", select.EPOLLIN))
    if how == "epoll_ctl":
        return known.poll
    return lambda: inline("epoll_pwait", events, buffer(16), 1, -1)


def echo_after(wait: Callable[[], object], end: socket.socket) -> None:
    while True:
        try:
            end.send(end.recv(1, socket.MSG_DONTWAIT))
        except BlockingIOError:
            wait()


def served_by(how: str, ends: Pair) -> Callable[[], float]:
    """Returns a function that makes round trips, none of which may stall, and gives their share on TCP."""
    wait = waiter_for(how, ends[1].fileno())
    threading.Thread(target=echo_after, args=(wait, ends[1]), daemon=True).start()

    def talk() -> float:
        before = kernel_bytes(ends[0])
        for _ in range(20):
            time.sleep(0.001)
            started = time.monotonic()
            ends[0].send(b"x")
            assert ends[0].recv(1) == b"x"
            # Left alone, an idle lane is given up after a second.
            assert time.monotonic() - started < 0.9
        return (kernel_bytes(ends[0]) - before) / 40
    return talk


def waits_unseen(how: str, when: str) -> None:
    if when == "jailed":
        enter_jail()
    talk = served_by(how, connect() if when == "at_once" else on_lanes())
    wait_until(lambda: all(talk() == 1 for _ in range(10)), "the connection to stay on TCP")
    if when != "jailed":
        on_lanes()


def spins() -> None:
    stays_on_lanes(served_by("spin", on_lanes()))


def spawns_with_pidfd(name: str, program: str) -> None:
    actions, pidfd = buffer(80), ctypes.c_int()

    def spawn(fd: int) -> None:
        PROCESS.posix_spawn_file_actions_init(actions)
        PROCESS.posix_spawn_file_actions_adddup2(actions, fd, 1)
        arguments = (ctypes.c_char_p * 3)(b"printf", b"B")
        assert PROCESS[name](ctypes.byref(pidfd), program.encode(), actions, None, arguments, buffer(8)) == 0
        os.waitid(os.P_PIDFD, pidfd.value, os.WEXITED)
    keeps_order(on_lanes(), spawn)


def pointer_from(name: str, *arguments: Any) -> ctypes.c_void_p:
    function = PROCESS[name]
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))


def first_of_pair(call: Callable[[Any], object]) -> int:
    call(pair := (ctypes.c_int * 2)())
    return int(pair[0])


ISSUERS: dict[str, Callable[[], Any]] = {
    "open": lambda: PROCESS.open(b"file", os.O_CREAT | os.O_RDWR, 0o600),
    "openat": lambda: PROCESS.openat64(-100, b".", os.O_TMPFILE | os.O_RDWR, 0o600),
    "fortified_open": lambda: PROCESS["__open_2"](b"/dev/null", os.O_RDWR),
    "creat": lambda: PROCESS.creat(b"file", 0o600),
    "mkstemp": lambda: PROCESS.mkstemp(buffer(b"fileXXXXXX")),
    "pipe": lambda: os.pipe()[0],
    "socketpair": lambda: first_of_pair(lambda pair: PROCESS.socketpair(socket.AF_UNIX, 1, 0, pair)),
    "other_socket": lambda: PROCESS.socket(socket.AF_INET, socket.SOCK_DGRAM, 0),
    "eventfd": lambda: PROCESS.eventfd(0, 0),
    "timerfd": lambda: PROCESS.timerfd_create(time.CLOCK_MONOTONIC, 0),
    "signalfd": lambda: PROCESS.signalfd(-1, buffer(128), 0),
    "inotify": lambda: PROCESS.inotify_init1(0),
    "memfd": lambda: os.memfd_create("file"),
    "pidfd": lambda: PROCESS.pidfd_open(os.getpid(), 0),
    "terminal": lambda: os.openpty()[0],
    "dup": lambda: os.dup(2),
    "fopen": lambda: PROCESS.fileno(pointer_from("fopen", b"file", b"w")),
    "tmpfile": lambda: PROCESS.fileno(pointer_from("tmpfile")),
    "popen": lambda: PROCESS.fileno(pointer_from("popen", b"true", b"r")),
    "opendir": lambda: PROCESS.dirfd(pointer_from("opendir", b".")),
    "syscall": lambda: PROCESS.syscall(*words(NUMBER["openat"], -100, b"/dev/null", os.O_RDWR)),
    "syscall_pair": lambda: first_of_pair(lambda pair: PROCESS.syscall(NUMBER["pipe2"], pair, 0)),
}


def is_reissued_by(issue: Callable[[], int]) -> None:
    closed, peer = on_lanes()
    while (filler := os.open(os.devnull, os.O_RDONLY)) < closed.fileno():
        continue
    os.close(filler)
    number = closed.detach()
    inline("close", number)
    assert issue() == number
    PROCESS.write(number, b"not for the peer", 16)
    try:
        assert peer.recv(100) == b""
    except ConnectionResetError:
        pass


def reissues_numbers() -> None:
    for name, issue in ISSUERS.items():
        print(name, flush=True)
        is_reissued_by(issue)


def reissues_received_numbers() -> None:
    with socket.create_server("\0routes", family=socket.AF_UNIX) as listener:
        (caller := socket.socket(socket.AF_UNIX)).connect(listener.getsockname())
        is_reissued_by(lambda: int(PROCESS.accept(listener.fileno(), None, None)))
    left, right = socket.socketpair()
    socket.send_fds(left, [b"x"], [caller.fileno()])
    is_reissued_by(lambda: socket.recv_fds(right, 1, 1)[1][0])


def is_not_cancelled_in_syscall() -> None:
    sender, receiver = on_lanes()
    before = kernel_bytes(sender)
    assert when_cancelled("write", sender.fileno(), b"x", 1) == 1
    assert when_cancelled("ppoll", buffer(struct.pack("ihh", receiver.fileno(), select.POLLIN, 0)), 1, 0) == 1
    assert when_cancelled("read", receiver.fileno(), buffer(9), 9) == 1
    assert kernel_bytes(sender) == before


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
