"""Builds from a clone of the working tree, as a user would from a release."""

import os
import shutil
import subprocess
from pathlib import Path

from support.paths import ROOT, SYSTEM_PATH

# The options of scripts/test's own build, so that ccache has every object already.
SAME_OPTIONS = ["--buildtype=debugoptimized", "-Dwerror=true"]


def run(*argv: str | Path, cwd: Path | None = None, **variables: str) -> str:
    reuse = {"CCACHE_NOHASHDIR": "1", "CCACHE_BASEDIR": str(cwd or ROOT)}
    environment = {**os.environ, "PATH": SYSTEM_PATH, **reuse, **variables}
    result = subprocess.run(argv, cwd=cwd, env=environment, text=True, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT)
    assert result.returncode == 0, result.stdout[-5000:]
    return result.stdout


def clone_into(place: Path) -> Path:
    """Of the working tree as it is, whether or not that is committed."""
    git: list[str | Path] = ["git", "--git-dir", place / "origin.git", "-c", "user.name=test",
                             "-c", "user.email=test"]
    run(*git, "init", "--bare")
    run(*git, "--work-tree", ROOT, "add", "--all", cwd=ROOT)
    run(*git, "--work-tree", ROOT, "commit", "--message", "The working tree", cwd=ROOT)
    run("git", "clone", f"file://{place}/origin.git", place / "usersmc")
    return place / "usersmc"


def build_package(place: Path) -> Path:
    clone = clone_into(place)
    # debhelper sets LC_ALL, which ccache takes for another compiler.
    locale = f"LC_ALL={os.environ['LC_ALL']}" if "LC_ALL" in os.environ else "-u LC_ALL"
    run("dpkg-buildpackage", "--build=binary", "--no-sign", cwd=clone, MESON_OPTIONS=" ".join(SAME_OPTIONS),
        DEB_BUILD_OPTIONS="noautodbgsym nocheck", DEB_CXXFLAGS_SET="", DEB_CPPFLAGS_SET="",
        CXX=f"env {locale} ccache c++", CCACHE_DIR=run("ccache", "--get-config", "cache_dir").strip())
    shutil.rmtree(clone)
    [package] = place.glob("usersmc_*.deb")
    return package
