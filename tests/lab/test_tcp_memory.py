"""Lanes while the kernel has little memory for TCP, which only a guest may be made to lack."""

import pytest

from support.paths import PYTHON, ROOT

READER = """
import hashlib, socket, time
link = socket.create_server(("", 7000)).accept()[0]
while link.recv(1) == b"?":
    link.sendall(b".")
time.sleep(2)
digest = hashlib.md5()
while data := link.recv(1 << 16):
    digest.update(data)
print(digest.hexdigest())
"""
ON_LANE = """
import hashlib, os, socket
from differential.libc import native
link = socket.create_connection(("127.0.0.1", 7000))
def bypasses_tcp():
    before = native.kernel_byte_count(link)
    for _ in range(50):
        link.sendall(b"?")
        link.recv(1)
    return native.kernel_byte_count(link) == before
assert any(bypasses_tcp() for _ in range(1000))
def send(size):
    data = os.urandom(size)
    link.sendall(b"!" + data)
    print(hashlib.md5(data).hexdigest(), flush=True)
"""


def play(guest, setting, value, writing, is_set_first=False):
    """Changes a kernel setting before or under an open lane, whose reader must then get all that is sent."""
    path = f"/proc/sys/net/{setting}"
    guest.afterwards(f"echo '{guest.sh(f'cat {path}').strip()}' > {path}")
    reader = guest.serve([PYTHON, "-c", READER], 7000, smc=True)
    change = f"import pathlib; pathlib.Path({path!r}).write_text({value!r})"
    program = "\n".join([change, ON_LANE, writing] if is_set_first else [ON_LANE, change, writing])
    writer = guest.run([PYTHON, "-c", program], smc=True, env={"PYTHONPATH": str(ROOT / "tests")})
    reader.wait()
    assert reader.stdout == writer.stdout != ""


@pytest.mark.parametrize("writing", [
    "send(300_000); link.shutdown(socket.SHUT_WR); assert link.recv(1) == b''",
    "send(120_000); link.shutdown(socket.SHUT_WR); assert link.recv(1) == b''",
    "send(120_000); link.close()",
], ids=["stall", "shutdown", "close"])
def test_bytes_that_the_socket_refuses_reach_the_reader(bare_guest, writing):
    play(bare_guest, "ipv4/tcp_mem", "1 1 1", writing)


def test_a_lane_takes_a_rings_worth_whatever_wmem_max_is(bare_guest):
    play(bare_guest, "core/wmem_max", "8192", "link.setblocking(False); send(120_000)", is_set_first=True)
