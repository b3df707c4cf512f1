"""The scenarios on RDMA lanes, in a guest with a soft-RoCE device."""

from collections.abc import Iterator
from fnmatch import fnmatch

from differential.compare import all_scenarios, difference, play
from support.lab.guest import Guest

BATCH = 12
#: In these the peer is killed with its lane open, and a reset in place of end of file is a stated exception.
_KILLED_WRITER = ["closing.written_bytes_outlive_their_writer-kill-*", "closing.an_abort_is_*-send-kill",
                  "closing.an_abort_is_*-so_error-kill", "closing.the_second_send_*-kill",
                  "closing.a_sleeping_reader_is_woken-*-kill", "transfers.a_killed_writers_*"]
#: So are the order of events and of a send and a shutdown, which only shared memory shows, and a stopped
#: writer.
_EXCEPTIONS = [*_KILLED_WRITER, "epoll.events_come_in_the_order_*", "closing.bytes_after_a_full_shutdown_*",
               "inheriting.*"]


def scenarios() -> list[str]:
    return [name for name in all_scenarios() if not any(fnmatch(name, each) for each in _EXCEPTIONS)]


def differences(guest: Guest, names: list[str]) -> Iterator[tuple[str, str]]:
    """Each name, with its difference from the guest's own TCP, which is empty if there is none."""
    # The log is a file of the host's, so a call that wrote a line would sleep, and scenarios count sleeps.
    guest.env.update(SMC_FABRIC="rdma", SMC_LOG="warn")
    for start in range(0, len(names), BATCH):
        batch = names[start:start + BATCH]
        on_tcp, on_lanes = (play(guest, batch, "--timeout", 90, smc=smc, timeout=1200)
                            for smc in (False, True))
        yield from ((name, difference(on_tcp[name], on_lanes[name])) for name in batch)
