"""The kernel's AF_SMC, for the programs beside this file. `kernel_smc.py add|flush [EID]` sets its UEIDs."""

import socket
import struct
import sys

AF_SMC = 43
NETLINK_SOCK_DIAG, NETLINK_GENERIC = 4, 16
REQUEST, ACKNOWLEDGE, DUMP = 0x1, 0x4, 0x300
ERROR, DONE = 2, 3
ADD_UEID, FLUSH_UEID = 10, 12


def kernel_socket():
    """Python knows no addresses for AF_SMC, so it is told that this is TCP."""
    return socket.socket(socket.AF_INET, socket.SOCK_STREAM, 0, socket.socket(AF_SMC).detach())


def ask(protocol, kind, flags, body):
    """Yields the bodies of a netlink request's answers."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol) as link:
        link.send(struct.pack("IHHII", 16 + len(body), kind, REQUEST | flags, 1, 0) + body)
        while True:
            answers = link.recv(1 << 16)
            while answers:
                length, answer_kind, first = struct.unpack_from("IH10xi", answers)
                if answer_kind == ERROR and first != 0:
                    raise OSError(-first, "netlink")
                if answer_kind in (ERROR, DONE):
                    return
                yield answers[16:length]
                answers = answers[(length + 3) & ~3:]


def attribute(kind, value):
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def attributes(data):
    found = {}
    while data:
        length, kind = struct.unpack_from("HH", data)
        found[kind] = data[4:length]
        data = data[(length + 3) & ~3:]
    return found


def connections():
    """`SMCR`, or `TCP` with the two reason codes, for each open AF_SMC connection."""
    listening, closed, fallback = 10, 7, 5
    modes = []
    for answer in ask(NETLINK_SOCK_DIAG, 20, DUMP, bytes([AF_SMC]) + bytes(51)):
        if answer[1] not in (listening, closed):
            codes = struct.unpack("II", attributes(answer[64:])[fallback])
            modes.append(["SMCR", "TCP 0x%08x/0x%08x" % codes, "SMCD"][answer[2]])
    return modes


def change_ueids(command, value):
    socket.socket(AF_SMC).close()  # Loads the module.
    [family] = ask(NETLINK_GENERIC, 16, ACKNOWLEDGE, bytes([3, 1, 0, 0]) + attribute(2, b"SMC_GEN_NETLINK\0"))
    [number] = struct.unpack("H", attributes(family[4:])[1])
    list(ask(NETLINK_GENERIC, number, ACKNOWLEDGE, bytes([command, 1, 0, 0]) + value))


if __name__ == "__main__":
    change_ueids(FLUSH_UEID, b"")
    if sys.argv[1] == "add":
        change_ueids(ADD_UEID, attribute(1, sys.argv[2].ljust(32).encode() + b"\0"))
