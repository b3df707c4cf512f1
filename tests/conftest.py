"""Fixtures for every test. docs/testing.md shows how they are used."""

import os

import pytest

from support.network import Network
from support.privileges import become_root, is_real_root


@pytest.hookimpl(tryfirst=True)
def pytest_configure():
    become_root()


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_root") and not is_real_root():
        pytest.skip("needs real root")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """A failure shows what the test's last processes printed and logged."""
    report = (yield).get_result()
    if report.failed and report.when == "call" and "network" in item.funcargs:
        for process in item.funcargs["network"].processes[-8:]:
            report.sections.append(("process", process.describe()))


def pytest_terminal_summary(terminalreporter):
    """Prints what tests gave to `record_property("report", ...)`."""
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for name, value in report.user_properties:
            if name == "report":
                terminalreporter.line(value)


@pytest.fixture
def network():
    """Makes hosts; ends their processes and deletes them afterwards."""
    if os.geteuid() != 0:
        pytest.skip("needs root or user namespaces")
    with Network() as made:
        yield made


@pytest.fixture
def host(network):
    """One host with only loopback."""
    return network.host()


@pytest.fixture
def pair(network):
    """A client and a server host on a veth."""
    return network.pair()
