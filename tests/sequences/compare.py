"""Plays seeds on kernel TCP and under smc_run, and explains the first that differs."""

import difflib
import re
from typing import Any

from support.paths import helper

LAST_LINES = 8
ROUTINE = tuple(f"event={kind} " for kind in ("switch", "close", "fallback", "link_added", "link_removed"))


def play(host: Any, seeds: range, *arguments: str, smc: bool, program: str) -> tuple[dict[int, str], str]:
    """Each seed's transcript, and the complaints."""
    argv = [helper(program), f"first={seeds.start}", f"count={len(seeds)}", f"lanes={int(smc)}",
            f"pauses={int(smc)}", "show=1", *arguments]
    process = host.run(argv, smc=smc, env={"SMC_LOG": "info"}, check=False, timeout=150 + len(seeds) / 10)
    played = re.finditer(r"(?m)(?:^ .*\n)*^(\d+) .*\n", process.stdout)
    # A sequence that waits in vain for a lane ends the run, so its reason is among the last lines.
    lines = process.log.splitlines(True)
    log = [line for line in lines[:-LAST_LINES] if not line.startswith(ROUTINE)] + lines[-LAST_LINES:]
    return {int(match[1]): match[0] for match in played}, process.stderr + "".join(log)


def difference(host: Any, seeds: range, *arguments: str, program: str = "sequences/sequences") -> str:
    """Empty if there is none."""
    (on_tcp, tcp_errors), (on_lanes, errors) = (play(host, seeds, *arguments, smc=smc, program=program)
                                                for smc in (False, True))
    for seed in seeds:
        expected, found = on_tcp.get(seed, ""), on_lanes.get(seed, "")
        if not re.search(r" [0-9a-f]{16}\n\Z", expected):
            return f"seed {seed} is broken on kernel TCP:\n{expected}{tcp_errors}"
        if found != expected:
            lines = difflib.unified_diff(expected.splitlines(True), found.splitlines(True), "TCP", "smc_run",
                                         n=200)
            kind = "inband ENDING" if "cold=1" in arguments else "sequences"
            return f"{''.join(lines)}{errors}Replay: scripts/stress {kind} --seed {seed} --count 1"
    return ""
