"""A CLC message makes the socket readable, and the program's thread races the control thread to it."""

import pytest

from lab.interop.scenes import program
from support.paths import tool

# The control thread, in epoll_wait, is held up for long enough that the program's wait sees CLC first.
SLOW_CONTROL = ["strace", "-f", "-o", "/dev/null", "-e", "trace=/poll",
                "-e", "inject=epoll_wait:delay_exit=80ms"]
LATE = [*SLOW_CONTROL, "-e", "inject=ppoll,epoll_pwait2:delay_exit=600ms"]


def converse(client, server, called=None, roles=("connect", "serve"), **tracers):
    """`tracers` has a command to put before that of a role."""
    def argv(role, where):
        return [*tracers.get(role, []), tool("smc_run"), *program("late_waiter", role, *where)]

    listening = server.address, 7000
    serving = server.serve(argv(roles[1], listening), 7000)
    ends = client.run(argv(roles[0], called or listening)), serving.wait()
    assert [len(end.stdout.split()) for end in ends] == [4, 4]
    return ends


def reasons(end):
    return [event["why"] for event in end.events("fallback")]


@pytest.mark.parametrize("late", ["connect", "serve"])
def test_ends_that_meet_on_one_host_are_not_woken_by_it(published, late):
    client, router, server = published
    ends = converse(client, server, (router.address, 8080), **{late: LATE})
    # Through NAT, only the exchange in band can have made these.
    assert all(end.events("link_added") for end in ends)


@pytest.mark.parametrize("late", ["connect", "serve"])
def test_a_decline_wakes_nobody(strangers, late):
    calling, _ = converse(*strangers, **{late: LATE})
    assert reasons(calling) == ["NO_SMCR_DEVICE"] * 4


def test_nor_does_the_answer_that_a_server_leaves_to_its_child(strangers):
    _, serving = converse(*strangers, roles=("connect", "fork"), connect=LATE)
    assert "FORKED" in reasons(serving)


def test_bytes_right_behind_a_decline_get_their_edge(strangers):
    calling, _ = converse(*strangers, roles=("hurry", "serve"), hurry=SLOW_CONTROL, serve=SLOW_CONTROL)
    assert reasons(calling) == ["NO_SMCR_DEVICE"] * 4
