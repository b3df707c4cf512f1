"""client.cpp's orders, ledger and habits, for the protocols of libraries.py."""

import mmap
import os
import random
import select
import struct
import sys
import threading
import time
import traceback
from pathlib import Path

from matrix.libraries import SESSIONS
from matrix.objects import LARGE

TICK = 0.02


class Orders:
    def __init__(self, words: list[str]):
        self.given = dict(word.split("=", 1) for word in words)
        self.habit = self.given["habit"]
        self.objects = [path.read_bytes() for path in sorted(Path(self.given["objects"]).iterdir())
                        if int(path.name) <= int(self.given["largest"])]
        self.finishing = False
        self._lock = threading.Lock()
        with open(self.given["ledger"], "r+b") as file:
            self._ledger = mmap.mmap(file.fileno(), 0)

    def count(self, size: int, ways: int) -> None:
        with self._lock:
            moved, small, large = struct.unpack_from("3q", self._ledger)
            is_large = size >= LARGE[0]
            self._ledger[:24] = struct.pack("3q", moved + size * ways, small + (not is_large),
                                            large + is_large)


class Caller(threading.Thread):
    def __init__(self, orders: Orders, number: int):
        super().__init__()
        self._orders = orders
        self._random = random.Random(f"{orders.given['seed']} {number}")
        self.idle_ticks = 0

    def run(self) -> None:
        try:
            while self._converse():
                pass
        except Exception:
            report(f"broken stream: {traceback.format_exc()}")

    def _converse(self) -> bool:
        """Returns whether to connect again."""
        orders, given, dice = self._orders, self._orders.given, self._random
        ask, close = SESSIONS[given["protocol"]](given["address"], int(given["port"]))
        stores, is_filling = int(given["largest_upload"]) > 0, orders.habit == "filling"
        length = dice.choice((1, 2, 5, 20, 60, 200)) if orders.habit == "churning" else 20_000
        for body in orders.objects if is_filling else dice.choices(orders.objects, k=length):
            upload = stores and (is_filling or dice.random() < 0.1)
            if ask(body, upload) != body:
                report(f"wrong byte: in object {len(body)}")
            orders.count(len(body), 1 if stores and not upload else 2)
            self.idle_ticks = 0
            if orders.finishing and not is_filling:
                break
            if orders.habit == "slow":
                time.sleep(dice.choice((1, 5, 20, 45, 70, 150)) / 1000)
            elif orders.habit == "bursty" and dice.random() < 0.05:
                time.sleep(dice.choice((10, 60, 300, 1200)) / 1000)
        close()
        return not (orders.finishing or is_filling)


def report(finding: str) -> None:
    print(finding, file=sys.stderr, flush=True)
    os._exit(1)


def main() -> None:
    orders = Orders(sys.argv[1:])
    callers = [Caller(orders, number) for number in range(int(orders.given["connections"]))]
    for caller in callers:
        caller.start()
    # Ticks leave out however long this process was stopped.
    while running := [caller for caller in callers if caller.is_alive()]:
        if select.select([] if orders.finishing else [sys.stdin], [], [], TICK)[0]:
            orders.finishing = True
        for caller in running:
            caller.idle_ticks += 1
            if caller.idle_ticks * TICK > int(orders.given["stall"]):
                report(f"stall: no progress for {orders.given['stall']} s")


if __name__ == "__main__":
    main()
