"""Waiting for a condition, never for a fixed time."""

import time
from typing import Callable, Optional, TypeVar

T = TypeVar("T")


def wait_until(condition: Callable[[], Optional[T]], what: str = "a condition", timeout: float = 30) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while True:
        expired = time.monotonic() > deadline
        if value := condition():
            return value
        if expired:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
