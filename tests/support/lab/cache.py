"""What the lab downloads and builds once: the guests' kernels, their modules and the soft-iWARP driver."""

import contextlib
import fcntl
import lzma
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .errors import LabUnavailable

# Raise this whenever an entry's contents change, so that old caches are not used.
LAYOUT = 1
SERIES = "6.12"
#: Debian 12's own kernel, for tests of what differs between kernels.
OLD_SERIES = "6.1"
ALL_SERIES = (OLD_SERIES, SERIES)
#: Where any other series comes from.
BACKPORTS = "trixie-backports"
DEFAULT_SERIES = os.environ.get("USERSMC_LAB_KERNEL") or SERIES
MODULE_TREES = """
    crypto lib fs/9p fs/configfs fs/fscache fs/netfs fs/overlayfs
    drivers/char/virtio_console.ko drivers/virtio
    drivers/infiniband/core drivers/infiniband/sw/rxe drivers/net/bonding drivers/net/ipvlan
    drivers/net/dummy.ko drivers/net/macvlan.ko drivers/net/net_failover.ko drivers/net/tun.ko
    drivers/net/veth.ko drivers/net/virtio_net.ko
    net/802 net/8021q net/9p net/bridge net/core net/ipv4 net/ipv6 net/llc net/netfilter net/netlink
    net/packet net/sched net/smc net/tls net/unix net/xfrm
""".split()
TOOLS = {
    "apt-get": "apt",
    "busybox": "busybox-static",
    "cpio": "cpio",
    "depmod": "kmod",
    "qemu-system-x86_64": "qemu-system-x86",
    "rdma": "iproute2",
    "xz": "xz-utils",
}
SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Kernel:
    root: Path

    @property
    def image(self) -> Path:
        return self.root / "vmlinux"

    @property
    def modules(self) -> Path:
        return next((self.root / "lib/modules").iterdir())

    @property
    def release(self) -> str:
        return self.modules.name


def directory() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = base.resolve() / "usersmc" / f"lab-{LAYOUT}"
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LabUnavailable(f"cannot make {path} ({error.strerror}): set XDG_CACHE_HOME") from error
    return path


