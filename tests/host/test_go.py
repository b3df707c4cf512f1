"""Go programs get lanes, or run untouched; and cannot tell which."""

import os
import shutil
import struct
import subprocess

import pytest

from go import building
from support import servers
from support.paths import BUILD, PRELOAD, PYTHON, tool

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]
SERVED = ["static", "pie", "cgo", "external"]
PORT = 7000


def serve_echo(pair, linking="static"):
    pair.server.serve([building.program(linking), "echo", f":{PORT}"], PORT, smc=True)
    return f"{pair.server.address}:{PORT}"


def ping(pair, command, address, **options):
    """Returns the process, and the veth's bytes for each of its own."""
    before = pair.client.wire_bytes()
    client = pair.client.run([*command, "ping", address, 2, 1], **{"smc": True, **options})
    return client, (pair.client.wire_bytes() - before) / (128 * client.json()["count"])


def altered(pair, linking, old, new):
    copy = servers.scratch(pair.client) / "parts"
    content = building.program(linking).read_bytes()
    assert old in content
    copy.write_bytes(content.replace(old, new))
    copy.chmod(0o755)
    return copy


@pytest.mark.parametrize("linking", SERVED)
def test_each_way_of_linking_gets_lanes(pair, linking):
    program = building.program(linking)
    client, share_on_tcp = ping(pair, [program], serve_echo(pair, linking))
    assert share_on_tcp < 0.1 and client.stderr == ""
    assert pair.client.tool("smc_chk", "--json", "--program", program).json()["ok"]


@pytest.mark.parametrize("starter", [
    ["sh", "-c", '"$@"; exit $?', "sh"], ["env"], ["env", f"LD_PRELOAD=libc.so.6 {PRELOAD}"],
    [PYTHON, "-ISc", "import os, sys; os.waitpid(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)"],
    [PYTHON, "-ISc", "import subprocess, sys; subprocess.run(sys.argv[1:])"]],
    ids=["shell", "execvp", "preloaded", "posix_spawnp", "vfork"])
def test_a_static_program_is_hosted_whoever_starts_it(pair, starter):
    program = building.program()
    path = f"{program.parent}:{pair.client.network.env['PATH']}"
    assert ping(pair, [*starter, program.name], serve_echo(pair), env={"PATH": path})[1] < 0.1


def test_a_cleaned_environment_gets_no_host(pair):
    assert ping(pair, ["env", "-u", "LD_PRELOAD", building.program()], serve_echo(pair))[1] > 1


def test_a_tracer_finds_the_program_that_it_has_named(host):
    program = building.program()
    trace = host.run(["strace", "-e", "execve", program, "nothing"], smc=True).stderr
    assert f'execve("{program}"' in trace and "go-host" not in trace


@pytest.mark.parametrize("linking", SERVED)
def test_a_program_cannot_tell(pair, linking):
    command = [building.program(linking), "identity", serve_echo(pair)]
    usual, ours = (pair.client.run(command, smc=smc, check=False) for smc in (False, True))
    assert (usual.returncode, usual.stdout.count("for the child")) == (7, 2)
    assert (ours.returncode, ours.stdout, ours.stderr) == (7, usual.stdout, "")
    assert len(ours.events("switch")) == 2


@pytest.mark.real_root
@pytest.mark.parametrize("linking", SERVED)
def test_no_thread_keeps_the_old_user(pair, linking):
    client = pair.client.run([building.program(linking), "setuid", serve_echo(pair)], smc=True)
    assert client.stdout == "map[65534:true]\n"
    assert pair.client.wire_bytes() < 4_000_000


@pytest.mark.parametrize("linking", ["static", "cgo"])
def test_streams_outlast_profiling_collection_and_churn(pair, linking):
    program = building.program(linking)
    server = pair.server.serve([program, "storm", "echo", f":{PORT}"], PORT, smc=True)
    client = pair.client.run([program, "storm", f"{pair.server.address}:{PORT}", 4, 3], smc=True)
    moved = sum(close["smc_tx"] + close["smc_rx"] for close in client.events("close"))
    assert server.returncode is None and pair.client.wire_bytes() < moved


