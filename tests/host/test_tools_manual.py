"""--help, the man pages, the option table, the reason table and completion agree."""

import re
import shlex
import subprocess

import pytest

from support.paths import BUILD, ROOT, SYSTEM_PATH, tool

COMMANDS = ["smc_run", "smcss", "smcr", "smcd", "smc_chk", "smc_dbg", "smc_pnet", "smc_option", "smc_switch"]


def output(name, *arguments):
    return subprocess.run([tool(name), *arguments], capture_output=True, text=True, check=True).stdout


def page(name):
    return (ROOT / "docs" / "man" / f"{name}.scd").read_text()


@pytest.mark.parametrize("name", COMMANDS)
def test_help_and_the_man_page_have_the_same_options(name):
    option_lines = re.findall(r"^ +(-\w, --\S+|-\S+)", output(name, "--help"), re.MULTILINE)
    in_help = set(re.findall(r"--?\w[\w-]*", " ".join(option_lines)))
    in_page = set(re.findall(r"\*(--?\w[\w-]*)\*", page(f"{name}.8")))
    assert len(in_help) >= 4
    assert in_help == in_page
    assert (BUILD / "docs" / "man" / f"{name}.8").stat().st_size > 0


def test_the_man_page_has_every_variable_with_its_values_and_default():
    row = r"^  (SMC_\w+)\n.*\n +Values: (.*?)(?: \(default (\S+)\))?$"
    table = re.findall(row, output("smc_run", "-h"), re.M)
    entries = dict(re.findall(r"^\*(SMC_\w+)\*\n((?:\t.*\n)+)", page("usersmc.7"), re.M))
    assert [name for name, _, _ in table] == list(entries) != []
    for name, values, default in table:
        assert re.findall(r"Default: (\w+)\.", entries[name]) == ([default] if default else []), name
        if re.fullmatch(r"\w+(, \w+)+", values):
            assert entries[name].startswith(f"\t{values}."), name


def test_the_manual_names_no_variable_that_does_not_exist():
    known = set(re.findall(r"SMC_\w+", output("smc_run", "-h"))) | {"SMC_CLC_DECL_"}
    for path in (ROOT / "docs").rglob("*.*"):
        assert set(re.findall(r"\bSMC_[A-Z_]+\b", path.read_text())) <= known, path


def test_the_reasons_page_is_the_table():
    assert (ROOT / "docs" / "reasons.md").read_text() == output("smc_chk", "--reasons-page"), \
        "run: build/tools/smc_chk --reasons-page > docs/reasons.md"


@pytest.mark.parametrize("name", COMMANDS)
def test_a_bad_option_gets_one_line_and_status_2(name):
    result = subprocess.run([tool(name), "--no\nsuch"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    assert line.startswith(f"{name}: ")


@pytest.mark.parametrize("line, expected", [
    ("smcss --wa", ["--watch"]), ("smc_run --st", ["--strict"]), ("smc_run -r 1m smc_db", ["smc_dbg"]),
    ("smcr -d linkgroup l", ["link-show"]), ("smcd s r", ["reset"]),
    ("smc_chk --explain SHORT", ["SHORT_LIVED"])])
def test_completion(line, expected):
    script = f"""
        source /usr/share/bash-completion/bash_completion
        source {shlex.quote(str(ROOT / "tools/completion/usersmc.bash"))}
        COMP_LINE='{line}' COMP_POINT={len(line)} COMP_WORDS=({line}) COMP_CWORD={line.count(" ")}
        $(complete -p {line.split()[0]} | cut -d' ' -f3)
        echo "${{COMPREPLY[@]}}" """
    result = subprocess.run(["bash", "-c", script], env={"PATH": f"{BUILD / 'tools'}:{SYSTEM_PATH}"},
                            capture_output=True, text=True, check=True)
    assert sorted(set(result.stdout.split())) == expected
