"""scripts/bench between two hosts. It runs in the client guest, and reaches both by ssh."""

import json
import shlex
import subprocess

import pytest

from lab.interop.scenes import together, usersmc_setup
from support.paths import BUILD, ROOT, SYSTEM_PATH
from support.waiting import wait_until


@pytest.fixture
def bench(guests):
    key = guests.client.directory / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    for guest in guests:
        guest.sh("mkdir -p /run/sshd; umask 077; cat >identity", stdin=key.read_text())
        guest.sh("cat >allowed", stdin=key.with_suffix(".pub").read_text())
        options = [f"AuthorizedKeysFile={guest.directory}/allowed", "StrictModes=no", "PidFile=none",
                   "PermitUserRC=no", "KexAlgorithms=curve25519-sha256",
                   f"SetEnv=PATH={BUILD}/tools:{SYSTEM_PATH} HOME={guest.directory}"]
        guest.serve(["/usr/sbin/sshd", "-Def", "/dev/null", "-h", guest.directory / "identity",
                     *(f"-o{option}" for option in options)], 22)
    ssh = ["ssh", "-F", "none", "-i", f"{guests.client.directory}/identity", "-oStrictHostKeyChecking=no",
           "-oUserKnownHostsFile=/dev/null", "-oLogLevel=error"]

    def run(*arguments):
        return guests.client.run([ROOT / "scripts/bench", "--hosts", guests.server.address,
                                  guests.client.address, "--ssh", shlex.join(ssh), *arguments],
                                 env={"USERSMC_BUILD": str(BUILD)}, check=False, timeout=300)
    return run


def test_it_names_what_is_not_set_up_and_then_measures_smcr(guests, bench):
    refused = bench()
    assert (refused.returncode, refused.stdout) == (1, ""), refused.describe()
    assert "gets no SMC-R" in refused.stderr and "smc_option on" in refused.stderr

    together(*map(usersmc_setup, guests))
    names = "latency", "writes-128K-1"
    before = guests.client.packets()
    done = bench(*names, "--rounds", 1, "--json")
    assert done.returncode == 0, done.describe()
    rows = json.loads(done.stdout)["rows"]
    assert [(row["name"], list(row["ways"])) for row in rows] == [(name, ["tcp", "smc"]) for name in names]
    assert all(way["median"] > 0 for row in rows for way in row["ways"].values())
    assert guests.client.packets() - before > 100
    wait_until(lambda: not guests.server.sh("ss -Hltn 'sport != 22'"), "the benchmark's servers to end")
