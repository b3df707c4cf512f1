"""Running programs come back to a run directory that was removed."""

import shutil

import pytest

from support import talk
from support.paths import PYTHON, ROOT, tool
from support.waiting import wait_until


def remove(directory):
    wait_until(lambda: shutil.rmtree(directory, ignore_errors=True) or not directory.exists(), "its removal")


@pytest.mark.parametrize("was_busy", [False, True])
def test_a_server_comes_back_to_one_that_is_made_again(pair, was_busy):
    rundir = pair.server.network.rundir
    server = talk.serve(pair.server)
    old = talk.connect(pair.client, pair.server.address, "--endless", "--pause", 0.001) if was_busy else None
    if old:
        old.wait_event("switch")
    remove(rundir)
    rundir.mkdir()
    new = talk.connect(pair.client, pair.server.address, "--endless", "--pause", 0.001)
    new.wait_event("switch")
    wait_until(lambda: [(row["pid"], row["mode"]) for row in pair.server.tool("smcss", "--json").json()]
               == [(server.pid, "SMCD")] * (1 + was_busy), "the server to be listed on lanes")
    assert all(client.returncode is None for client in filter(None, (old, new)))


def test_a_named_one_is_left_for_the_operator_to_make(pair):
    rundir = pair.server.network.rundir
    talk.serve(pair.server)
    remove(rundir)
    assert talk.converse(pair.client, pair.server.address, "--rounds", 500, "--pause", 0.001,
                         smc=False).all_on_tcp
    assert not rundir.exists()


def test_the_default_one_is_made_again(host):
    # `ip netns exec` gives this a mount namespace, and so a /dev/shm of its own.
    script = """
        mount -t tmpfs none /dev/shm
        "$0" "$@" serve 127.0.0.1 >/dev/null &
        until ss -Hltn | grep -q .; do sleep 0.01; done
        rm -r /dev/shm/usersmc-*
        until [ -e /dev/shm/usersmc-*/run/board ]; do "$@" connect 127.0.0.1 </dev/null >/dev/null; done
        stat -c %a /dev/shm/usersmc-*
        "$0" "$@" connect 127.0.0.1 --rounds 4000 </dev/null >/dev/null
    """
    shell = host.run(["sh", "-ec", script, tool("smc_run"), PYTHON, "-IS", ROOT / "tests/peers/talk.py"],
                     env={"SMC_RUNDIR": None, "SMC_LOG": "info"})
    assert shell.stdout == "700\n"
    assert "event=switch" in shell.stderr + shell.log


def test_a_process_that_was_switched_off_stays_so(pair):
    rundir = pair.server.network.rundir
    server = talk.serve(pair.server)
    pair.server.tool("smc_switch", "never", "--pid", server.pid)
    remove(rundir)
    rundir.mkdir()

    def listed_again():
        talk.converse(pair.client, pair.server.address, "--rounds", 10, smc=False)
        return pair.server.tool("smc_switch", "status", "--json").json()["processes"]
    assert [one["switch"] for one in wait_until(listed_again, "the server to come back")] == ["never"]
