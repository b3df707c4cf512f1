"""Counts what a message costs on soft-RoCE, with usersmc and with the kernel's AF_SMC, and prints a table.

Run it in the lab as root: `scripts/lab python3 tests/lab/rdma/counts.py [--json]`.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "interop"))
import kernel_smc  # noqa: E402

ADDRESS = "192.0.2.254"
COUNTERS = Path("/sys/class/infiniband/rxe0/ports/1/hw_counters")
# Name, bytes in a message, messages, and whether each is answered.
WORKS = [("64 B, request and reply", 64, 1000, True), ("64 B, streaming", 64, 10000, False)]


def counter(name):
    (COUNTERS / "lifespan").write_text("0")
    return int((COUNTERS / name).read_text())


def take(connection, size):
    """Returns the last byte."""
    while size > 0:
        data = connection.recv(min(size, 1 << 16))
        assert data, "the stream ended early"
        size -= len(data)
    return data[-1]


def warm_up(connection, size):
    """Talks until both a request and its reply go by RDMA. Zeros end the warm-up."""
    while True:
        before = counter("rdma_sends")
        for _ in range(10):
            connection.sendall(b"?" * size)
            take(connection, size)
        if counter("rdma_sends") - before >= 20:
            return connection.sendall(bytes(size))


def serve(connection, size, count, answered):
    while take(connection, size):
        connection.sendall(bytes(size))
    for _ in range(count if answered else 0):
        take(connection, size)
        connection.sendall(bytes(size))
    if not answered:
        take(connection, size * count)
        connection.sendall(bytes(size))
    connection.recv(1)


def drive(connection, size, count, answered):
    warm_up(connection, size)
    before = counter("sent_pkts"), counter("rdma_sends")
    for left in reversed(range(count)):
        connection.sendall(bytes(size))
        if answered or left == 0:
            take(connection, size)
    print(counter("sent_pkts") - before[0], counter("rdma_sends") - before[1])


def play(stack, side, port, work):
    with kernel_smc.kernel_socket() if stack == "kernel" else socket.socket() as own:
        if side == "server":
            own.bind((ADDRESS, port))
            own.listen()
            print(flush=True)
            with own.accept()[0] as connection:
                serve(connection, *work)
        else:
            own.connect((ADDRESS, port))
            drive(own, *work)


def measure(stack, number, log):
    """Packets and SENDs are the device's counts, of both ends. The rest are both ends' own."""
    name, size, count, answered = WORKS[number]
    log.write_text("")
    env = dict(os.environ, SMC_FABRIC="rdma", SMC_LOG="debug", SMC_LOG_FILE=str(log))
    command = ["smc_run"] * (stack == "usersmc") + [sys.executable, "-IS", __file__, stack, str(number)]
    with subprocess.Popen([*command, "server"], env=env, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        packets, sends = map(int, subprocess.check_output([*command, "client"], env=env).split())
    messages = count * (2 if answered else 1)
    row = {"work": name, "stack": stack, "packets": packets / messages, "sends": sends / messages}
    if stack == "usersmc":
        def total(field):
            return sum(map(int, re.findall(rf"{field}(\d+)", log.read_text())))
        on_lanes = total("smc_rx=") / size
        row.update(work_requests=total("work_requests ") / on_lanes, doorbells=total("doorbells ") / on_lanes)
    return row


def main():
    kernel_smc.change_ueids(kernel_smc.ADD_UEID, kernel_smc.attribute(1, b"COUNTS".ljust(32) + b"\0"))
    try:
        with tempfile.NamedTemporaryFile() as log:
            rows = [measure(stack, number, Path(log.name))
                    for number in range(len(WORKS)) for stack in ("usersmc", "kernel")]
    finally:
        kernel_smc.change_ueids(kernel_smc.FLUSH_UEID, b"")
    if "--json" in sys.argv:
        print(json.dumps(rows))
        return
    print("| Message | Work requests | Doorbells | SENDs | Packets | Kernel's SENDs | Kernel's packets |")
    print("|---" * 7 + "|")
    for ours, theirs in zip(rows[::2], rows[1::2]):
        figures = [ours["work_requests"], ours["doorbells"], ours["sends"], ours["packets"], theirs["sends"],
                   theirs["packets"]]
        print("|", " | ".join([ours["work"], *(f"{figure:.2f}" for figure in figures)]), "|")


if len(sys.argv) == 4:
    play(sys.argv[1], sys.argv[3], 7100 + 2 * int(sys.argv[2]) + (sys.argv[1] == "kernel"),
         WORKS[int(sys.argv[2])][1:])
else:
    main()
