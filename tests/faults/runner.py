"""Series of faults, and the soak."""

import itertools
import time
from collections import Counter
from random import Random
from typing import Callable, Optional

from faults import kinds
from faults.rig import Rig
from support import usage
from support.waiting import wait_until

Fault = Callable[[Rig, Random], None]


def play(rig: Rig, seed: int, fault: Optional[Fault] = None) -> str:
    """Returns the fault's name. The seed fixes the fault and its moment, but not the machine's timing."""
    generator = Random(seed)
    drawn, = generator.choices(list(kinds.WEIGHTS), list(kinds.WEIGHTS.values()))
    fault = fault or drawn
    try:
        fault(rig, generator)
    except (AssertionError, TimeoutError) as error:
        raise AssertionError(f"seed {seed}, {fault.__name__}: {error}\n{rig.describe()}") from None
    return fault.__name__


def play_many(rig: Rig, seeds: range, fault: Optional[Fault] = None) -> Counter[str]:
    return Counter(play(rig, seed, fault) for seed in seeds)


def fail_every_call_in_turn(rig: Rig, side: int) -> int:
    """Returns how many calls were made to fail."""
    count = 0
    for call in sorted(kinds.FAILURES.keys() - kinds.OWN_CALLS[side]):
        count += sum(1 for _ in itertools.takewhile(lambda nth: kinds.inject(rig, side, call, str(nth)),
                                                    range(1, 40)))
    return count


def survivor_returns_to_its_start(rig: Rig, side: int, seeds: range) -> None:
    """One process outlives every peer. In the end it holds no more than after the first few."""
    def outlive(some: range) -> None:
        for seed in some:
            kinds.kill(rig, Random(seed), victim=1 - side)
        rig.peers[1 - side].kill()

    def steady_holdings() -> tuple[int, int]:
        before = rig.holdings(side)
        time.sleep(1)
        return before if before == rig.holdings(side) else steady_holdings()

    outlive(seeds[:10])
    descriptors, mappings = steady_holdings()
    # The library keeps a doorbell for each waiter that there has been at once: here, two threads and a set.
    start = (descriptors + 3, mappings)
    rig.restart(1 - side)
    outlive(seeds[10:])
    wait_until(lambda: all(now <= then for now, then in zip(rig.holdings(side), start)),
               f"descriptors and shared mappings to return to {start}")
    rig.restart(1 - side)


def soak(rig: Rig, seconds: float, report: Callable[[str], None]) -> None:
    """Connections and clients come and go. The server's memory must be flat after the first quarter."""
    generator, samples, streams = Random(0), [], 0
    server = rig.peers[0].pid
    for _ in range(20):
        end = time.monotonic() + seconds / 20
        while time.monotonic() < end:
            if generator.random() < 0.02:
                kinds.kill(rig, generator, victim=1)
            else:
                kinds.no_fault(rig, generator)
            streams += 1
        samples.append(usage.memory(server, "Pss_Anon", "Pss_Shmem"))
        report(f"{streams} streams, {rig.on_lanes} on lanes; the server has {samples[-1] >> 10} KiB, "
               "{} descriptors and {} shared mappings".format(*rig.holdings(0)))
    assert min(samples[-5:]) <= max(samples[:5]) + (64 << 10), "the server's memory grows"
