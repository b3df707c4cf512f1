"""A connection that is handed on gets lanes again once it has one holder that we can see, and not before."""

import pytest

from support import talk
from support.paths import PRELOAD, PYTHON, ROOT
from support.provoking import ROUNDS, connect, share_on_tcp, wait_for_lanes
from support.waiting import wait_until

PEER = ROOT / "tests/peers/hand_over.py"
SEEN = ["rights", "exec", "exec_twice", "exec_along_the_path", "fork", "vfork", "spawn", "moved_from_stdin",
        "set_once_inherited"]
UNSEEN = ["still_stdin", "peeked_at", "unseen_receiver", "unseen_heir", "unseen_go_between",
          "set_still_inherited", "failed_exec"]


def hand_over(pair, way, turns):
    """With `turns` of the client's, the first holder has been on lanes."""
    command = [PYTHON, "-IS", PEER, "first", way, turns * ROUNDS]
    server = pair.server.serve(command, talk.PORT, smc=True)
    client = connect(pair)
    shares = [share_on_tcp(pair, client) for _ in range(turns)]
    assert min(shares, default=0) < 0.1
    share_on_tcp(pair, client)
    return server, client


def assert_stays_on_tcp(pair, client):
    assert min(share_on_tcp(pair, client) for _ in range(8)) >= 1


@pytest.mark.parametrize("turns", [0, 8], ids=["at_once", "from_lanes"])
@pytest.mark.parametrize("way", SEEN)
def test_the_heir_gets_lanes_and_the_connection_counts_once(pair, way, turns):
    _, client = hand_over(pair, way, turns)
    wait_for_lanes(pair, client)
    client.close_input()
    client.wait()
    wait_until(lambda: not pair.server.run(["ss", "-Ht"]).stdout, "the heir's close")
    for host in pair:
        stats = host.tool("smcd", "stats", "--json").json()
        assert (stats["connections"], stats["smc_connections"], stats["fallbacks"]) == (1, 1, [])


@pytest.mark.parametrize("way", UNSEEN)
def test_a_holder_that_we_cannot_see_keeps_it_on_tcp(pair, way):
    _, client = hand_over(pair, way, 8)
    assert_stays_on_tcp(pair, client)
    event = wait_until(lambda: share_on_tcp(pair, client) and client.events("fallback"), "a reason")[-1]
    assert (event["why"], event["peer_why"][:8]) == ("PEER_DECLINED", "ESCAPED_")


def test_lanes_wait_until_the_sender_has_closed_its_copy(pair):
    server, client = hand_over(pair, "kept", 8)
    assert_stays_on_tcp(pair, client)
    server.write("\n")
    wait_for_lanes(pair, client)


def test_a_sender_that_we_cannot_see_keeps_it_on_tcp(pair):
    program = (f"import os, runpy; os.environ['LD_PRELOAD'] = '{PRELOAD}';"
               f"runpy.run_path('{PEER}', None, '__main__')")
    pair.server.serve([PYTHON, "-ISc", program, "first", "rights", 0], talk.PORT)
    assert_stays_on_tcp(pair, connect(pair))
