"""`bulk.py receive|send ADDRESS PORT`: one checked stream from the client, until the client's input ends."""

import random
import select
import socket
import sys
import zlib

PIECE = random.Random(1).randbytes(1_000_003)


def receive(address):
    with socket.create_server(address) as listener, listener.accept()[0] as end:
        room, checksum = memoryview(bytearray(1 << 20)), 0
        while count := end.recv_into(room):
            checksum = zlib.crc32(room[:count], checksum)
        end.sendall(checksum.to_bytes(4, "big"))


def send(address):
    with socket.create_connection(address) as end:
        checksum = 0
        while not select.select([sys.stdin], [], [], 0)[0]:
            end.sendall(PIECE)
            checksum = zlib.crc32(PIECE, checksum)
        sys.stdin.read()
        end.shutdown(socket.SHUT_WR)
        assert end.recv(4, socket.MSG_WAITALL) == checksum.to_bytes(4, "big")


{"receive": receive, "send": send}[sys.argv[1]]((sys.argv[2], int(sys.argv[3])))
