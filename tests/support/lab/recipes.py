"""Shell scripts that arrange a guest, for scripts/lab and the fixtures alike."""

import shlex
from pathlib import Path

LOOPBACK_ADDRESS = "192.0.2.254"


def let_users_reach(*paths: Path) -> str:
    """Changes only the guest's view: the checkout and the cache may lie in a private home."""
    closed = {up for path in paths for up in (path, *path.parents) if up.stat().st_mode & 0o005 != 0o005}
    return shlex.join(["chmod", "o+rx", *map(str, closed)]) if closed else "true"


def rdma_device(name: str, interface: str, driver: str = "rxe") -> str:
    """There is no udev to open the device files to ordinary users."""
    return f"rdma link add {name} type {driver} netdev {interface} && chmod 666 /dev/infiniband/*"


def as_user(name: str | None) -> list[str]:
    """What goes before a command."""
    return ["setpriv", f"--reuid={name}", "--regid=nogroup", "--clear-groups"] if name else []


def load_siw(module: Path) -> str:
    insert = f"modprobe -a libcrc32c crc32c_generic && insmod {shlex.quote(str(module))}"
    return f"[ -d /sys/module/siw ] || {{ {insert}; }}"


# A port's MAC must not be zero.
LOOPBACK = "ip link set lo address 02:00:00:00:ff:01 up"
LOOPBACK_DEVICE = f"ip address add {LOOPBACK_ADDRESS}/32 dev lo && {rdma_device('rxe0', 'lo')}"

# RDMA devices go first, so that the kernel's own link groups end too.
RESET = """
for device in /sys/class/infiniband/*; do [ ! -e "$device" ] || rdma link delete "${device##*/}"; done
[ ! -d /run/netns ] || ip -all netns delete
{
    for link in /sys/class/net/*/; do
        link=${link%/}
        case ${link##*/} in
            lo) echo 'address flush dev lo label lo to 192.0.2.0/24' ;;
            eth[01]) printf 'link set %s down\\naddress flush dev %s\\n' "${link##*/}" "${link##*/}" ;;
            *) echo "link delete ${link##*/}" ;;
        esac
    done
} | ip -force -batch - 2>/dev/null || true
rm -rf /dev/shm/*
"""
