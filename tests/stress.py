"""The long forms of the seeded tests."""

import argparse
import os
import signal
import socket
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch

import deployment
from differential import on_rdma
from faults import runner
from faults.rig import SIDES, Rig
from go import building
from matrix import command as matrix_command
from sequences import in_band
from sequences.compare import difference
from simulation import runner as simulator
from support import switching
from support.lab import recipes
from support.lab.guest import Guest
from support.network import Network
from support.privileges import become_root, is_real_root

BATCH = 1000


def batches(given: argparse.Namespace) -> list[range]:
    seeds = range(given.seed, given.seed + given.count)
    return [seeds[start:start + BATCH] for start in range(0, len(seeds), BATCH)]


def sequences(given: argparse.Namespace) -> None:
    for seeds in batches(given):
        with Network() as network:
            network.env["SMC_SWITCH"] = given.switch
            found = difference(network.host(), seeds)
        assert not found, found
        print(f"seeds {seeds[0]} to {seeds[-1]}: no difference", flush=True)


def inband(given: argparse.Namespace) -> None:
    guest = Guest(1, [])
    differing = 0
    try:
        for found in in_band.differences(guest, given.ending, range(given.seed, given.seed + given.count)):
            differing += 1
            print(found, flush=True)
    finally:
        guest.stop()
    assert not differing, f"{differing} batches differ"
    print(f"{given.count} seeds: no difference")


def simulation(given: argparse.Namespace) -> None:
    totals: Counter[str] = Counter()
    workers = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        for played in workers.map(simulator.play, batches(given)):
            totals += played
            if totals["seeds"] % (20 * BATCH) == 0 or totals["seeds"] == given.count:
                print(f"{totals['seeds']} seeds passed; {totals['with_lanes']} used lanes, for "
                      f"{totals['on_lanes']} of {totals['bytes']} bytes", flush=True)
    finally:
        workers.shutdown(cancel_futures=True)
    if given.count >= BATCH:
        simulator.require_lanes(totals)


def rdma(given: argparse.Namespace) -> None:
    names = [name for name in on_rdma.scenarios() if any(fnmatch(name, each) for each in given.patterns)]
    assert names, "no scenario has such a name"
    cables = [socket.socketpair() for _ in range(2)]
    guest = Guest(1, [ends[0] for ends in cables])
    try:
        guest.sh(recipes.LOOPBACK_DEVICE)
        differing = 0
        for name, found in on_rdma.differences(guest, names):
            differing += bool(found)
            print(f"{name}: {found or 'no difference'}", flush=True)
    finally:
        guest.stop()
    assert not differing, f"{differing} of {len(names)} scenarios differ"


def switch(given: argparse.Namespace) -> None:
    guest = Guest(1, [])
    try:
        guest.sh(recipes.LOOPBACK_DEVICE)
        guest.env["SMC_FABRIC"] = "rdma"
        switching.take_turns(guest, guest, given.count, "lo")
        print(f"{given.count} turns; {guest.packets()} RDMA packets")
    finally:
        guest.stop()


def systemd(_: argparse.Namespace) -> None:
    guest = Guest(1, [])
    try:
        deployment.follow_manual(guest)
    finally:
        guest.stop()


def faults(given: argparse.Namespace) -> None:
    for seeds in batches(given):
        with Network() as network:
            rig = Rig(network)
            played = runner.play_many(rig, seeds)
            print(f"seeds {seeds[0]} to {seeds[-1]}: {dict(played)}; {rig.on_lanes} streams on lanes",
                  flush=True)


def calls(_: argparse.Namespace) -> None:
    for side in SIDES:
        with Network() as network:
            count = runner.fail_every_call_in_turn(Rig(network), side)
            print(f"side {side}: {count} calls failed in turn, harmlessly")


def soak(given: argparse.Namespace) -> None:
    with Network() as network:
        runner.soak(Rig(network), given.minutes * 60, lambda line: print(line, flush=True))


def go(given: argparse.Namespace) -> None:
    """A static end and one with cgo."""
    with Network() as network:
        near, far = network.pair()
        server = far.serve([building.program("cgo"), "storm", "echo", ":7000"], 7000, smc=True)
        client = near.run([building.program(), "storm", f"{far.address}:7000", 4, given.minutes * 60],
                          smc=True, timeout=given.minutes * 60 + 120)
        moved = sum(close["smc_tx"] + close["smc_rx"] for close in client.events("close"))
        print(f"{client.json()['count']} checked exchanges; {moved} bytes on lanes, "
              f"{near.wire_bytes()} on TCP")
        assert server.returncode is None and near.wire_bytes() < moved, server.describe()


def matrix(given: argparse.Namespace) -> None:
    (matrix_command.run_in_guest if given.guest else matrix_command.run_here)(given)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/stress", description=__doc__)
    kinds = parser.add_subparsers(required=True, metavar="KIND")
    commands = {}
    for work, summary in ((sequences, "random calls, compared with kernel TCP"), (faults, "random faults"),
                          (inband, "the same calls, from the start of a CLC exchange, in a guest"),
                          (simulation, "the engine on a model kernel, under a seeded scheduler"),
                          (rdma, "the differential scenarios on RDMA lanes, in a guest"),
                          (switch, "smc_switch never and auto under load on RDMA lanes, in a guest"),
                          (systemd, "the manual's steps for Debian's units, under systemd in a guest"),
                          (calls, "each of the library's system calls fails in turn"),
                          (matrix, "real servers against slow, bursty, stopped and churning clients"),
                          (go, "checked Go streams under profiling, collection, thread churn and os/exec"),
                          (soak, "connections come and go; memory must stay flat")):
        commands[work.__name__] = kinds.add_parser(work.__name__, help=summary)
        commands[work.__name__].set_defaults(work=work)
    for name, count in (("sequences", 100_000), ("inband", 2000), ("faults", 10_000),
                        ("simulation", 1_000_000)):
        commands[name].add_argument("--seed", type=int, default=0, help="the first seed")
        commands[name].add_argument("--count", type=int, default=count, help=f"default: {count}")
    commands["inband"].add_argument("ending", choices=list(in_band.ENDINGS), help="of the exchange")
    commands["sequences"].add_argument("--switch", choices=["auto", "early"], default="auto",
                                       help="SMC_SWITCH")
    commands["rdma"].add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN")
    commands["soak"].add_argument("--minutes", type=float, default=20, help="default: 20")
    commands["switch"].add_argument("--count", type=int, default=100, help="default: 100")
    commands["go"].add_argument("--minutes", type=float, default=30, help="default: 30")
    matrix_command.add_arguments(commands["matrix"])
    given = parser.parse_args()
    in_guest = given.work in (inband, rdma, switch, systemd) or (given.work is matrix and given.guest)
    needs_root = not in_guest and given.work is not simulation
    if needs_root and not (become_root() if given.work is sequences else is_real_root()):
        sys.exit("stress: needs root")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        given.work(given)
    except (AssertionError, TimeoutError) as error:
        sys.exit(f"stress: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
