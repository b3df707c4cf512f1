"""`waits.py PORT [spin]`: a client of streams.py that waits for each answer.

It prints how often, for each answer, its own thread and the library's have slept. With `spin` it never
sleeps. It calls getppid before and after each run of 20 messages, and prints its ID and each run's writes.
"""

import contextlib
import json
import os
import re
import select
import socket
import sys
from pathlib import Path

from lanes import talk_until_on_lanes

MESSAGES = 300


def sleeps():
    counts = {int(task.name): int(re.search(r"\nvoluntary.*?(\d+)", (task / "status").read_text())[1])
              for task in Path("/proc/self/task").iterdir()}
    return counts.pop(os.getpid()), sum(counts.values())


def cost_of(wait):
    before = sleeps()
    for _ in range(MESSAGES):
        connection.sendall(b"?")
        wait()
        connection.recv(1)
    return [(now - then) / MESSAGES for now, then in zip(sleeps(), before)]


def spin():
    while True:
        with contextlib.suppress(BlockingIOError):
            return connection.recv(64, socket.MSG_DONTWAIT)


def writes():
    return int(re.search(r"syscw: (\d+)", Path("/proc/thread-self/io").read_text())[1])


def writes_in_a_run():
    before = writes()
    os.getppid()
    for _ in range(20):
        connection.sendall(bytes(64))
        spin()
    os.getppid()
    return writes() - before


connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
assert talk_until_on_lanes(connection, 120)
if sys.argv[2:]:
    print(json.dumps([os.getpid(), [writes_in_a_run() for _ in range(30)]]))
else:
    polled, epolled = select.poll(), select.epoll()
    polled.register(connection, select.POLLIN)
    costs = {"recv": cost_of(int), "poll": cost_of(polled.poll)}
    epolled.register(connection, select.EPOLLIN)
    print(json.dumps({**costs, "epoll": cost_of(epolled.poll)}))
