"""A CLC message makes the socket readable, and may be gone by the time that the woken thread runs."""

import pytest

from lab.interop.scenes import program
from support.paths import tool

# The control thread, in epoll_wait, is held up for just long enough that the program's wait sees CLC first.
LATE = ["strace", "-f", "-o", "/dev/null", "-e", "trace=/poll", "-e", "inject=epoll_wait:delay_exit=80ms",
        "-e", "inject=ppoll,epoll_pwait2:delay_exit=600ms"]


def converse(client, server, called, late, serve="serve"):
    def argv(role, *where):
        return [*LATE * (role == late), tool("smc_run"), *program("late_waiter", role, *where)]

    serving = server.serve(argv(serve, server.address, 7000), 7000)
    ends = client.run(argv("connect", *called)), serving.wait()
    assert [len(end.stdout.split()) for end in ends] == [4, 4]
    return ends


@pytest.mark.parametrize("late", ["connect", "serve"])
def test_when_the_ends_meet_on_one_host(published, late):
    client, router, server = published
    # Through NAT, only the exchange in band can have made these.
    assert all(end.events("link_added") for end in converse(client, server, (router.address, 8080), late))


@pytest.mark.parametrize("late", ["connect", "serve"])
def test_when_one_end_declines(strangers, late):
    client, server = strangers
    calling, _ = converse(client, server, (server.address, 7000), late)
    assert [event["why"] for event in calling.events("fallback")] == ["NO_SMCR_DEVICE"] * 4


def test_when_the_answer_to_a_forked_servers_greeting_is_left_to_its_child(strangers):
    client, server = strangers
    _, serving = converse(client, server, (server.address, 7000), "connect", serve="fork")
    assert "FORKED" in {event["why"] for event in serving.events("fallback")}
