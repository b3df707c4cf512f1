"""Root directories that hold /bin/client, /bin/sh and their C library, and nothing of usersmc."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Callable

from support.paths import ROOT, SYSTEM_PATH

SOURCE = ROOT / "tests/images/client.c"
#: Debian 11, which has glibc 2.31.
OLD_RELEASE = "bullseye"
LOADER = "lib64/ld-linux-x86-64.so.2"
LIBRARIES = "lib/x86_64-linux-gnu"


def _run(*argv: object, cwd: Path | None = None) -> str:
    done = subprocess.run(list(map(str, argv)), cwd=cwd, env={**os.environ, "PATH": SYSTEM_PATH}, text=True,
                          capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _fill(root: Path, files: dict[str, Path | str]) -> None:
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / name)


def _compile_for(root: Path, headers: list[Path], start_files: Path, *options: object) -> None:
    """Against a glibc that is not the compiler's own."""
    _run("gcc", "-pie", "-nostdlib", *(f"-isystem{each}" for each in headers), "-o", root / "bin/client",
         SOURCE, *(start_files / name for name in ("Scrt1.o", "crti.o", "libc_nonshared.a", "crtn.o")),
         *options)


def _unpack_old_release(work: Path) -> Path:
    """From the machine's own Debian mirror, without root and without installing anything."""
    (work / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-o", f"Dir::State::Lists={work}/lists", "-o", f"Dir::Cache={work}/lists"]
    mirror = _run(*apt, "indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Component: main",
                  "Identifier: Packages", "Release: bookworm").split()[0]
    keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (work / "sources.list").write_text(f"deb [signed-by={keys}] {mirror} {OLD_RELEASE} main\n")
    apt += ["-o", f"Dir::Etc::SourceList={work}/sources.list", "-o", "Dir::Etc::SourceParts=-",
            "-o", "Dir::State::Status=/dev/null", "-o", "Acquire::Languages=none", "-o", "Acquire::Retries=3"]
    _run(*apt, "update")
    _run(*apt, "download", "libc6", "libc6-dev", "dash", cwd=work)
    for package in work.glob("*.deb"):
        _run("dpkg-deb", "--extract", package, work / "tree")
    return work / "tree"


def slim(root: Path) -> None:
    _fill(root, {"bin/sh": "/bin/dash", **{name: f"/{name}" for name in (LOADER, f"{LIBRARIES}/libc.so.6")}})
    _run("gcc", "-o", root / "bin/client", SOURCE)


def old_glibc(root: Path) -> None:
    """Its shell has neither libpthread nor libdl, and its client has both."""
    tree = _unpack_old_release(root.with_name("packages"))
    libraries = [f"{LIBRARIES}/{name}" for name in ("libpthread.so.0", "libdl.so.2", "libc.so.6")]
    _fill(root, {"bin/sh": tree / "bin/dash", LOADER: tree / LIBRARIES / Path(LOADER).name,
                 **{name: tree / name for name in libraries}})
    _compile_for(root, [tree / "usr/include", tree / "usr/include/x86_64-linux-gnu"],
                 tree / "usr" / LIBRARIES, *(root / name for name in (*libraries, LOADER)))


def i386(root: Path) -> None:
    cross = Path("/usr/i686-linux-gnu")
    _fill(root, {"bin/sh": "/bin/busybox",
                 **{name: cross / name for name in ("lib/ld-linux.so.2", "lib/libc.so.6")}})
    _compile_for(root, [cross / "include"], cross / "lib", "-m32", root / "lib/libc.so.6",
                 root / "lib/ld-linux.so.2")


def musl(root: Path) -> None:
    _fill(root, {"bin/sh": "/bin/busybox", "lib/ld-musl-x86_64.so.1": "/lib/ld-musl-x86_64.so.1"})
    _run("musl-gcc", "-o", root / "bin/client", SOURCE)


def static(root: Path) -> None:
    _fill(root, {"bin/sh": "/bin/busybox"})
    _run("gcc", "-static", "-o", root / "bin/client", SOURCE)


def redis(root: Path) -> None:
    libraries = re.findall(r"(/\S+) \(0x", _run("ldd", "/usr/bin/redis-server"))
    _fill(root, {"bin/redis-server": "/usr/bin/redis-server", **{name[1:]: name for name in libraries}})


def musl_redis_client(root: Path) -> None:
    musl(root)
    _run("musl-gcc", "-o", root / "bin/client", SOURCE.with_name("redis_client.c"))


MAKERS: dict[str, Callable[[Path], None]] = {
    make.__name__: make for make in (slim, old_glibc, i386, musl, static)}
