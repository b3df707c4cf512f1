"""Getting the right to make network namespaces."""

import os
import subprocess
import sys
from pathlib import Path

_UNSHARE = ["unshare", "--user", "--map-root-user", "--mount", "--net"]
# `ip netns` keeps its names under /run.
_PREPARE = ["sh", "-c", 'mount -t tmpfs tmpfs /run && ip link set lo up && exec "$@"', "sh"]


def is_real_root() -> bool:
    """Root with other users to become, which root in a one-user namespace is not."""
    mapped = sum(int(line.split()[2]) for line in Path("/proc/self/uid_map").read_text().splitlines())
    return os.geteuid() == 0 and mapped > 65534


def become_root() -> bool:
    """Unless root, starts this program again as root of a user namespace. False if that is forbidden."""
    if os.geteuid() == 0:
        return True
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    if subprocess.run([*_UNSHARE, *_PREPARE, "true"], capture_output=True).returncode != 0:
        return False
    sys.stdout.flush()
    os.execvp("unshare", [*_UNSHARE, *_PREPARE, sys.executable, *sys.orig_argv[1:]])
