import pytest


@pytest.fixture(autouse=True)
def rdma_only(bare_guest):
    bare_guest.env["SMC_FABRIC"] = "rdma"
