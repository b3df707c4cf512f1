"""Makes loopback connections in many ways, and prints what the option's BPF programs tell each end."""

import json
import select
import socket
import struct
import subprocess
from pathlib import Path

from kernel_smc import AF_SMC, kernel_socket

OPTION = 0x534D43
OFF, ON, KERNEL_TOO = range(3)
PEERS = ["plain", "pending", "usersmc", "kernel", "kernel_ignored", "mirror"]


def mark(end, mode, domain=0):
    if mode is not None:
        end.setsockopt(socket.IPPROTO_TCP, OPTION, struct.pack("II", mode, domain))
    return end


def peer(end):
    return PEERS[end.getsockopt(socket.IPPROTO_TCP, OPTION)]


def listener(mode, family=socket.AF_INET):
    end = kernel_socket() if family == AF_SMC else mark(socket.socket(family), mode)
    end.bind(("::1" if family == socket.AF_INET6 else "127.0.0.1", 0))
    end.listen()
    return end


def meet(server, mode=ON, domain=0):
    """What the client and the server see."""
    client = mark(socket.socket(server.family), mode, domain)
    client.connect(server.getsockname())
    if server.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN) == AF_SMC:
        return peer(client)
    return [peer(client), peer(server.accept()[0])]


def from_kernel(server):
    """What the listener tells before the connection is accepted, then the connection, then the listener."""
    client = kernel_socket()
    client.setblocking(False)
    client.connect_ex(server.getsockname())
    select.select([server], [], [])
    return [peer(server), peer(server.accept()[0]), peer(server)]


def filtered(rule, action):
    subprocess.run(["nft", "-f", "-"], check=True, text=True,
                   input=f"table inet t {{ chain c {{ type filter hook input priority 0; {rule}; }}; }}")
    try:
        return action()
    finally:
        subprocess.run(["nft", "flush ruleset"], check=True)


def stripped(flags):
    return filtered(f"tcp flags & (syn | ack) == {flags} reset tcp option 254", lambda: meet(listener(ON)))


def with_sysctl(name, value, action):
    path = Path("/proc/sys/net/ipv4", name)
    before = path.read_text()
    path.write_text(value)
    try:
        return action()
    finally:
        path.write_text(before)


def fast_open():
    server = listener(ON)
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_FASTOPEN, 5)
    seen = []
    for _ in range(2):  # The first only fetches the cookie.
        client = mark(socket.socket(), ON)
        client.sendto(b"x", socket.MSG_FASTOPEN, server.getsockname())
        seen += [peer(client), peer(server.accept()[0])]
    return seen


print(json.dumps({
    "both": meet(listener(ON)),
    "ipv6": meet(listener(ON, socket.AF_INET6)),
    "one run directory": meet(mark(listener(ON), ON, 7), ON, 7),
    "one run directory, ipv6": meet(mark(listener(ON, socket.AF_INET6), ON, 7), ON, 7),
    "two run directories": meet(mark(listener(ON), ON, 7), ON, 8),
    "plain client": meet(listener(ON), None),
    "plain server": meet(listener(None)),
    "listener opted out": meet(mark(listener(ON), OFF)),
    "listener opted in late": meet(mark(listener(None), ON)),
    "kernel server": meet(listener(None, AF_SMC)),
    "kernel client": [from_kernel(listener(ON)), from_kernel(listener(KERNEL_TOO))],
    "stripped from SYN": stripped("syn"),
    "stripped from SYN-ACK": stripped("syn | ack"),
    "stripped from ACK": stripped("ack"),
    "first ACK lost": filtered("tcp flags == ack numgen inc mod 100 == 0 drop", lambda: meet(listener(ON))),
    "SYN cookies": with_sysctl("tcp_syncookies", "2", lambda: meet(listener(ON))),
    "Fast Open": with_sysctl("tcp_fastopen", "3", fast_open),
}))
