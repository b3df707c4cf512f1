"""A server that answers each message with its tag and the message, and a client that checks every answer."""

import argparse
import hashlib
import json
import os
import random
import resource
import socket
import sys
import threading
import time

PORT = 7000


def answer(connection: socket.socket, given: argparse.Namespace) -> None:
    digest = hashlib.sha256()
    with connection:
        while message := receive(connection, given.size):
            digest.update(message)
            connection.sendall(given.tag.encode() + message)
    os.write(1, f"{digest.hexdigest()}\n".encode())


def receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size and (more := connection.recv(size - len(data))):
        data += more
    return data


def serve(given: argparse.Namespace) -> None:
    six = ":" in given.address
    listener = socket.create_server((given.address, PORT), family=socket.AF_INET6 if six else socket.AF_INET,
                                    dualstack_ipv6=given.address == "::")
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if given.model == "prefork" and os.fork() and os.fork():
        os.wait()
    limit_resources(given)
    while True:
        connection, _ = listener.accept()
        if given.model != "fork":
            threading.Thread(target=answer, args=(connection, given)).start()
        elif os.fork() == 0:
            listener.close()
            answer(connection, given)
            sys.exit()
        else:
            connection.close()


def limit_resources(given: argparse.Namespace) -> None:
    """Leaves only what the program itself needs."""
    if given.starve == "descriptors":
        lowest_free = os.dup(0)
        os.close(lowest_free)
        resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free + given.connections,) * 2)
    elif given.starve == "memory":
        with open("/proc/self/statm") as statm:
            mapped = int(statm.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (128 << 10),) * 2)
    elif given.starve == "files":
        resource.setrlimit(resource.RLIMIT_FSIZE, (16 << 10,) * 2)


def connect(given: argparse.Namespace) -> None:
    generator, digest, sent = random.Random(given.tag), hashlib.sha256(), 0
    limit_resources(given)
    connections = [socket.socket(socket.AF_INET6 if ":" in given.address else socket.AF_INET)
                   for _ in range(given.connections)]
    for connection in connections:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if given.source_port:
            connection.bind(("", given.source_port))
        connection.connect((given.address, PORT))
    while given.endless or sent < given.rounds * given.size * given.connections:
        for connection in connections:
            message = generator.randbytes(given.size)
            connection.sendall(message)
            digest.update(message)
            sent += len(message)
            if receive(connection, len(given.tag) + given.size) != given.tag.encode() + message:
                sys.exit(f"wrong answer after {sent} bytes")
        time.sleep(given.pause)
    received = sent // given.size * (len(given.tag) + given.size)
    print(json.dumps({"sent": sent, "received": received, "sha256": digest.hexdigest()}), flush=True)
    sys.stdin.read()
    for connection in connections:
        connection.shutdown(socket.SHUT_WR)
        if connection.recv(1):
            sys.exit("bytes after the last answer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=["serve", "connect"])
    parser.add_argument("address")
    parser.add_argument("--tag", default="tag")
    parser.add_argument("--size", type=int, default=4000)
    parser.add_argument("--model", choices=["threads", "fork", "prefork"], default="threads")
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--endless", action="store_true")
    parser.add_argument("--pause", type=float, default=0.0002, help="seconds between rounds")
    parser.add_argument("--connections", type=int, default=1)
    parser.add_argument("--source-port", type=int)
    parser.add_argument("--starve", choices=["descriptors", "memory", "files"])
    given = parser.parse_args()
    (serve if given.role == "serve" else connect)(given)


if __name__ == "__main__":
    main()
