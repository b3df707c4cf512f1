"""The files that every server hands out. Each is named by its size, and is text that never repeats."""

import base64
import contextlib
import random
import tempfile
from pathlib import Path
from typing import Iterator

SMALL = (1, 17, 100, 612, 1448, 4096, 9001, 16_384)
LARGE = (65_536, 100_003, 262_145, 1_000_000, 3_000_017, 24_000_000)


@contextlib.contextmanager
def written() -> Iterator[Path]:
    """A directory of them, which every user may read."""
    with tempfile.TemporaryDirectory(prefix="smc-test-") as name:
        directory = Path(name)
        directory.chmod(0o755)
        for size in SMALL + LARGE:
            path = directory / str(size)
            path.write_bytes(base64.b64encode(random.Random(size).randbytes(size * 3 // 4 + 3))[:size])
            path.chmod(0o644)
        yield directory
