"""A quick share of the generated call sequences. scripts/stress runs any number."""

import pytest

from sequences.compare import difference

SHARE = 500
#: As in tests/sequences/plan.hpp.
FIRST_BASIC_SEED = 1_000_000_000


@pytest.mark.parametrize("first, switch",
                         [(0, "auto"), (SHARE, "early"), (2 * SHARE, "auto"), (3 * SHARE, "early")])
def test_sequences_give_tcps_results(host, first, switch):
    host.network.env["SMC_SWITCH"] = switch
    if found := difference(host, range(first, first + SHARE)):
        pytest.fail(found, pytrace=False)


@pytest.mark.parametrize("seed", [
    pytest.param(10894, id="a killed peer has unread bytes that it has not acknowledged"),
    pytest.param(62219, id="the writer is killed just after its reader's socket has escaped"),
    pytest.param(62445, id="epoll finds bytes on a lane before the peer knows the set's bell"),
    pytest.param(76066, id="poll follows FIONREAD while only the sending lane is open"),
])
def test_seeds_that_have_shown_a_fault(host, seed):
    if found := difference(host, range(FIRST_BASIC_SEED + seed, FIRST_BASIC_SEED + seed + 1)):
        pytest.fail(found, pytrace=False)


def test_an_inherited_epoll_set_reports_a_socket_that_was_passed_and_closed(host):
    if found := difference(host, range(11878, 11879)):
        pytest.fail(found, pytrace=False)


@pytest.mark.parametrize("seed", [
    pytest.param(1441, id="lanes come back after a fork, though an epoll set is never waited on again"),
    pytest.param(18254, id="a writer that was held back is writable once its reader has caught up"),
    pytest.param(29213, id="a relative has shut down, and then the peer is killed"),
])
def test_scenes_that_have_shown_a_fault(host, seed):
    if found := difference(host, range(seed, seed + 1)):
        pytest.fail(found, pytrace=False)


def test_an_epoll_set_still_sees_a_socket_that_was_passed_and_came_back(host):
    """The fault showed only if a lane opened again soon enough."""
    for _ in range(20):
        assert not difference(host, range(13415, 13416))
