"""A share of the matrix on Debian's kernel, with its stock sysctls. scripts/stress does any amount."""

import pytest

from matrix.command import STOCK_WMEM_MAX, start_in

SERVERS = ("nginx", "epoll")


@pytest.mark.slow
def test_no_crash_stall_or_wrong_byte_with_small_socket_buffers(bare_guest, record_property):
    run = start_in(bare_guest, "--seconds=1", *SERVERS).wait(500)
    assert f"wmem_max {STOCK_WMEM_MAX}" in run.stdout
    rows = run.stdout.splitlines()[-len(SERVERS):]
    assert tuple(row.split()[0] for row in rows) == SERVERS
    record_property("report", "\n".join(f"matrix in the guest: {row}" for row in rows))
