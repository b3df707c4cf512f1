import pytest

from lab.interop.scenes import together, usersmc_setup


@pytest.fixture
def option_guest(bare_guest):
    """A guest with the TCP option on, and no RDMA device."""
    together(usersmc_setup(bare_guest, eid=None))
    return bare_guest
