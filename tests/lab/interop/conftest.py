import pytest

from support.paths import tool


def turn_option_on(*machines):
    for machine in machines:
        machine.afterwards(f"'{tool('smc_option')}' off")
    for process in [machine.start([tool("smc_option"), "on"]) for machine in machines]:
        process.wait()


@pytest.fixture
def option_guest(bare_guest):
    """A guest with the TCP option on, and no RDMA device."""
    turn_option_on(bare_guest)
    return bare_guest
