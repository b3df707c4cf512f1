"""Counts what a message costs on soft-RoCE, with usersmc, the kernel's AF_SMC and rsockets, as a table.

Run it in the lab as root: `scripts/lab python3 tests/lab/rdma/counts.py [--json]`.
"""

import ctypes
import json
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "interop"))
import kernel_smc  # noqa: E402

ADDRESS = "192.0.2.254"
# It needs RDMA CM, which does not work on lo.
RSOCKETS_ADDRESS = "198.18.9.1"
RSOCKETS_DEVICE = f"""ip link add counts type dummy; ip address add {RSOCKETS_ADDRESS}/24 dev counts
    ip link set counts up; rdma link add rxe_counts type rxe netdev counts"""
STACKS = "usersmc", "kernel", "rsockets"
# Name, bytes in a message, messages, and whether each is answered.
WORKS = [("64 B, request and reply", 64, 1000, True), ("64 B, streaming", 64, 10000, False)]


class Rsocket:
    """As much of a socket as is used here."""

    def __init__(self, fd=None):
        self.library = ctypes.CDLL("librdmacm.so.1", use_errno=True)
        self.fd = self.library.rsocket(socket.AF_INET, socket.SOCK_STREAM, 0) if fd is None else fd

    def call(self, name, *arguments):
        result = self.library[name](self.fd, *arguments)
        if result < 0:
            raise OSError(ctypes.get_errno(), name)
        return result

    def at(self, name, where):
        self.call(name, struct.pack("=H", socket.AF_INET) + struct.pack("!H4s8x", where[1],
                                                                        socket.inet_aton(where[0])), 16)

    def bind(self, where):
        self.at("rbind", where)

    def connect(self, where):
        self.at("rconnect", where)

    def listen(self):
        self.call("rlisten", 1)

    def accept(self):
        return [Rsocket(self.call("raccept", None, None))]

    def sendall(self, data):
        assert self.call("rsend", data, len(data), 0) == len(data)

    def recv(self, size):
        room = ctypes.create_string_buffer(size)
        return room[:self.call("rrecv", room, size, 0)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.call("rclose")


def counter(name):
    devices = list(Path("/sys/class/infiniband").glob("*/ports/1/hw_counters"))
    for device in devices:
        (device / "lifespan").write_text("0")
    return sum(int((device / name).read_text()) for device in devices)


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
        before = counter("sent_pkts")
        for _ in range(10):
            connection.sendall(b"?" * size)
            take(connection, size)
        if counter("sent_pkts") - before >= 40:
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
    where = RSOCKETS_ADDRESS if stack == "rsockets" else ADDRESS, port
    with {"usersmc": socket.socket, "kernel": kernel_smc.kernel_socket, "rsockets": Rsocket}[stack]() as own:
        if side == "server":
            own.bind(where)
            own.listen()
            print(flush=True)
            with own.accept()[0] as connection:
                serve(connection, *work)
        else:
            own.connect(where)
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
        subprocess.run(["sh", "-ec", RSOCKETS_DEVICE], check=True)
        with tempfile.NamedTemporaryFile() as log:
            rows = [measure(stack, number, Path(log.name))
                    for number in range(len(WORKS)) for stack in STACKS]
    finally:
        kernel_smc.change_ueids(kernel_smc.FLUSH_UEID, b"")
    if "--json" in sys.argv:
        print(json.dumps(rows))
        return
    print("| For each message | Stack | Packets | SENDs | Work requests | Doorbells |")
    print("|---" * 6 + "|")
    for row in rows:
        keys = "packets", "sends", "work_requests", "doorbells"
        figures = [f"{row[key]:.2f}" if key in row else "" for key in keys]
        print("|", " | ".join([row["work"], row["stack"], *figures]), "|")


if len(sys.argv) == 4:
    play(sys.argv[1], sys.argv[3], 7100 + len(STACKS) * int(sys.argv[2]) + STACKS.index(sys.argv[1]),
         WORKS[int(sys.argv[2])][1:])
else:
    main()
