"""Builds with the `go` that USERSMC_GO names, or Debian's. Go's own cache makes a second build quick."""

import fcntl
import functools
import os
import subprocess
from pathlib import Path

from support.paths import BUILD, SYSTEM_PATH

GO = os.environ.get("USERSMC_GO", "/usr/bin/go")
SOURCES = sorted(Path(__file__).with_name("programs").glob("*.go"))
#: Whether it has cgo, and the options.
LINKINGS: dict[str, tuple[bool, list[str]]] = {
    "static": (False, ["-ldflags=-s -w"]),
    "pie": (False, ["-buildmode=pie"]),
    "cgo": (True, []),
    "external": (True, ["-buildmode=pie", "-ldflags=-linkmode=external"]),
    "static_cgo": (True, ["-ldflags=-linkmode=external -extldflags=-static"]),
}


def go(*arguments: object, cgo: bool = False) -> str:
    variables = {"PATH": SYSTEM_PATH, "GOCACHE": str(BUILD / "tests/go/cache"), "CGO_ENABLED": str(int(cgo)),
                 "GOPATH": str(BUILD / "tests/go/path"), "GOPROXY": "off", "GOTOOLCHAIN": "local", "CC": "gcc"}
    done = subprocess.run([GO, *map(str, arguments)], env=variables, text=True, capture_output=True, cwd="/")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _build(name: str, linking: str, verb: list[str], what: list[object]) -> Path:
    built = BUILD / "tests/go" / go("env", "GOVERSION").strip() / linking / name
    built.parent.mkdir(parents=True, exist_ok=True)
    cgo, options = LINKINGS[linking]
    with built.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not built.exists() or built.stat().st_mtime < max(path.stat().st_mtime for path in SOURCES):
            go(*verb, *options, "-o", built, *what, cgo=cgo)
            built.touch()
    return built


@functools.cache
def program(linking: str = "static") -> Path:
    return _build("parts", linking, ["build"], [*SOURCES])


def package_test(package: str, linking: str) -> Path:
    return _build(f"{package.replace('/', '_')}_test", linking, ["test", "-c", "-vet=off"], [package])
