"""smc_run, smc_chk's static checks, and what the library does to a process that makes no connection."""

import os
import re
import shutil
import socket
import struct
import subprocess

import pytest

from support.paths import PRELOAD, PYTHON, SYSTEM_PATH, tool

LIBC = next(line.split()[-1] for line in open("/proc/self/maps") if "/libc.so" in line)
JEMALLOC = os.path.join(os.path.dirname(LIBC), "libjemalloc.so.2")


def run(*argv, cwd=None, **variables):
    return subprocess.run(argv, env={"PATH": SYSTEM_PATH, **variables}, cwd=cwd, capture_output=True,
                          text=True)


def smc_run(*arguments, **variables):
    return run(tool("smc_run"), *arguments, **variables)


def elf(path, loader=None, bits=64, sections=b""):
    """The headers of a program for this machine, and nothing else."""
    header = bytearray(open("/bin/true", "rb").read(64))
    header[4] = bits // 32
    struct.pack_into("QQ", header, 32, 64, 120)
    struct.pack_into("HHHH", header, 56, 1 if loader else 0, 64, 1, 0)
    loader = loader or b""
    segment = struct.pack("IIQQQQQQ", 3, 4, 184, 0, 0, len(loader), len(loader), 1)
    names = struct.pack("IIQQQQIIQQ", 1, 3, 0, 0, 184 + len(loader), len(sections), 0, 0, 1, 0)
    path.write_bytes(header + segment + names + loader + sections)
    path.chmod(0o755)
    return path


def test_flags_become_variables_and_other_preloads_stay(tmp_path):
    result = smc_run("-r", " 64KiB", "-t1m", "--strict", "--", tool("smc_run"), "env", "-u", "PATH",
                     cwd=tmp_path, LD_PRELOAD=JEMALLOC, SMC_LOG_FILE="a.log", SMC_RCVBUF="overridden")
    assert dict(line.split("=", 1) for line in result.stdout.splitlines()) == {
        "LD_PRELOAD": f"{JEMALLOC}:{PRELOAD.resolve()}", "SMC_RCVBUF": "65536", "SMC_SNDBUF": "1048576",
        "SMC_STRICT": "1", "SMC_LOG_FILE": f"{tmp_path}/a.log"}
    assert result.stderr == ""


def test_exit_statuses_are_those_of_env(tmp_path):
    assert smc_run("sh", "-c", "exit 7").returncode == 7
    assert smc_run("no-such-program").returncode == 127
    assert smc_run("/etc/passwd").returncode == smc_run(tmp_path).returncode == 126
    assert smc_run().returncode == smc_run("-r").returncode == 2


@pytest.mark.parametrize("arguments, variables, expected", [
    (["-t", "lots"], {}, "-t: 'lots' is not valid; valid: a size"),
    ([], {"SMC_SWITCH": "so\non"}, r"SMC_SWITCH: 'so\non' is not valid; valid: auto, early, never"),
    ([], {"SMC_DENY": ":80, 10.0.0/8"}, "SMC_DENY: '10.0.0/8' is not valid; valid: up to 256 of CIDR")])
