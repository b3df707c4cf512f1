"""`visits.py HOST PORT...` keeps a lane to a streams.py server on each port, until its input ends."""

import socket
import sys
import time

from lanes import talk_until_on_lanes


def on_lane(host, port):
    """The server may not listen yet, and an overloaded guest can miss the time limit for a negotiation."""
    while True:
        peer = socket.socket()
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if peer.connect_ex((host, port)) == 0 and talk_until_on_lanes(peer, 15):
            return peer
        peer.close()
        time.sleep(0.2)


peers = [on_lane(sys.argv[1], int(port)) for port in sys.argv[2:]]
print("linked", len(peers), flush=True)
sys.stdin.read()
