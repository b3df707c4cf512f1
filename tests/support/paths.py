"""Where the checkout and its build are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("USERSMC_BUILD", ROOT / "build"))
PRELOAD = BUILD / "preload" / "libusersmc-preload.so"
GO_HOST = PRELOAD.with_name("usersmc-go-host")
PYTHON = "/usr/bin/python3"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def tool(name: str) -> Path:
    """One of the product's commands, as built."""
    return BUILD / "tools" / name


def helper(path: str) -> Path:
    """One of the programs built from tests/, such as `bench/echo_client`."""
    return BUILD / "tests" / path
