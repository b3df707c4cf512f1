"""Checksummed echo traffic on many connections.

`streams.py PORT` serves. `streams.py PORT BYTES HOST...` makes a connection for each HOST, and sends at least
BYTES on each. It goes on until its input ends, and answers each line there once every connection has moved
BYTES more. With ON_LANES=1, each connection switches before the next is made.
"""

import os
import random
import selectors
import socket
import sys
import time
import zlib

from lanes import talk_until_on_lanes

# Not a divisor of any ring's size, so that writes straddle the wrap.
PIECE = 7001
NOISE = random.Random(1).randbytes(65521 + PIECE)
selector = selectors.DefaultSelector()


def serve(port):
    listener = socket.create_server(("", port), backlog=512)
    selector.register(listener, selectors.EVENT_READ)
    while True:
        for key, _ in selector.select():
            if key.fileobj is listener:
                connection = listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(connection, selectors.EVENT_READ)
            elif data := key.fileobj.recv(1 << 16):
                key.fileobj.sendall(data)
            else:
                selector.unregister(key.fileobj)
                key.fileobj.close()


class Stream:
    """Keeps two pieces in flight."""

    def __init__(self, address, number):
        while True:
            self.socket = socket.create_connection(address)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # On a busy machine, loading libibverbs can outlast the first connection's search for its peer.
            if not os.environ.get("ON_LANES") or talk_until_on_lanes(self.socket, 8):
                break
            self.socket.close()
        self.start = 613 * number
        self.sent = self.received = self.sent_sum = self.received_sum = 0
        selector.register(self.socket, selectors.EVENT_READ, self)

    def send(self):
        while self.sent - self.received <= PIECE:
            offset = (self.start + self.sent) % 65521
            piece = NOISE[offset:offset + PIECE]
            self.socket.sendall(piece)
            self.sent_sum = zlib.crc32(piece, self.sent_sum)
            self.sent += PIECE

    def receive(self):
        data = self.socket.recv(1 << 16)
        self.received_sum = zlib.crc32(data, self.received_sum)
        self.received += len(data)
        return data

    def finish(self):
        self.socket.shutdown(socket.SHUT_WR)
        while self.receive():
            pass
        self.socket.close()
        assert (self.received, self.received_sum) == (self.sent, self.sent_sum), "the echo differs"


def drive(port, amount, hosts):
    streams = [Stream((host, port), number) for number, host in enumerate(hosts)]
    for stream in streams:
        stream.send()
    selector.register(sys.stdin, selectors.EVENT_READ)
    goals, label, more = [amount] * len(streams), "start", True
    while more or label:
        for key, _ in selector.select():
            if key.data:
                assert key.data.receive(), "the stream ended early"
                key.data.send()
            elif line := os.read(0, 100):
                goals, label = [stream.received + amount for stream in streams], line.decode().strip()
            else:
                selector.unregister(sys.stdin)
                more = False
        if label and all(stream.received >= goal for stream, goal in zip(streams, goals)):
            print("moved after", label, flush=True)
            label = None
        if not label:
            # Leaves an emulated machine some time for the test's own commands.
            time.sleep(0.05)
    for stream in streams:
        stream.finish()
    print("all whole")


if len(sys.argv) == 2:
    serve(int(sys.argv[1]))
else:
    drive(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
