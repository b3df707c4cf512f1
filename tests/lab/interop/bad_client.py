"""bad_client.py ADDRESS PORT [COUNT]: announces usersmc, breaks the CLC exchange, and prints the answers."""

import json
import socket
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor

OPTION = 0x534D43
EYE_CATCHER = bytes.fromhex("e2d4c3d9")
SCRIPTS = {
    "silent": b"",
    "truncated": EYE_CATCHER + b"\x01\x00\x9c\x22" + bytes(40),
    "oversized": EYE_CATCHER + b"\x01\xff\xff\x22" + bytes(2000),
    "out of turn": EYE_CATCHER + b"\x03\x00\x44\x10" + bytes(56) + EYE_CATCHER,
}


def call():
    end = socket.socket()
    end.setsockopt(socket.IPPROTO_TCP, OPTION, struct.pack("II", 1, 0))
    end.connect((sys.argv[1], int(sys.argv[2])))
    return end


def next_message(end):
    try:
        header = end.recv(8, socket.MSG_WAITALL)
        body = end.recv(int.from_bytes(header[5:7], "big") - 8, socket.MSG_WAITALL)
    except ConnectionResetError:
        return "reset"
    return {0xF1: "greeting", 4: f"Decline 0x{body[8:12].hex()}"}[header[4]]


def misbehave(script):
    with call() as end:
        assert next_message(end) == "greeting"
        started = time.monotonic()
        end.sendall(script)
        print("stalling", file=sys.stderr, flush=True)
        return next_message(end), time.monotonic() - started


def crowd(count):
    ends = [call() for _ in range(count)]
    answers = [next_message(end) for end in ends]
    print(json.dumps({answer: answers.count(answer) for answer in answers}), flush=True)
    sys.stdin.read()


if len(sys.argv) > 3:
    crowd(int(sys.argv[3]))
else:
    with ThreadPoolExecutor(len(SCRIPTS)) as pool:
        print(json.dumps(dict(zip(SCRIPTS, pool.map(misbehave, SCRIPTS.values())))))
