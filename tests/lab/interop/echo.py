"""Checksummed echo over many connections, on TCP or on the kernel's AF_SMC.

The server echoes until the client half closes, and then sends the CRC of what it read. Each end prints a line
of JSON once all its connections carry bytes: what the kernel says of its own AF_SMC sockets.
"""

import argparse
import json
import random
import select
import selectors
import socket
import sys
import threading
import time
import zlib

import kernel_smc

PATTERN = random.Random(1).randbytes(1 << 18)


def new_socket(options):
    if options.kernel:
        return kernel_smc.kernel_socket()
    made = socket.socket(socket.AF_INET6 if ":" in options.address else socket.AF_INET)
    if options.tos:
        made.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, options.tos)
    return made


def report(options):
    print(json.dumps(kernel_smc.connections() if options.kernel else []), flush=True)


def serve(options):
    listener = new_socket(options)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind((options.address, options.port))
    listener.listen(128)
    time.sleep(options.late)
    all_started = threading.Barrier(options.connections, lambda: report(options))
    finished = []

    def echo(end):
        with end:
            end.sendall(end.recv(1))
            all_started.wait()
            data, checksum = end.recv(65536), 0
            while data:
                checksum = zlib.crc32(data, checksum)
                end.sendall(data)
                data = end.recv(65536)
            end.sendall(checksum.to_bytes(4, "big"))
        finished.append(end)

    threads = []
    for _ in range(options.connections):
        threads.append(threading.Thread(target=echo, args=[listener.accept()[0]]))
        threads[-1].start()
    for thread in threads:
        thread.join()
    assert len(finished) == options.connections


class Stream:
    def __init__(self, number):
        self.random = random.Random(number)
        self.sent = self.received = self.sent_checksum = self.received_checksum = 0
        self.trailer = b""

    def send(self, end):
        start = self.random.randrange(len(PATTERN) // 2)
        data = PATTERN[start:start + self.random.randrange(1, 50000)]
        count = end.send(data)
        self.sent += count
        self.sent_checksum = zlib.crc32(data[:count], self.sent_checksum)

    def receive(self, end):
        """False at the end, which must come after the whole echo and the server's checksum."""
        data = end.recv(65536)
        echoed = min(len(data), self.sent - self.received)
        self.received += echoed
        self.received_checksum = zlib.crc32(data[:echoed], self.received_checksum)
        self.trailer += data[echoed:]
        if not data:
            assert (self.received, self.received_checksum) == (self.sent, self.sent_checksum)
            assert self.trailer == self.sent_checksum.to_bytes(4, "big")
        return bool(data)


def connect(options):
    """Sends at least --bytes on each connection, and goes on until standard input ends."""
    told_to_stop = threading.Event()
    threading.Thread(target=lambda: (sys.stdin.read(), told_to_stop.set()), daemon=True).start()
    selector = selectors.DefaultSelector()
    streams = [Stream(number) for number in range(options.connections)]
    for stream in streams:
        end = new_socket(options)
        end.setblocking(False)
        end.connect_ex((options.address, options.port))
        # One handshake at a time: in an emulated guest, a crowd of them can outlast CLC's time limits.
        select.select([], [end], [])
        end.send(b"?")
        select.select([end], [], [])
        assert end.recv(1) == b"?"
        selector.register(end, selectors.EVENT_READ | selectors.EVENT_WRITE, stream)
    report(options)
    while selector.get_map():
        for (end, _, _, stream), events in selector.select():
            try:
                if events & selectors.EVENT_READ and not stream.receive(end):
                    selector.unregister(end)
                    end.close()
                elif events & selectors.EVENT_WRITE:
                    if stream.sent >= options.bytes and told_to_stop.is_set():
                        end.shutdown(socket.SHUT_WR)
                        selector.modify(end, selectors.EVENT_READ, stream)
                    else:
                        stream.send(end)
            except BlockingIOError:
                pass


parser = argparse.ArgumentParser()
parser.add_argument("role", choices=["serve", "connect"])
parser.add_argument("address")
parser.add_argument("port", type=int)
parser.add_argument("--kernel", action="store_true")
parser.add_argument("--connections", type=int, default=1)
parser.add_argument("--bytes", type=int, default=300_000)
parser.add_argument("--tos", type=int, default=0)
parser.add_argument("--late", type=float, default=0, help="seconds before the server accepts")
arguments = parser.parse_args()
{"serve": serve, "connect": connect}[arguments.role](arguments)