@pytest.mark.parametrize("linking", ["static", "cgo"])
@pytest.mark.parametrize("old, new, cause", [
    (b"go1.", b"go9.", "release other than"),
    (b"runtime.exitThread\0", b"runtime.quitThread\0", "not where its release has them")],
    ids=["release", "site"])
def test_an_unknown_program_stays_on_tcp(pair, linking, old, new, cause):
    program = altered(pair, linking, old, new)
    client, share_on_tcp = ping(pair, [program], serve_echo(pair))
    assert share_on_tcp > 1 and cause in client.stderr
    assert cause in pair.client.tool("smc_chk", "--program", program, check=False).stdout


def test_a_static_file_with_cgo_stays_on_tcp(pair):
    client, share_on_tcp = ping(pair, [building.program("static_cgo")], serve_echo(pair))
    assert share_on_tcp > 1 and "C library linked in statically" in client.stderr


@pytest.mark.parametrize("linking", ["static", "cgo"])
def test_code_that_may_not_be_written_is_left_alone(pair, linking):
    """The filter refuses memory that is writable and executable, as systemd's MemoryDenyWriteExecute does."""
    load, equal, both, give = 0x20, 0x15, 0x54, 0x06
    rules = [(load, 0, 0, 0), (equal, 1, 0, 9), (equal, 0, 4, 10), (load, 0, 0, 32), (both, 0, 0, 6),
             (equal, 0, 1, 6), (give, 0, 0, 0x50001), (give, 0, 0, 0x7fff0000)]
    confine = f"""if True:
        import ctypes, os, struct, sys
        rules = ctypes.create_string_buffer({b"".join(struct.pack("HBBI", *rule) for rule in rules)})
        libc, word = ctypes.CDLL(None), ctypes.c_long
        assert libc.prctl(22, word(2), struct.pack("HP", {len(rules)}, ctypes.addressof(rules))) == 0
        os.execv(sys.argv[1], sys.argv[1:])"""
    command = [PYTHON, "-ISc", confine, tool("smc_run"), building.program(linking)]
    client, share_on_tcp = ping(pair, command, serve_echo(pair), smc=False)
    assert share_on_tcp > 1 and "code written to" in client.wait_event("go_program")["detail"]


@pytest.mark.parametrize("change", [["chmod", "u+s"], ["setcap", "cap_net_bind_service=p"]],
                         ids=["setuid", "capability"])
def test_a_privileged_file_goes_to_the_kernel(pair, change):
    copy = shutil.copy(building.program(), servers.scratch(pair.client))
    pair.client.run([*change, copy])
    assert ping(pair, ["env", copy], serve_echo(pair))[1] > 1


@pytest.mark.parametrize("fault", ["mode", "noexec", "cut at 100", "cut at 600000", "cut at -100"])
def test_an_odd_file_ends_as_it_does_without_us(host, fault):
    copy = shutil.copy(building.program(), servers.scratch(host))
    script = 'env "$0" nothing'
    if fault == "mode":
        os.chmod(copy, 0o644)
    elif fault == "noexec":
        script = f'mount --bind -o noexec "$0" "$0" && {script}'
    else:
        os.truncate(copy, int(fault.split()[-1]) % os.path.getsize(copy))
    usual, ours = (host.run(["sh", "-c", script, copy], smc=smc, check=False) for smc in (False, True))
    assert (ours.returncode, ours.stderr[:30]) == (usual.returncode, usual.stderr[:30])


def test_the_bundle_serves_an_image_with_no_libc(pair):
    root = servers.scratch(pair.client)
    subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--tags", "bundle",
                    "--destdir", root / "usersmc"], check=True)
    shutil.copy(building.program(), root)
    rundir = pair.client.network.rundir
    (root / "run").mkdir()
    launcher = next(root.glob("**/bin/smc_run")).relative_to(root)
    enter = ["sh", "-c", f'mount --bind {rundir} {root}/run && exec chroot {root} /{launcher} /parts "$@"',
             "sh"]
    variables = {"SMC_RUNDIR": "/run", "SMC_LOG_FILE": None}
    assert ping(pair, enter, serve_echo(pair), smc=False, env=variables)[1] < 0.1
