"""For the programs beside this file."""

import socket
import time


def talk_until_on_lanes(connection, seconds):
    """Whether a round trip soon takes no TCP segment. The peer answers each byte with one."""
    def segments():
        return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 144)[136:144]
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        before = segments()
        connection.sendall(b"?")
        connection.recv(1)
        if segments() == before:
            return True
        time.sleep(0.005)
    return False
