"""`scripts/stress matrix`: its options, and the run on this kernel or in a guest."""

import argparse
import math
import socket
import time
from pathlib import Path

from matrix import objects
from matrix.clients import KINDS
from matrix.runner import Plan, Runner
from matrix.servers import SERVERS
from matrix.verdict import table
from support.lab.guest import Guest
from support.paths import BUILD, PYTHON, ROOT
from support.process import Process

LONGEST_ROUND = 10
STOCK_WMEM_MAX = 212_992


def server_name(text: str) -> str:
    if text not in SERVERS:
        raise argparse.ArgumentTypeError(f"{text!r} is none of {', '.join(SERVERS)}")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--minutes", type=float, default=30, help="of rounds, over all servers; default: 30")
    length.add_argument("--seconds", type=float, help="play each round once, for this long")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--client", choices=KINDS, help="only this kind; shares are then not judged")
    parser.add_argument("--tcp", action="store_true", help="without smc_run, for comparison")
    parser.add_argument("--guest", action="store_true", help="in the lab's guest, with stock sysctls")
    parser.add_argument("servers", nargs="*", type=server_name, metavar="SERVER",
                        help=f"default: {' '.join(SERVERS)}")


def make_plan(given: argparse.Namespace) -> Plan:
    kinds = [given.client] if given.client else list(KINDS)
    cells = sum(len(Plan(range(0), 0, kinds).kinds_for(server)) for server in given.servers or SERVERS)
    assert cells, "that kind of client speaks to none of these servers"
    passes, seconds = 1, given.seconds
    if seconds is None:
        passes = max(1, math.ceil(given.minutes * 60 / cells / LONGEST_ROUND))
        seconds = math.ceil(given.minutes * 600 / cells / passes) / 10
    return Plan(range(given.seed, given.seed + passes), seconds, kinds, not given.tcp, given.guest)


def run_here(given: argparse.Namespace) -> None:
    plan = make_plan(given)
    wmem_max = int(Path("/proc/sys/net/core/wmem_max").read_text())
    assert wmem_max == STOCK_WMEM_MAX or not plan.in_guest, f"the guest's wmem_max is {wmem_max}"
    print(f"rounds of {plan.seconds:g} s, seeds {plan.seeds[0]} to {plan.seeds[-1]}, wmem_max {wmem_max}; "
          f"a stall is {plan.stall_seconds} s without progress", flush=True)
    with objects.written() as directory:
        tallies = [Runner(server, plan, directory, lambda line: print(line, flush=True)).run()
                   for server in given.servers or SERVERS if plan.kinds_for(server)]
    print(table(tallies), flush=True)
    failures = [finding for tally in tallies for finding in tally.findings]
    if not given.client:
        failures += [shortfall for tally in tallies for shortfall in tally.shortfalls(plan.smc, plan.seconds)]
    assert not failures, "\n".join(["the matrix fails:", *failures])


def start_in(guest: Guest, *arguments: object) -> Process:
    """The whole run goes on inside the guest, since its timing would not survive being steered from here."""
    return guest.start([PYTHON, "-m", "matrix", "--guest", *arguments],
                       env={"PYTHONPATH": str(ROOT / "tests"), "USERSMC_BUILD": str(BUILD), "SMC_LOG": None})


def run_in_guest(given: argparse.Namespace) -> None:
    options = [f"--minutes={given.minutes}" if given.seconds is None else f"--seconds={given.seconds}",
               f"--seed={given.seed}"]
    options += [f"--client={given.client}"] if given.client else []
    options += ["--tcp"] if given.tcp else []
    cables = [socket.socketpair() for _ in range(2)]
    guest = Guest(1, [ends[0] for ends in cables])
    try:
        process = start_in(guest, *options, *given.servers)
        shown, status = 0, None
        while status is None:
            time.sleep(0.5)
            status, output = process.returncode, process.stdout
            print(output[shown:], end="", flush=True)
            shown = len(output)
        assert status == 0, process.stderr or guest.agent.machine.console()
    finally:
        guest.stop()
