"""One QEMU process: its command line, its initial file system and its monitor."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import cache
from .errors import LabError

HERE = Path(__file__).resolve().parent
# Others load on demand, which under emulation is too slow for the middle of a handshake.
BOOT_MODULES = """
    virtio_pci virtio_console 9pnet_virtio 9p overlay virtio_net rdma_rxe rdma_ucm tcp_diag
""".split()
# With fixed addresses (norandmaps) QEMU translates a library once, instead of once for each process.
KERNEL_OPTIONS = ("console=ttyS0 loglevel=5 panic=-1 mitigations=off cryptomgr.notests no_timer_check "
                  "norandmaps")


class Machine:
    """`cables` are stream sockets that carry the frames of eth0, eth1 and so on."""

    def __init__(self, number: int, accel: str, cables: Sequence[socket.socket], shared: Path | None,
                 series: str) -> None:
        kernel = cache.kernel(series)
        self._scratch = tempfile.TemporaryDirectory(prefix="usersmc-lab-")
        scratch = Path(self._scratch.name)
        self._log = scratch / "console"
        self.agent, agent_end = socket.socketpair()
        monitor, monitor_end = socket.socketpair()
        # Programs that poll need two CPUs, however few the host has.
        options = f"""
            -accel {accel} -cpu {'host' if accel == 'kvm' else 'qemu64'} -smp 2 -m 1536
            -nodefaults -no-user-config -display none -no-reboot -serial stdio
            -chardev socket,id=agent,fd={agent_end.fileno()}
            -device virtio-serial-pci -device virtserialport,chardev=agent
            -chardev socket,id=monitor,fd={monitor_end.fileno()} -mon monitor,mode=control
            -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap
        """.split()
        for index, cable in enumerate(cables):
            mac = f"02:00:00:00:{index:02x}:{number:02x}"
            options += ["-netdev", f"socket,id=cable{index},fd={cable.fileno()}"]
            options += ["-device", f"virtio-net-pci,netdev=cable{index},id=eth{index},mac={mac},romfile="]
        if shared:
            path = str(shared).replace(",", ",,")
            options += ["-virtfs", f"local,path={path},mount_tag=shared,security_model=none,multidevs=remap"]
        options += ["-kernel", str(kernel.image), "-initrd", str(_make_initrd(kernel, shared, scratch))]
        options += ["-append", f"{KERNEL_OPTIONS} hostname=guest{number}"]
        with agent_end, monitor_end, self._log.open("wb") as log:
            self._qemu = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64", *options],
                env={**os.environ, "PATH": cache.SEARCH_PATH},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[end.fileno() for end in (agent_end, monitor_end, *cables)],
                # Not a session: that would be its own scheduling group, and take turns with idle-class work.
                process_group=0,
            )
        with monitor:
            monitor.settimeout(60)
            self._monitor = monitor.makefile("rw")
        self._greeted = False

    def console(self) -> str:
        """The end of what the kernel and QEMU have printed."""
        return self._log.read_text(errors="replace")[-4000:]

    def monitor(self, command: str, arguments: dict[str, object]) -> None:
        if not self._greeted:
            self._greeted = True
            self.monitor("qmp_capabilities", {})
        print(json.dumps({"execute": command, "arguments": arguments}), file=self._monitor, flush=True)
        for line in self._monitor:
            answer = json.loads(line)
            if "return" in answer:
                return
            if "error" in answer:
                raise LabError(f"QEMU refused {command}: {answer['error']['desc']}")
        raise LabError(f"QEMU has ended:\n{self.console()}")

    def stop(self) -> None:
        self._qemu.kill()
        self._qemu.wait()
        self._monitor.close()
        self.agent.close()
        self._scratch.cleanup()


def _make_initrd(kernel: cache.Kernel, shared: Path | None, scratch: Path) -> Path:
    root = scratch / "initrd"
    (root / "bin").mkdir(parents=True)
    (root / "modules").mkdir()
    shutil.copy("/bin/busybox", root / "bin")
    shutil.copy(HERE / "init.sh", root / "init")
    (root / "init").chmod(0o755)

    location = ["-C", "/dev/null", "-d", str(kernel.root), "-S", kernel.release]
    # Soft-RoCE asks for this one by name, in the kernels that still have it.
    wanted = [*(found.stem for found in kernel.modules.glob("kernel/crypto/crc32_generic.ko")), *BOOT_MODULES]
    plan = cache.run("modprobe", *location, "--show-depends", "--all", *wanted).splitlines()
    modules = dict.fromkeys(line.split(" ", 1)[1].strip() for line in plan if line.startswith("insmod "))
    for position, module in enumerate(modules):
        shutil.copy(module, root / f"modules/{position:02}-{Path(module).name}")

    settings = {"release": kernel.release, "modules": kernel.modules, "agent": HERE / "agent.py"}
    settings["shared"] = shared or ""
    (root / "settings").write_text("".join(f"{k}={shlex.quote(str(v))}\n" for k, v in settings.items()))
    cache.run("sh", "-c", "find . | cpio --quiet -o -H newc -R 0:0 >../initrd.cpio", cwd=root)
    return scratch / "initrd.cpio"
