"""The Debian package and `meson install` each run the main job with no source or build tree in reach."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from support import talk
from support.paths import PYTHON, ROOT, SYSTEM_PATH
from support.privileges import is_real_root

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

COMMANDS = ["smc_run", "smcss", "smcr", "smcd", "smc_chk", "smc_dbg", "smc_pnet", "smc_option", "smc_switch"]
# The options of scripts/test's own build, so that ccache has every object already.
SAME_OPTIONS = ["--buildtype=debugoptimized", "-Dwerror=true"]


def run(*argv, cwd=None, **variables):
    reuse = {"CCACHE_NOHASHDIR": "1", "CCACHE_BASEDIR": str(cwd or ROOT)}
    environment = {**os.environ, "PATH": SYSTEM_PATH, **reuse, **variables}
    result = subprocess.run(argv, cwd=cwd, env=environment, text=True, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT)
    assert result.returncode == 0, result.stdout[-5000:]
    return result.stdout


@pytest.fixture
def clone(tmp_path):
    """Of the working tree as it is, whether or not that is committed."""
    git = ["git", "--git-dir", tmp_path / "origin.git", "-c", "user.name=test", "-c", "user.email=test"]
    run(*git, "init", "--bare")
    run(*git, "--work-tree", ROOT, "add", "--all", cwd=ROOT)
    run(*git, "--work-tree", ROOT, "commit", "--message", "The working tree", cwd=ROOT)
    run("git", "clone", f"file://{tmp_path}/origin.git", tmp_path / "usersmc")
    return tmp_path / "usersmc"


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


def test_meson_installs_under_a_prefix_with_a_space(clone, tmp_path, pair):
    prefix = tmp_path / "my prefix"
    run("meson", "setup", "B", "--prefix", prefix, *SAME_OPTIONS, cwd=clone)
    run("meson", "install", "-C", "B", cwd=clone)
    shutil.rmtree(clone)
    run_main_job(pair, prefix)


def test_the_package_is_lintian_clean_and_works(clone, tmp_path, pair):
    # debhelper sets LC_ALL, which ccache takes for another compiler.
    locale = f"LC_ALL={os.environ['LC_ALL']}" if "LC_ALL" in os.environ else "-u LC_ALL"
    run("dpkg-buildpackage", "--build=binary", "--no-sign", cwd=clone, MESON_OPTIONS=" ".join(SAME_OPTIONS),
        DEB_BUILD_OPTIONS="noautodbgsym nocheck", DEB_CXXFLAGS_SET="", DEB_CPPFLAGS_SET="",
        CXX=f"env {locale} ccache c++", CCACHE_DIR=run("ccache", "--get-config", "cache_dir").strip())
    shutil.rmtree(clone)
    [package] = tmp_path.glob("usersmc_*.deb")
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