def run(*command: str | Path, cwd: Path | None = None) -> str:
    environment = {**os.environ, "PATH": SEARCH_PATH, "LC_ALL": "C"}
    done = subprocess.run(
        command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise LabUnavailable(f"{' '.join(map(str, command))} failed:\n{done.stderr.strip()}")
    return done.stdout


def kernel(series: str = DEFAULT_SERIES) -> Kernel:
    if platform.machine() != "x86_64":
        raise LabUnavailable("the guests run the host's programs, so the host must be x86-64")
    missing = [package for tool, package in TOOLS.items() if not shutil.which(tool, path=SEARCH_PATH)]
    if missing:
        raise LabUnavailable(f"missing packages: {' '.join(missing)} (scripts/setup installs them)")
    name = "kernel" if series == SERIES else f"kernel-{series}"
    return Kernel(_entry(name, lambda work, out: _make_kernel(series, work, out)))


def siw_module() -> Path:
    """Debian's kernels leave the driver out, so it is built from their source."""
    release = kernel(SERIES).release
    return _entry(f"siw-{release}", lambda work, out: _make_siw(release, work, out)) / "siw.ko"


def _entry(name: str, make: Callable[[Path, Path], None]) -> Path:
    """An entry appears whole or not at all, and one process makes it while the others wait."""
    entry = directory() / name
    with open(directory() / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not entry.exists():
            print(f"lab: preparing {entry}", file=sys.stderr)
            work = directory() / f"{name}.partial"
            shutil.rmtree(work, ignore_errors=True)
            try:
                (work / "out").mkdir(parents=True)
                make(work, work / "out")
                (work / "out").rename(entry)
            finally:
                shutil.rmtree(work, ignore_errors=True)
    return entry


def _unpack(choose_packages: Callable[[list[str]], list[str]], series: str, work: Path) -> Path:
    """Downloads and unpacks packages, without installing them and without root."""

    def download(options: list[str]) -> None:
        run("apt-get", *options, "download", *choose_packages(options), cwd=work)

    try:
        download([])
    except LabUnavailable:
        # The system's package lists are stale, absent or too old, and only root may update those.
        (work / "lists/partial").mkdir(parents=True)
        private = ["-o", f"Dir::State::Lists={work}/lists", "-o", f"Dir::Cache={work}/lists"]
        run("apt-get", *private, "update")
        try:
            download(private)
        except LabUnavailable:
            private += _with_other_suite(private, series, work)
            run("apt-get", *private, "update")
            download(private)
    for package in work.glob("*.deb"):
        run("dpkg-deb", "--extract", package, work / "tree")
    return work / "tree"


def _with_other_suite(apt_options: list[str], series: str, work: Path) -> list[str]:
    """Options for apt. Debian 12 has the kernel only in its security updates, which a system may not list."""
    targets = run("apt-get", *apt_options, "indextargets", "--format", "$(REPO_URI) $(CODENAME)",
                  "Identifier: Packages", "Label: Debian", "Component: main").split()
    if not targets:
        raise LabUnavailable("apt has no Debian mirror to get the guests' kernel from")
    mirror = targets[0].rstrip("/")
    codename = "bookworm" if series == OLD_SERIES else targets[1].split("-")[0]
    suite = f"{mirror}-security {codename}-security" if series in ALL_SERIES else f"{mirror} {BACKPORTS}"
    (work / "sources.list").write_text(f"deb {suite} main\n")
    return ["-o", f"Dir::Etc::SourceList={work}/sources.list", "-o", "Dir::Etc::SourceParts=-"]


def _image_package(series: str, apt_options: list[str]) -> list[str]:
    for meta_package in f"linux-image-{series}-amd64", "linux-image-amd64":
        with contextlib.suppress(LabUnavailable):
            depends = run("apt-cache", *apt_options, "depends", meta_package)
            if found := re.search(rf"Depends: (linux-image-{re.escape(series)}\.\S+)", depends):
                return [found[1]]
    if series in ALL_SERIES:
        raise LabUnavailable(f"apt offers no Linux {series}: use Debian 12 with its security updates, or 13")
    names = run("apt-cache", *apt_options, "pkgnames", "linux-")
    patches = re.findall(rf"^linux-image-{re.escape(series)}\.(\d+)(\+deb\d+-amd64)$", names, re.MULTILINE)
    if not patches:
        raise LabUnavailable(f"{BACKPORTS} has no Linux {series}")
    number, suffix = max((int(number), suffix) for number, suffix in patches)
    release = f"{series}.{number}{suffix}"
    # Later releases are split into these.
    parts = (f"linux-{part}-{release}" for part in ("image", "base", "binary", "modules"))
    return [name for name in parts if name in names.split()]


def _make_kernel(series: str, work: Path, out: Path) -> None:
    """Everything is decompressed here, since that is slow under emulation."""
    tree = _unpack(lambda options: _image_package(series, options), series, work)
    packed = next(tree.glob("**/vmlinuz*")).read_bytes()
    (out / "vmlinux").write_bytes(_decompress_image(packed))

    source = next(tree.glob("**/lib/modules/*/kernel")).parent
    target = out / "lib/modules" / source.name
    for module in source.glob("kernel/**/*.ko*"):
        name = Path(str(module.relative_to(source)).removesuffix(".xz"))
        if any(name.is_relative_to(f"kernel/{wanted}") for wanted in MODULE_TREES):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            code = module.read_bytes()
            (target / name).write_bytes(lzma.decompress(code) if module.suffix == ".xz" else code)
    for index in source.glob("modules.*"):
        shutil.copy(index, target)
    run("depmod", "--basedir", out, source.name)


def _decompress_image(packed: bytes) -> bytes:
    """The ELF file inside a bzImage, found as Documentation/arch/x86/boot.rst says."""
    start = (packed[0x1F1] + 1) * 512 + int.from_bytes(packed[0x248:0x24C], "little")
    # The payload ends in four bytes that give its unpacked size.
    end = start + int.from_bytes(packed[0x24C:0x250], "little") - 4
    payload = packed[start:end]
    if payload.startswith(b"\xfd7zXZ"):
        return lzma.decompress(payload)
    return subprocess.run(["zstd", "-dc"], input=payload, capture_output=True, check=True).stdout


def _make_siw(release: str, work: Path, out: Path) -> None:
    version = release.removesuffix("-amd64")
    packages = [f"headers-{release}", f"headers-{version}-common", f"kbuild-{version}", f"source-{SERIES}"]
    tree = _unpack(lambda _: [f"linux-{name}" for name in packages], SERIES, work)
    driver = f"linux-source-{SERIES}/drivers/infiniband/sw/siw"
    archive = tree / f"usr/src/linux-source-{SERIES}.tar.xz"
    run("tar", "--extract", "--use-compress-program=xz -T0", "--occurrence", "-f", archive, driver, cwd=work)

    # The packaged Makefile names its sibling by the path that it would be installed at.
    headers = tree / f"usr/src/linux-headers-{release}"
    makefile = headers / "Makefile"
    makefile.write_text(makefile.read_text().replace("/usr/src/", f"{tree}/usr/src/"))
    options = ["CONFIG_RDMA_SIW=m", "CONFIG_DEBUG_INFO_BTF_MODULES=", "KCFLAGS=-g0"]
    run("make", f"-j{os.cpu_count()}", "-C", headers, f"M={work / driver}", *options, "modules")
    shutil.copy(work / driver / "siw.ko", out)
