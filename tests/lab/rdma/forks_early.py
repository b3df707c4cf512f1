"""forks_early.py PORT: forks while the control thread is inside libibverbs, loading its providers. The child
then needs that library for a connection of its own."""

import os
import select
import signal
import socket
import subprocess
import sys

from lanes import talk_until_on_lanes

where = "127.0.0.1", int(sys.argv[1])
signal.alarm(100)

# A provider that is a FIFO holds its loader for as long as the writer pleases.
os.environ["RDMAV_DRIVERS"] = stem = f"/tmp/slow-{os.getpid()}"
fifo = f"{stem}-rdmav34.so"
os.mkfifo(fifo)
writer = subprocess.Popen(["sh", "-c", f"exec 3>{fifo}; rm {fifo}; echo opened; sleep 1"],
                          stdout=subprocess.PIPE)

with socket.create_connection(where) as first:
    while not select.select([writer.stdout], [], [], 0)[0]:
        first.sendall(b"?")
        first.recv(1)
    child = os.fork()
if child == 0:
    signal.alarm(60)
    print(talk_until_on_lanes(socket.create_connection(where), 30))
else:
    writer.wait()
    assert os.waitpid(child, 0)[1] == 0
