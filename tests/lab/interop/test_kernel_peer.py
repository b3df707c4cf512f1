"""usersmc at one end and Debian's stock AF_SMC at the other."""

import pytest

from lab.interop.scenes import (closes, echo, finish, kernel_setup, program, start_echo, together,
                                usersmc_setup, wait_for_traffic)


@pytest.fixture(params=["kernel serves", "kernel calls"])
def ends(request, guests):
    """The guest of usersmc and that of the kernel."""
    ours, kernel = guests if request.param == "kernel serves" else (guests.server, guests.client)
    together(usersmc_setup(ours), kernel_setup(kernel))
    ours.env["SMC_KERNEL_PEERS"] = "1"
    return ours, kernel


def ours_first(guests, kernel, pair):
    return pair if kernel is guests.server else pair[::-1]


def test_fifty_connections_share_a_link_group_and_a_second_run_works(guests, ends):
    kernel = ends[1]
    for size in (1_000_000, 1):
        pair = start_echo(*guests, 7000, "--connections", 50, "--bytes", size, kernel=kernel)
        ours, theirs = ours_first(guests, kernel, finish(*pair))
        assert theirs.json() == ["SMCR"] * 50
        assert closes(ours) == ["SMCR"] * 50
        assert len({event["link_group"] for event in ours.events("link_added")}) == 1
        assert all(event["smc_rx"] >= size and event["tcp_rx"] == 0 for event in ours.events("close"))


def test_ends_resets_and_urgent_data_mean_the_same_at_both_ends(guests, ends):
    def side(role, machine):
        kind = "kernel" if machine is kernel else "usersmc"
        return program("endings", role, guests.server.address, 7001, kind)

    kernel = ends[1]
    serving = guests.server.serve(side("serve", guests.server), 7001, smc=guests.server is not kernel)
    calling = guests.client.start(side("connect", guests.client), smc=guests.client is not kernel)
    ours, theirs = ours_first(guests, kernel, (calling.wait(90), serving.wait(90)))
    both = {"close with unread bytes": "ECONNRESET", "urgent": ["ab", "!", "cd"]}
    assert ours.json() == {**both, "escape": "ECONNRESET", "fork": ["ECONNRESET", "still here"],
                           "fork with epoll": ["beside", "after"], "reset in mid send": "ECONNRESET"}
    assert theirs.json() == {**both, "abort": "ECONNRESET", "escape": "ECONNRESET", "exit": 100_000}
    assert [event["mode"] for event in ours.events("switch")] == ["SMCR"] * 10
    assert "kernel peer" in ours.events("reset")[0]["detail"]


def test_a_decline_from_either_end_leaves_tcp_and_both_codes(guests, ends):
    machine, kernel = ends
    serves = kernel is guests.server

    def run(port):
        ours, theirs = ours_first(guests, kernel, echo(*guests, port, "--bytes", 1000, kernel=kernel))
        [event] = ours.events("fallback")
        return event, theirs.json()

    machine.env["SMC_KERNEL_PEERS"] = None
    event, seen_by_kernel = run(7002)
    assert event["why"] == "KERNEL_PEER"
    assert seen_by_kernel == [f"TCP 0x05000000/{event['reason']}" if serves else "TCP 0x03010000/0x00000000"]

    machine.env["SMC_KERNEL_PEERS"] = "1"
    together(kernel_setup(kernel, "ANOTHER"))
    event, seen_by_kernel = run(7003)
    if serves:
        assert (event["reason"], event["peer_reason"]) == ("0x05000000", "0x03030000")
    else:
        assert (event["reason"], seen_by_kernel) == ("0x03030000", ["TCP 0x05000000/0x03030000"])


def test_a_plain_heir_of_a_listener_never_reads_the_kernels_proposal(guests):
    kernel, ours = guests
    together(usersmc_setup(ours), kernel_setup(kernel))
    serving = ours.serve(program("odd_ends", "bequeath", ours.address, 7005), 7005, smc=True,
                         env={"SMC_KERNEL_PEERS": "1"})
    calling = kernel.run(program("odd_ends", "kernel_calls", ours.address, 7005))
    assert calling.stdout.split() == ["ConnectionResetError", "second", "third"]
    assert serving.wait().stdout == "b'second'\nb'third'\n"
    assert "Proposal in its queue" in serving.events("reset")[0]["detail"]


def test_cutting_one_of_two_links_under_load_loses_nothing(guests, ends):
    kernel = ends[1]
    guests.connect(1)
    # Linux takes a second port only if it is in the first one's subnet.
    own, other = "198.51.100.11", "198.51.100.12"
    script = "ip address add {0}/24 dev eth1 noprefixroute; ip route add {1} dev eth1 src {0}"
    together((guests.server, script.format(own, other)), (guests.client, script.format(other, own)))
    pair = start_echo(*guests, 7004, "--connections", 4, kernel=kernel)
    wait_for_traffic(guests.client, "rxe0", "rxe1")
    guests.cut(1)
    ours, theirs = ours_first(guests, kernel, pair)
    ours.wait_event("link_removed")
    wait_for_traffic(guests.client, "rxe0")
    finish(*pair)
    assert theirs.json() == ["SMCR"] * 4
    assert closes(ours) == ["SMCR"] * 4
