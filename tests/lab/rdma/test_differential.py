"""A share of the differential scenarios on RDMA lanes. `scripts/stress rdma` plays them all."""

from differential import on_rdma


def test_every_twentieth_scenario(guest):
    names = on_rdma.scenarios()[::20]
    assert dict(on_rdma.differences(guest, names)) == dict.fromkeys(names, "")
