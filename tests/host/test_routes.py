"""Ways round the library: each either reaches it after all, or keeps its sockets on TCP with a reason."""

import subprocess

import pytest

from support.paths import BUILD, PRELOAD, PYTHON, ROOT, SYSTEM_PATH, helper

LATER = helper("routes/liblater_preload.so")
BEHIND_US = {"LD_PRELOAD": f"{PRELOAD.resolve()}:{LATER}"}


def reasons(process):
    return {event["why"] for event in process.events("fallback")}


def play(host, *case, **variables):
    env = {"PYTHONPATH": str(ROOT / "tests"), "USERSMC_BUILD": str(BUILD), **variables}
    return reasons(host.run([PYTHON, "-BSm", "routes.cases", *case], smc=True, env=env))


@pytest.mark.parametrize("route", ["handle", "alias", "version", "global_version", "dependency", "plugin",
                                   "plugin_no_plt"])
def test_calls_that_pass_over_the_preload_stay_on_lanes(host, route):
    play(host, "reaches_us", route)


def test_a_later_preload_keeps_its_place(host):
    play(host, "beside_a_wrapper", **BEHIND_US)


@pytest.mark.parametrize("case, variables", [
    (["leaves_lanes", "second_libc"], {}), (["cannot_edit_libc"], {}),
    (["leaves_lanes", "handle"], BEHIND_US), (["leaves_lanes", "plugin"], BEHIND_US)],
    ids=["dlmopen", "sealed", "wrapped_handle", "wrapped_plugin"])
def test_calls_that_cannot_reach_us_keep_the_process_on_tcp(host, case, variables):
    assert "ESCAPED_LIBC" in play(host, *case, **variables)


def test_dlopen_still_knows_its_caller(host):
    play(host, "loads_from_its_own_directory")


@pytest.mark.parametrize("how", ["ring", "context", "by_name"])
def test_a_library_that_sets_up_asynchronous_io_ends_the_lanes_first(host, how):
    assert "ESCAPED_IO_URING" in play(host, "sets_up_by_library", how)


@pytest.mark.parametrize("what, when", [
    ("ring", "before"), ("high_ring", "before"), ("context", "before"),
    ("ring", "after"), ("mapped_ring", "after"), ("context", "after"), ("ring", "jailed")])
def test_asynchronous_io_that_was_set_up_unseen_is_found(host, what, when):
    assert "ESCAPED_IO_URING" in play(host, "sets_up_unseen", what, when)


@pytest.mark.parametrize("case", [["keeps_lanes_with_other_files", "free"],
                                  ["keeps_lanes_with_other_files", "jailed"], ["spins"]], ids="-".join)
def test_the_search_spares_the_innocent(host, case):
    assert not play(host, *case) & {"ESCAPED_IO_URING", "UNSEEN_WAIT"}


@pytest.mark.parametrize("how, when", [
    ("epoll", "at_once"), ("epoll", "later"), ("epoll", "jailed"), ("epoll_ctl", "later"),
    ("known_epoll", "later"), ("ppoll", "later"), ("brief_ppoll", "later"), ("pselect", "later")])
def test_an_inline_wait_keeps_its_socket_on_tcp_and_no_other(host, how, when):
    assert "UNSEEN_WAIT" in play(host, "waits_unseen", how, when)


@pytest.mark.parametrize("name, program", [("pidfd_spawn", "/usr/bin/printf"), ("pidfd_spawnp", "printf")])
def test_pidfd_spawn_hands_the_socket_over(host, name, program):
    assert "ESCAPED_EXEC" in play(host, "spawns_with_pidfd", name, program, **BEHIND_US)


@pytest.mark.parametrize("later", ["", LATER], ids=["alone", "with_pidfd_spawn"])
def test_a_probe_for_a_function_gets_the_same_answer(host, later):
    plain, ours = (host.run(["env", f"LD_PRELOAD={first} {later}", helper("routes/prober")]).stdout
                   for first in ("", PRELOAD))
    assert ours == plain and "io_setup 0 0" in plain


@pytest.mark.parametrize("case", ["reissues_numbers", "reissues_received_numbers"])
def test_a_number_that_was_closed_unseen_is_not_the_old_socket(host, case):
    play(host, case)


def test_syscall_is_no_cancellation_point(host):
    play(host, "is_not_cancelled_in_syscall")


def test_a_go_program_gets_no_lane(host):
    program = host.run([helper("routes/go_like")], smc=True)
    assert (program.stdout, reasons(program)) == ("on TCP\n", {"GO_PROGRAM"})


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["g++", "g++ -static-libasan -static-libtsan", "clang++"])
@pytest.mark.parametrize("kind, fault, finding", [("address", "overflow", "heap-buffer-overflow"),
                                                  ("thread", "race", "data race")])
def test_a_sanitizer_reports_only_the_programs_faults(host, tmp_path, compiler, kind, fault, finding):
    program = tmp_path / "talker"
    subprocess.run([*compiler.split(), "-std=c++20", f"-fsanitize={kind}", f"-I{ROOT}", "-o", program,
                    ROOT / "tests/routes/talker.cpp"], env={"PATH": SYSTEM_PATH}, check=True)
    sound = host.run(["sh", "-c", '"$0"; exit $?', program], smc=True)
    assert (sound.stdout, sound.stderr, reasons(sound)) == ("on TCP\n", "", {"SANITIZER"})
    assert finding in host.run([program, f"fault={fault}"], smc=True, check=False).stderr
