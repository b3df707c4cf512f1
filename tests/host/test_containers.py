"""Rootless podman, with runc, read-only roots and its default seccomp profile. No image has usersmc."""

import json
import subprocess
from pathlib import Path

import pytest

from images import roots
from support import servers
from support.paths import BUILD

pytestmark = [pytest.mark.slow, pytest.mark.real_root]
USER = "nobody"
ALIAS = "192.0.2.9"
PAYLOAD = 2 * 5000 * 4000


def podman(host, make_image, *arguments):
    """The container shares the host's network namespace, and has its own of every other kind."""
    home = servers.scratch(host, USER)
    make_image(home / "root")
    (home / ".config/containers").mkdir(parents=True)
    (home / ".config/containers/containers.conf").write_text('[engine]\nlock_type = "file"\n')
    subprocess.run(["chown", "-R", USER, home], check=True)
    # `ip netns exec` gives each program a mount namespace of its own, without the cgroups that runc needs.
    script = ("mount -t cgroup2 none /sys/fs/cgroup && mount -t tmpfs -o mode=755 none /run && "
              f"cp -r {host.network.directory}/cdi /run/cdi && "
              f'exec setpriv --reuid={USER} --regid=nogroup --clear-groups "$@"')
    *options, program = arguments
    return ["sh", "-c", script, "sh", "env", "-i", f"PATH={host.network.env['PATH']}", f"HOME={home}",
            f"XDG_RUNTIME_DIR={home}", "podman", "--runtime=runc", "--storage-driver=vfs",
            "--cgroup-manager=cgroupfs", "--events-backend=none", "run", "--rm", "--read-only",
            "--network=host",
            "--env=SMC_TRUST=rundir", *options, "--rootfs", home / "root", *program]


@pytest.fixture
def bundle(network):
    """Also writes the shipped CDI file, with this test's places for the host's."""
    tree = network.directory / "bundle"
    subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--tags", "bundle",
                    "--destdir", tree], check=True)
    spec = json.loads((BUILD / "deploy/cdi.json").read_text())
    library, = spec["containerEdits"]["mounts"]
    library["hostPath"] = f"{tree}{library['hostPath']}"
    spec["devices"][0]["containerEdits"]["mounts"][0]["hostPath"] = str(network.rundir)
    (network.directory / "cdi").mkdir()
    (network.directory / "cdi/usersmc.json").write_text(json.dumps(spec))
    network.rundir.chmod(0o777)
    return next(tree.glob("**/bin/smc_run")).parents[1]


def test_redis_talks_to_a_musl_client_through_a_translated_address_with_no_udp(pair, network, bundle):
    pair.client.ip(f"route add {ALIAS} via {pair.server.address}")
    for host in pair:
        host.run(["nft", "-f", "-"], stdin=f"""table ip cluster {{
            chain services {{ type nat hook prerouting priority 0; ip daddr {ALIAS} dnat to 192.0.2.1; }}
            chain policy_in {{ type filter hook input priority 0; ip protocol udp drop; }}
        }}""")
    mounts = [f"--volume={bundle}:/opt/smc:ro", f"--volume={network.rundir}:/run/usersmc"]
    redis = ["/opt/smc/bin/smc_run", "/bin/redis-server", "--protected-mode", "no", "--save", ""]
    pair.server.serve(podman(pair.server, roots.redis, *mounts, "--env=SMC_RUNDIR=/run/usersmc", redis), 6379)
    client = pair.client.run(podman(pair.client, roots.musl_redis_client, "--device=usersmc/lanes=shared",
                                    ["/bin/client", ALIAS]))
    assert client.stdout == "5000 echoes\n"
    assert pair.client.wire_bytes() < PAYLOAD / 10

    listeners = pair.client.tool("smcss", "--all-namespaces", "--listening", "--json").json()
    [pid] = {row["pid"] for row in listeners}
    status = Path(f"/proc/{pid}/status").read_text()
    assert all(line in status for line in ("Name:\tredis-server\n", f"NSpid:\t{pid}\t1\n", "Seccomp:\t2\n"))
    assert "Uid:\t0" not in status
    [process] = pair.server.tool("smc_switch", "status", "--pid", pid, "--json").json()["processes"]
    assert process["pid"] == pid
