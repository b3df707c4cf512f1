"""The faults. Each plays one stream on the rig, and leaves the rig in working order."""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path
from random import Random
from typing import Callable, Iterator, Optional

from faults.rig import POLL, SIDES, USER, Order, Rig, microseconds
from support.waiting import wait_until

#: What the library asks of the kernel, and a likely way for each call to fail.
FAILURES = {
    "mmap": "ENOMEM", "mprotect": "ENOMEM", "madvise": "EAGAIN", "memfd_create": "EMFILE",
    "ftruncate": "EFBIG",
    "fallocate": "ENOSPC", "fcntl": "ENOLCK", "openat": "EMFILE", "mkdirat": "ENOSPC", "clone3": "EAGAIN",
    "unshare": "EPERM", "eventfd2": "EMFILE", "epoll_create1": "EMFILE", "epoll_ctl": "ENOSPC",
    "timerfd_create": "EMFILE", "bind": "EACCES", "listen": "EADDRINUSE", "sendmsg": "ENOBUFS",
    "recvmsg": "ENOMEM",
    "getrandom": "ENOSYS", "setsockopt": "ENOMEM", "socket": "EMFILE", "connect": "ECONNREFUSED",
    "accept4": "EMFILE"}
#: These also stand in for the program's own send and recv, whose failure is the program's to see.
CARRY_THE_STREAM = {"sendmsg", "recvmsg"}
#: The calls among those that each side's program makes for itself.
OWN_CALLS = ({"accept4"}, {"socket", "connect"})


def orders(generator: Random, at_least: int = 0) -> list[Order]:
    """One stream in three is one-way, and one in three starts without waiting for a lane."""
    warm = generator.random() < 2 / 3
    both = [Order(generator.randrange(3), generator.random() < 0.2,
                  at_least + microseconds(generator, 20_000), warm=warm) for _ in SIDES]
    if generator.random() < 1 / 3:
        generator.choice(both).write_for = 0
    return both


def no_fault(rig: Rig, generator: Random) -> None:
    rig.begin(orders(generator))
    rig.expect_complete()


def _begin_with_signal(rig: Rig, generator: Random, number: int, victim: Optional[int] = None) -> int:
    victim = generator.choice(SIDES) if victim is None else victim
    delay = microseconds(generator, 10_000) + generator.randrange(1000)
    both = orders(generator, delay)
    both[victim].signal, both[victim].signal_after = number, delay
    rig.begin(both)
    return victim


def kill(rig: Rig, generator: Random, victim: Optional[int] = None) -> None:
    victim = _begin_with_signal(rig, generator, signal.SIGKILL, victim)
    assert rig.peers[victim].wait(check=False).returncode == -signal.SIGKILL, "the victim crashed by itself"
    rig.expect_survivor(1 - victim)
    rig.restart(victim)


def stop(rig: Rig, generator: Random) -> None:
    victim = rig.peers[_begin_with_signal(rig, generator, signal.SIGSTOP)]
    wait_until(lambda: "State:\tT" in Path(f"/proc/{victim.pid}/status").read_text(), "the victim to stop")
    # Now and then for longer than a lane may stay idle.
    time.sleep(1.7 if generator.random() < 0.005 else microseconds(generator, 150_000) / 1e6)
    victim.send_signal(signal.SIGCONT)
    rig.expect_complete()


@contextlib.contextmanager
def _spoiled(rundir: Path, how: str) -> Iterator[None]:
    """The mounts are seen by processes that start while they last."""
    rundir.mkdir(mode=0o700, exist_ok=True)
    shutil.chown(rundir, USER)
    if how == "removed":
        shutil.rmtree(rundir, ignore_errors=True)
    elif how == "foreign":
        shutil.chown(rundir, "daemon")
    elif how == "unwritable":
        subprocess.run(["chmod", "--quiet", "--recursive", "a-w", rundir])
    else:
        options = {"read-only": "ro", "no space": "size=4k", "no inodes": "nr_inodes=3"}[how]
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"{options},mode=700,uid={rundir.stat().st_uid}",
                        "tmpfs", rundir], check=True)
        with contextlib.suppress(OSError):
            (rundir / "filler").write_bytes(bytes(4096))
    try:
        yield
    finally:
        if os.path.ismount(rundir):
            subprocess.run(["umount", "--lazy", rundir], check=True)
        shutil.rmtree(rundir, ignore_errors=True)


def run_directory(rig: Rig, generator: Random) -> None:
    how = generator.choice(["removed", "foreign", "unwritable", "read-only", "no space", "no inodes"])
    rig.begin(orders(generator, 3000))
    with _spoiled(rig.rundir, how):
        rig.expect_complete()
        for restarted in ((), generator.choice([(0,), (1,), SIDES])):
            rig.restart(*restarted)
            no_fault(rig, generator)
    rig.restart(*SIDES)


def link_flap(rig: Rig, generator: Random) -> None:
    host = generator.choice(rig.hosts)
    rig.begin(orders(generator, 10_000))
    rig.wait_until_connected()
    host.ip("link set eth0 down")
    time.sleep(microseconds(generator, 100_000) / 1e6)
    host.ip("link set eth0 up")
    rig.expect_complete()


def deletion(rig: Rig, generator: Random) -> None:
    """The veth goes, or one end's whole namespace. Then the far end must find out as it would on TCP."""
    victim, both = generator.choice(SIDES), orders(generator, 30_000)
    for order in both:
        order.impatient = True
    rig.begin(both)
    rig.wait_until_connected()
    if generator.random() < 0.5:
        rig.hosts[victim].ip("link delete eth0")
    rig.hosts[victim].delete()
    time.sleep(microseconds(generator, 20_000) / 1e6)
    rig.peers[victim].kill()
    rig.expect_survivor(1 - victim, errno.ETIMEDOUT, errno.EHOSTUNREACH, errno.ENETUNREACH)
    rig.move_to_new_hosts()


def failing_call(rig: Rig, generator: Random) -> None:
    side = generator.choice(SIDES)
    call = generator.choice(sorted(FAILURES.keys() - OWN_CALLS[side]))
    inject(rig, side, call, f"{generator.choice([1, 1, 2, 3, 4, 5])}{generator.choice(['', '+'])}")


def inject(rig: Rig, side: int, call: str, when: str) -> bool:
    """A new process makes two streams while `call` fails. False if it never came to that."""
    rig.restart(side)
    tracer = rig.hosts[side].start(["strace", "--follow-forks", "--attach", rig.peers[side].pid,
                                    f"--trace={call}",
                                    f"--inject={call}:error={FAILURES[call]}:when={when}"])
    tracer.wait_output("attached")
    # An option that the library has changed can then never be put back.
    is_stuck = call == "setsockopt" and when.endswith("+") and when != "1+"
    for _ in range(2):
        rig.begin([Order(POLL, False, 5000, warm=True) for _ in SIDES])
        try:
            rig.expect_complete(may_fail=call in CARRY_THE_STREAM or is_stuck)
        except (AssertionError, TimeoutError) as error:
            raise AssertionError(f"{error}, with {call} number {when} failing on side {side}") from None
    tracer.stop()
    rig.restart(side)
    return "(INJECTED)" in tracer.stderr


#: How often each is drawn. The slow ones are rare.
WEIGHTS: dict[Callable[[Rig, Random], None], int] = {
    kill: 560, stop: 300, run_directory: 50, failing_call: 75, link_flap: 10, deletion: 5}
