"""Guests boot once for the whole run, on first need, and are cleaned after each test. See docs/lab.md."""

import socket

import pytest

from support.lab import cache, recipes
from support.lab.cabled import CabledPair
from support.lab.errors import LabUnavailable
from support.lab.guest import Guest


def pytest_collection_modifyitems(items):
    """The first test also waits for downloads and a boot."""
    for item in items:
        if "cables" in item.fixturenames and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(600))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """A failure shows the guests' consoles, and what their last programs printed and logged."""
    report = (yield).get_result()
    if report.failed and report.when == "call":
        for guest in filter(None, map(item.funcargs.get, ("first_guest", "second_guest", "old_kernel"))):
            report.sections.append((f"guest{guest.number} console", guest.agent.machine.console()))
            programs = [process for process in guest.processes if process.log or process.stderr]
            report.sections += [(f"guest{guest.number}", process.describe()) for process in programs[-6:]]


@pytest.fixture(scope="session")
def cables():
    """For each guest, its ends of the two cables."""
    try:
        cache.kernel()
    except LabUnavailable as cause:
        pytest.skip(str(cause))
    return list(zip(socket.socketpair(), socket.socketpair()))


@pytest.fixture(scope="session")
def first_guest(cables):
    guest = Guest(1, cables[0])
    yield guest
    guest.stop()


@pytest.fixture(scope="session")
def second_guest(cables):
    guest = Guest(2, cables[1])
    yield guest
    guest.stop()


@pytest.fixture(scope="module")
def old_kernel(cables):
    """Few tests need it, so it gives its memory back after each file."""
    try:
        guest = Guest(3, [], cache.OLD_SERIES)
    except LabUnavailable as cause:
        pytest.skip(str(cause))
    yield guest
    guest.stop()


@pytest.fixture
def old_guest(old_kernel):
    """A guest on Linux 6.1, with no RDMA device."""
    yield old_kernel
    old_kernel.reset()


@pytest.fixture
def bare_guest(first_guest):
    """A guest with no RDMA device."""
    yield first_guest
    first_guest.reset()


@pytest.fixture
def guest(bare_guest):
    """A guest with rxe0 on lo."""
    bare_guest.sh(recipes.LOOPBACK_DEVICE)
    return bare_guest


@pytest.fixture
def bare_guests(bare_guest, second_guest):
    """A client and a server guest whose cables are not yet connected."""
    pair = CabledPair(second_guest, bare_guest)
    yield pair
    pair.mend_all()
    second_guest.reset()


@pytest.fixture
def guests(bare_guests):
    """A client and a server guest, each with rxe0 on eth0."""
    bare_guests.connect(0)
    return bare_guests
