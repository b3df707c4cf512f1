"""Scripts that are started together take turns in their build directory."""

import os
import subprocess
from contextlib import ExitStack

import pytest

from support.paths import ROOT
from support.waiting import wait_until

# These two stand for the tools, and run until their input ends.
SCRIPT = """
set -euo pipefail
source "$0"
meson() { echo "meson $1" >>"$CALLS"; cat; touch "$2/build.ninja"; }
ninja() { echo ninja >>"$CALLS"; cat; }
"$1" "$build"
"""


@pytest.mark.parametrize("steps, calls", [
    (("configure", "configure"), ["meson setup"]),
    (("configure", "compile"), ["meson setup", "ninja"]),
    (("compile", "configure"), ["ninja", "meson setup"]),
    (("compile", "compile"), ["ninja", "ninja"])], ids="-".join)
def test_a_script_waits_for_one_that_builds(tmp_path, steps, calls):
    log = tmp_path / "calls"
    with ExitStack() as scripts:
        def start(step, **streams):
            env = {**os.environ, "USERSMC_BUILD": str(tmp_path / "new build"), "CALLS": str(log)}
            argv = ["bash", "-c", SCRIPT, ROOT / "scripts/lib/common.sh", step]
            return scripts.enter_context(subprocess.Popen(argv, env=env, text=True, **streams))

        first = start(steps[0], stdin=subprocess.PIPE)
        wait_until(lambda: log.exists() and log.read_text(), "the first script to build")
        second = start(steps[1], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
        try:
            assert second.stderr.readline().startswith("Waiting for another script")
            assert log.read_text().splitlines() == calls[:1]
        finally:
            first.stdin.close()
        assert (first.wait(30), second.wait(30)) == (0, 0)
    assert log.read_text().splitlines() == calls
