"""A program starts, and does what it does without us, in images that have nothing but its own C library."""

import re
import subprocess

import pytest

from images import roots
from sequences.compare import difference
from support.paths import BUILD, PRELOAD, PYTHON, ROOT, tool

PORT = 7000
PAYLOAD = 2 * 500 * 16384
SMC_RUN = "/usersmc/tools/smc_run"
LIBRARY = f"/usersmc/preload/{PRELOAD.name}"
#: What comes before the client's command line, and what is added to the environment.
WAYS = {
    "smc_run": ([SMC_RUN], []),
    "shell": ([SMC_RUN, "/bin/sh", "-c", '"$@"; exit $?', "sh"], []),
    "LD_PRELOAD": ([], [f"LD_PRELOAD={LIBRARY}"]),
}
WARNING = r"smc_run: warning: .*|ERROR: ld\.so: .* \(wrong ELF class: ELFCLASS64\): ignored\."


def readelf(*arguments):
    return subprocess.check_output(["readelf", "--wide", *arguments], text=True)


def make_image(kind, pair, tmp_path):
    """Starts the server too."""
    root = tmp_path / "root"
    roots.MAKERS[kind](root)
    pair.server.serve([PYTHON, "-IS", ROOT / "tests/images/echo.py", PORT], PORT, smc=True)
    return root


def run_client(pair, root, launcher=(), variables=(), tracer=()):
    """Returns the process, and the veth's bytes for each of its own."""
    network = pair.client.network
    mounts = {"/usersmc": BUILD, **{str(path): path for path in ("/proc", network.directory, network.rundir)}}
    for place in mounts:
        (root / place.lstrip("/")).mkdir(parents=True, exist_ok=True)
    # `ip netns exec` gives each program a mount namespace of its own.
    script = "".join(f"mount --rbind '{source}' '{root}{place}' && " for place, source in mounts.items())
    # The variables are set inside, since chroot(8) would otherwise be the first to meet them.
    enter = [PYTHON, "-ISc", "import os, sys; os.chroot(sys.argv[1]); os.chdir('/'); "
             "os.environ.update(each.split('=') for each in sys.argv[2].split()); "
             "os.execv(sys.argv[3], sys.argv[3:])", root, " ".join(variables)]
    before = pair.client.wire_bytes()
    client = pair.client.run(["sh", "-c", script + 'exec "$@"', "sh", *tracer, *enter, *launcher,
                              "/bin/client", pair.server.address, PORT],
                             env={"SMC_SWITCH": "early"}, check=False)
    return client, (pair.client.wire_bytes() - before) / PAYLOAD


@pytest.mark.parametrize("kind", roots.MAKERS)
def test_a_program_gives_its_usual_output_and_status(pair, tmp_path, kind):
    root = make_image(kind, pair, tmp_path)
    usual, _ = run_client(pair, root)
    assert (usual.returncode, usual.stderr) == (7, "")
    assert usual.stdout.startswith("500 echoes\nchild: 3\n")
    for way, (launcher, variables) in WAYS.items():
        client, share_on_tcp = run_client(pair, root, launcher, variables)
        assert (client.returncode, client.stdout) == (7, usual.stdout), way
        assert all(re.fullmatch(WARNING, line) for line in client.stderr.splitlines()), way
        assert share_on_tcp < 0.5 if kind in ("slim", "musl") else share_on_tcp >= 1, way
        if kind == "old_glibc":
            assert [event["why"] for event in client.events("fallback")] == ["ESCAPED_LIBC"], way


def test_what_musl_does_differently_is_as_on_tcp(host, tmp_path):
    program = tmp_path / "musl_calls"
    subprocess.run(["musl-gcc", "-o", program, ROOT / "tests/images/musl_calls.c"], check=True)
    usual = host.run([program, 0]).stdout
    assert usual.count("\n") == 8
    assert host.run([program, 1], smc=True).stdout == usual


@pytest.mark.parametrize("switch", ["auto", "early"])
def test_sequences_give_tcps_results_under_musl(host, switch):
    host.network.env["SMC_SWITCH"] = switch
    if found := difference(host, range(2000, 2300), program="sequences/musl_sequences"):
        pytest.fail(found, pytrace=False)


def test_the_library_needs_only_what_glibc_2_28_has():
    """A function that is too new, or that was libpthread's, belongs in preload/image/late_symbols.cpp."""
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", readelf("--dynamic", PRELOAD)))
    assert needed == {"libc.so.6"}
    imports = re.findall(r" UND (\w+)@(GLIBC\S+)", readelf("--dyn-syms", PRELOAD))
    allowed = re.compile(r"GLIBC_2\.(1?\d|2[0-8])(\.\d+)?")
    assert imports and [each for each in imports if not allowed.fullmatch(each[1])] == []


def test_the_librarys_own_copies_of_those_functions_are_hidden():
    sources = "".join(path.read_text() for path in (ROOT / "preload/image").glob("*.cpp"))
    defined = set(re.findall(r"^(?!USERSMC_EXPORT)\w[\w *]* (\w+)(?:\(| =)", sources, re.M))
    assert {"pthread_create", "__libc_single_threaded"} <= defined
    assert defined.isdisjoint(re.split(r"[\s@]+", readelf("--dyn-syms", PRELOAD)))


def test_the_library_is_marked_for_older_loaders_to_pass_over():
    """They refuse an ABI version that they do not know, and ABSOLUTE came with 2.28."""
    banner = subprocess.check_output([f"/{roots.LIBRARIES}/libc.so.6"], text=True)
    versions = re.search(r"libc ABIs: (.*)", banner)[1].split()
    assert re.search(rf"ABI Version: +{versions.index('ABSOLUTE') + 1}\n", readelf("--file-header", PRELOAD))


def test_the_launcher_needs_no_loader():
    segments = readelf("--segments", tool("smc_run"))
    assert "LOAD" in segments and "INTERP" not in segments
