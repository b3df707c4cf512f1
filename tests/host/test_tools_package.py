"""The Debian package and `meson install` each run the main job with no source or build tree in reach."""

import re
import shlex
import shutil

import pytest

from support import talk
from support.packaging import SAME_OPTIONS, build_package, clone_into, run
from support.paths import PYTHON, ROOT
from support.privileges import is_real_root

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

COMMANDS = ["smc_run", "smcss", "smcr", "smcd", "smc_chk", "smc_dbg", "smc_pnet", "smc_option", "smc_switch"]


def run_main_job(pair, prefix):
    def installed(name, *arguments):
        # `ip netns exec` gives each program a mount namespace of its own.
        return ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', ROOT, prefix / "bin" / name, *arguments]

    pair.server.serve(installed("smc_run", "redis-server", "--protected-mode", "no", "--save", ""), 6379)
    requests, size = 20000, 10000
    benchmark = ["redis-benchmark", "-h", pair.server.address, "-c", 1, "-t", "set", "-n", requests]
    client = pair.client.run(installed("smc_run", *benchmark, "-d", size))
    assert "ld.so" not in client.stderr
    assert pair.client.wire_bytes() < requests * size / 10
    assert pair.client.run(installed("smcd", "stats", "--json")).json()["smc_tx"] > requests * size * 0.9
    for name in COMMANDS:
        assert (prefix / "share/bash-completion/completions" / name).exists()
        assert list((prefix / "share/man/man8").glob(f"{name}.8*"))
        assert name in pair.client.run(installed(name, "--help")).stdout


def check_drop_in(pair, root):
    """With what the package's own files would give a unit whose command is a wrapper."""
    assert re.search(r"^smc:x:\d+:$", (root / "etc/group").read_text(), re.M)
    assert (root / "run/usersmc").stat().st_mode & 0o7777 == 0o770
    line = re.search(r"^Environment=(.*)", (root / "usr/share/usersmc/drop-in.conf").read_text(), re.M)[1]
    env = {name: f"{root}{path}" for name, path in (word.split("=") for word in shlex.split(line))}
    pair.server.serve(["sh", "-c", '"$@"; exit', "sh", PYTHON, "-IS", ROOT / "tests/peers/talk.py", "serve",
                       "0.0.0.0"], talk.PORT, env=env)
    assert talk.converse(pair.client, pair.server.address, "--rounds", 4000, smc=False, env=env).accelerated


def test_meson_installs_under_a_prefix_with_a_space(tmp_path, pair):
    clone = clone_into(tmp_path)
    prefix = tmp_path / "my prefix"
    run("meson", "setup", "B", "--prefix", prefix, *SAME_OPTIONS, cwd=clone)
    run("meson", "install", "-C", "B", cwd=clone)
    shutil.rmtree(clone)
    run_main_job(pair, prefix)


def test_the_package_is_lintian_clean_and_works(tmp_path, pair):
    package = build_package(tmp_path)
    run("lintian", "--allow-root", "--fail-on", "error,warning", package)
    assert run("dpkg-deb", "--field", package, "Conflicts") == "smc-tools\n"

    root = tmp_path / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    (root / "etc").mkdir()
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    run("dpkg", f"--root={root}", "--log=/dev/null", "--force-depends", "--force-script-chrootless",
        "--install", package)
    assert (root / "lib/systemd/system/usersmc-option.service").exists()
    assert not list(root.glob("etc/systemd/system/*.wants/*"))
    run_main_job(pair, root / "usr")
    # A user namespace has no group to spare.
    if is_real_root():
        check_drop_in(pair, root)
