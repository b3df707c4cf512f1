"""Runs scenarios, each in a process of its own, and prints a JSON object of their transcripts."""

import argparse
import faulthandler
import fnmatch
import importlib
import json
import os
import select
import signal
import traceback
import zlib

from differential.stage import COMPLETE, SCENARIOS, Stage, Transcript


def play(name: str, given: argparse.Namespace) -> list[str]:
    transcript = Transcript()
    pid = os.fork()
    if pid == 0:
        os.setsid()
        faulthandler.enable()
        try:
            SCENARIOS[name](Stage(transcript, given.lanes, given.address, zlib.crc32(name.encode()) % 2 == 1))
            transcript.add(COMPLETE)
        except BaseException:
            transcript.add(traceback.format_exc())
        os._exit(0)
    with open(os.pidfd_open(pid)) as ended:
        if not select.select([ended], [], [], given.timeout)[0]:
            transcript.add("hung")
            os.killpg(pid, signal.SIGABRT)
            select.select([ended], [], [], 1)
    os.killpg(pid, signal.SIGKILL)
    if status := os.waitpid(pid, 0)[1]:
        transcript.add(f"ended with status {os.waitstatus_to_exitcode(status)}")
    return transcript.lines()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m differential", description=__doc__)
    parser.add_argument("patterns", nargs="+", metavar="MODULE.PATTERN")
    parser.add_argument("--lanes", action="store_true", help="insist on lanes: for a run under smc_run")
    parser.add_argument("--address", default="127.0.0.1")
    parser.add_argument("--timeout", type=float, default=40)
    given = parser.parse_args()
    # Some scenarios try calls on every open descriptor, and must not reach one that is our caller's.
    os.closerange(3, 2 ** 31 - 1)
    for pattern in given.patterns:
        importlib.import_module(f"differential.scenarios.{pattern.split('.')[0]}")
    names = [name for pattern in given.patterns for name in fnmatch.filter(SCENARIOS, pattern)]
    print(json.dumps({name: play(name, given) for name in names}, indent=1))


if __name__ == "__main__":
    main()
