"""One of a socket's numbers goes while its peer has read ahead of a take-back."""

import pytest

from support.paths import PYTHON, ROOT

# With the path down the repeats stay on their way, and the reader can have the bytes only from the ring.
READ_AHEAD = """
import contextlib, fcntl, os, select, socket, struct
from differential.libc import native
listener = socket.create_server(("127.0.0.1", 0))
near = socket.create_connection(listener.getsockname())
far = listener.accept()[0]
poller = select.epoll()
poller.register(near, select.EPOLLIN)
def bypasses_tcp():
    before = native.kernel_byte_count(near)
    for _ in range(50):
        near.sendall(b"?")
        far.sendall(far.recv(1))
        assert poller.poll(10) and near.recv(1)
    return native.kernel_byte_count(near) == before
assert any(bypasses_tcp() for _ in range(1000))
def set_path(is_up):
    fcntl.ioctl(listener, 0x8914, struct.pack("16sH22x", b"lo", is_up))  # SIOCSIFFLAGS
set_path(False)
near.sendall(b"ahead")
near.dup().close()
assert far.recv(5) == b"ahead"
"""
GO_ON = """
set_path(True)
far.sendall(b"answer")
print(len(poller.poll(10)), near.recv(10).decode())
"""


@pytest.mark.parametrize("change", [
    "old, near = near, near.dup(); old.close()",
    "old, near = near, near.dup(); os.dup2(listener.fileno(), old.fileno())",
    "with contextlib.suppress(OSError): os.dup2(999, near.fileno())\n"
    "assert near.getpeername() == far.getsockname()",
], ids=["close", "dup2", "failed_dup2"])
def test_its_epoll_set_goes_on_reporting_the_socket(host, change):
    program = host.run([PYTHON, "-c", READ_AHEAD + change + GO_ON], smc=True,
                       env={"PYTHONPATH": str(ROOT / "tests")})
    assert program.stdout == "1 answer\n"