def test_a_bad_value_stops_the_launcher(arguments, variables, expected):
    result = smc_run(*arguments, "echo", "ran", **variables)
    assert (result.returncode, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    assert expected in line


def test_preloaded_directly_a_bad_value_is_reported_once_but_never_to_a_socket():
    variables = {"LD_PRELOAD": str(PRELOAD), "SMC_SWITCH": "soon"}
    result = run("echo", "ran", **variables)
    [line] = result.stderr.splitlines()
    assert result.stdout == "ran\n"
    assert re.match(r"event=bad_setting level=error net=[1-9]\d* .*SMC_SWITCH.*auto, early, never", line)

    ours, theirs = socket.socketpair()
    with ours, theirs:
        subprocess.run(["true"], env=variables, stderr=theirs, check=True)
        theirs.close()
        assert ours.recv(100) == b""


def test_a_log_that_cannot_be_written_raises_no_signal(tmp_path):
    variables = {"LD_PRELOAD": str(PRELOAD), "SMC_SWITCH": "soon"}
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as broken:
        assert subprocess.run(["/bin/true"], env=variables, stderr=broken).returncode == 0
    settings = [f"{name}={value}" for name, value in variables.items()]
    settings.append(f"SMC_LOG_FILE={tmp_path}/log")
    assert run("prlimit", "--fsize=0", "env", *settings, "true").returncode == 0
    assert (tmp_path / "log").read_text() == ""


def test_without_its_library_the_launcher_stops(tmp_path):
    if os.path.exists("/usr/local/bin/smc_run"):
        pytest.skip("an installed library would be found")
    result = run(shutil.copy(tool("smc_run"), tmp_path), "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")


def test_obstacles_are_named(tmp_path):
    glibc = b"/lib64/ld-linux-x86-64.so.2"
    script = tmp_path / "script"
    script.write_text(f"#! {elf(tmp_path / 'static')} -x\n")
    setuid, capable = (shutil.copy("/bin/echo", tmp_path / name) for name in ("setuid", "capable"))
    os.chmod(setuid, 0o4755)
    assert run("setcap", "cap_net_bind_service=p", capable).returncode == 0
    for program, kinds in {
        "echo": [], PYTHON: [], "/sbin/ldconfig": ["static"], script: ["static"], setuid: ["setuid"],
        capable: ["file-capability"],
        elf(tmp_path / "go", glibc, sections=b"\0.go.buildinfo\0"): ["go"],
        elf(tmp_path / "old", glibc, bits=32): ["32-bit"],
        elf(tmp_path / "alpine", b"/lib/ld-musl-x86_64.so.1"): [],
    }.items():
        result = run(tool("smc_chk"), "--json", "--program", program)
        assert re.findall(r'"kind": "(.*)"', result.stdout) == kinds, program
        assert result.returncode == len(kinds)
    result = smc_run(setuid, "ran")
    assert result.stdout == "ran\n" and "is setuid" in result.stderr
    assert "statically linked" in smc_run("/sbin/ldconfig", "--version").stderr


@pytest.mark.parametrize("spelling", [
    "0x03010000", "0X3010000", "03010000", "50397184", " peer_no_smc ", "Peer-No-SMC", "PEERNOSMC",
    "SMC_CLC_DECL_PEERNOSMC", "reason=0x03010000", "TCP 0x05000000/0x03010000"])
def test_a_reason_is_explained_in_any_spelling(spelling):
    result = run(tool("smc_chk"), "--explain", spelling)
    assert "0x03010000 PEER_NO_SMC\n  Meaning: " in result.stdout
    assert "Remedy:  Start the peer with smc_run" in result.stdout


@pytest.mark.parametrize("spelling", ["", "0x0affffff", "PEER", "0x103010000"])
def test_an_unknown_reason_is_refused(spelling):
    assert run(tool("smc_chk"), "--explain", spelling).returncode == 2


def test_the_library_exports_only_names_of_libc():
    def exported(path):
        """Not the names of versions, nor symbols that only a reference to an old version can find."""
        listing = run("nm", "-D", "--defined-only", path).stdout
        return set(re.findall(r"^\w+ [^A] (\w+)(?:@@.*)?$", listing, re.M))
    of_newer_libc = {"pidfd_spawn", "pidfd_spawnp"}
    assert {"socket", "connect", "epoll_wait"} <= exported(PRELOAD) <= exported(LIBC) | of_newer_libc


def test_a_process_without_connections_gets_no_library_thread_or_file(tmp_path):
    result = smc_run("cat", "/proc/self/maps", "/proc/self/status", SMC_LOG="info",
                     SMC_RUNDIR=f"{tmp_path}/run", SMC_LOG_FILE=f"{tmp_path}/log",
                     SMC_CAPTURE=f"{tmp_path}/pcap")
    libraries = set(re.findall(r"/(lib[\w+-]+)\.so", result.stdout))
    assert libraries == {"libc", "libusersmc-preload"}
    assert "Threads:\t1\n" in result.stdout
    assert list(tmp_path.iterdir()) == []
    assert "libstdc++" not in run("ldd", tool("smc_run")).stdout
