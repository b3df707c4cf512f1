"""The tree builds with clang, and its I/O-free core for arm64."""

import os
import subprocess

import pytest

from support import talk
from support.paths import ROOT, SYSTEM_PATH

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def run(*argv, cwd=None, **variables):
    subprocess.run(argv, cwd=cwd, env={**os.environ, "PATH": SYSTEM_PATH, **variables}, check=True)


def test_the_core_compiles_for_arm64(tmp_path):
    for part in ("base", "core/wire", "core/stream", "core/transport/smcr/link"):
        unit = tmp_path / f"{os.path.basename(part)}.cpp"
        unit.write_text("".join(f'#include "{source}"\n' for source in sorted((ROOT / part).glob("*.cpp"))))
        run("aarch64-linux-gnu-g++", "-std=c++20", "-Wall", "-Wextra", "-Wno-missing-field-initializers",
            "-Werror", f"-I{ROOT}", "-c", unit, cwd=tmp_path)
    symbols = subprocess.check_output(["aarch64-linux-gnu-nm", "-C", *tmp_path.glob("*.o")], text=True)
    assert "usersmc::clc::" in symbols


def test_a_library_built_by_clang_talks_to_one_built_by_gcc(tmp_path, pair):
    """clang-tidy puts the rest of the tree through the same compiler."""
    run("meson", "setup", tmp_path, ROOT, "--buildtype=plain", CXX="clang++")
    run("ninja", "-C", tmp_path, "preload/libusersmc-preload.so")
    library = tmp_path / "preload/libusersmc-preload.so"
    assert b"clang version" in library.read_bytes()
    talk.serve(pair.server, smc=False, env={"LD_PRELOAD": str(library)})
    assert talk.converse(pair.client, pair.server.address).accelerated
