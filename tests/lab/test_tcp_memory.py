"""A take-back while the kernel has no memory for TCP, which only a guest may be made to lack."""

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
link.sendall(digest.digest())
"""
WRITER = """
import hashlib, os, pathlib, socket
from differential.libc import native
link = socket.create_connection(("127.0.0.1", 7000))
def bypasses_tcp():
    before = native.kernel_byte_count(link)
    for _ in range(50):
        link.sendall(b"?")
        link.recv(1)
    return native.kernel_byte_count(link) == before
assert any(bypasses_tcp() for _ in range(1000))
pathlib.Path("/proc/sys/net/ipv4/tcp_mem").write_text("1 1 1")
data = os.urandom(300_000)
link.sendall(b"!" + data)
link.shutdown(socket.SHUT_WR)
assert link.recv(16) == hashlib.md5(data).digest()
"""


def test_a_stalled_lane_goes_on_when_the_socket_refuses_its_bytes(bare_guest):
    before = bare_guest.sh("cat /proc/sys/net/ipv4/tcp_mem").strip()
    bare_guest.afterwards(f"echo '{before}' > /proc/sys/net/ipv4/tcp_mem")
    reader = bare_guest.serve([PYTHON, "-c", READER], 7000, smc=True)
    bare_guest.run([PYTHON, "-c", WRITER], smc=True, env={"PYTHONPATH": str(ROOT / "tests")})
    reader.wait()
