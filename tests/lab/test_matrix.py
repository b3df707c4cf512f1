"""A share of the matrix on Debian's kernel, with its stock sysctls. scripts/stress does any amount."""

import pytest

from matrix.command import STOCK_WMEM_MAX, start_in


@pytest.mark.slow
def test_no_crash_stall_or_wrong_byte_with_small_socket_buffers(bare_guest, record_property):
    # Under emulation a negotiation can take most of a second, so the rounds cannot be much shorter.
    run = start_in(bare_guest, "--seconds=4", "nginx").wait(500)
    assert f"wmem_max {STOCK_WMEM_MAX}" in run.stdout
    row = run.stdout.splitlines()[-1]
    assert row.startswith("nginx")
    record_property("report", f"matrix in the guest: {row}")
