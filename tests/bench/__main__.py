"""Measures unmodified programs under smc_run against kernel TCP, in turns, between namespaces or hosts."""

import argparse
import contextlib
import fnmatch
import json
import math
import os
import shlex
import signal
import sys
from pathlib import Path

from bench import remote, report
from bench.baseline import NEEDED, Baseline
from bench.measure import Result, machine, measure
from bench.rig import CLIENT_CPU, SERVER_CPU
from bench.rows import ROWS, Row
from support.network import Network
from support.privileges import become_root, is_real_root
from support.process import ProcessError


def parse_arguments() -> tuple[argparse.Namespace, list[Row]]:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__,
                                     epilog="SMC_* variables in the environment reach the programs.")
    parser.add_argument("rows", nargs="*", metavar="ROW",
                        help="names or patterns such as 'redis*' (default: all)")
    parser.add_argument("--list", action="store_true", help="list the rows")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each way (default: 3)")
    parser.add_argument("--seconds", type=float, default=1,
                        help="length of a run; most programs round it to whole seconds (default: 1)")
    parser.add_argument("--against", type=Path, metavar="DIR",
                        help="also measure each row under the smc_run of this build directory, and compare")
    parser.add_argument("--hosts", nargs=2, metavar=("SERVER", "CLIENT"),
                        help="measure SMC-R between these two, as ssh names them")
    parser.add_argument("--address", help="with --hosts: the server's address on the RDMA network "
                                          "(default: the one at which ssh reaches it)")
    parser.add_argument("--ssh", type=shlex.split, default="ssh", metavar="COMMAND",
                        help="with --hosts: ssh and its options")
    parser.add_argument("--json", action="store_true", help="print JSON, and the table on standard error")
    parser.add_argument("--load", type=Path, metavar="JSON", help="take an earlier run's results")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="write the table in Markdown")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="write a chart in SVG")
    given = parser.parse_intermixed_args()
    if given.rounds < 1 or not 0.05 <= given.seconds < math.inf:
        parser.error("--rounds must be at least 1, and --seconds at least 0.05")
    if given.against and given.load:
        parser.error("--against compares within one run, so it cannot go with --load")
    if given.hosts and (given.against or given.load):
        parser.error("--hosts cannot go with --against or --load")
    if given.address and not given.hosts:
        parser.error("--address needs --hosts")
    for part in NEEDED if given.against else ():
        if not (given.against / part).is_file():
            parser.error(f"--against needs a build directory, and there is no {given.against / part}")
    known = remote.REMOTE_ROWS if given.hosts else ROWS
    patterns = given.rows or ["*"]
    for pattern in patterns:
        if not fnmatch.filter((row.name for row in known), pattern):
            parser.error(f"no row is named {pattern!r}; see --list")
    return given, [row for row in known if any(fnmatch.fnmatch(row.name, pattern) for pattern in patterns)]


def prepare_this_host(rows: list[Row]) -> None:
    if SERVER_CPU == CLIENT_CPU:
        sys.exit("bench: needs two CPUs")
    if not become_root():
        sys.exit("bench: needs root, or user namespaces")
    for row in [row for row in rows if row.real_root and not is_real_root()]:
        print(f"bench: leaving out {row.name}, which needs real root", file=sys.stderr)
        rows.remove(row)


def run(rows: list[Row], given: argparse.Namespace) -> Result:
    if not given.hosts:
        prepare_this_host(rows)
    progress = sys.stderr if given.json else sys.stdout
    results = []
    variables: dict[str, str | None] = {"SMC_LOG": None}
    variables.update({name: value for name, value in os.environ.items() if name.startswith("SMC_")})
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(Network())
        baseline = Baseline(given.against.resolve()) if given.against else None
        for each in [network, stack.enter_context(baseline)] if baseline else [network]:
            each.env.update(variables)
        pair = (remote.checked_pair(network, given.ssh, given.hosts, given.address) if given.hosts
                else network.pair())
        print(report.heading_line(bool(given.against)), file=progress, flush=True)
        for result in measure(pair, rows, given.rounds, given.seconds, baseline):
            print(report.line(result), file=progress, flush=True)
            results.append(result)
    place: Result = {"hosts": given.hosts} if given.hosts else {"machine": machine()}
    whole: Result = {**place, "rounds": given.rounds, "seconds": given.seconds, "rows": results}
    if baseline:
        whole["baseline"] = str(baseline.build)
        print(report.verdict(whole), file=progress)
    return whole


def main() -> int:
    given, rows = parse_arguments()
    if given.list:
        print("\n".join(f"{row.name:<18} {row.title}" for row in rows))
        return 0
    if given.load:
        results = json.loads(given.load.read_text())
        results["rows"] = [row for row in results["rows"] if row["name"] in {row.name for row in rows}]
        if not given.json:
            print(report.heading_line("baseline" in results), *map(report.line, results["rows"]), sep="\n")
            if "baseline" in results:
                print(report.verdict(results))
    else:
        results = run(rows, given)
    if given.json:
        print(json.dumps(results, indent=1, ensure_ascii=False))
    if given.markdown:
        given.markdown.write_text(report.markdown(results))
    if given.chart:
        given.chart.write_text(report.chart(results))
    return int(any("error" in row for row in results["rows"]))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
    except (OSError, ProcessError, json.JSONDecodeError) as error:
        sys.exit(f"bench: {error}")
