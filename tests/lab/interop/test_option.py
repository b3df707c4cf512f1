"""smc_option and its BPF programs, without the library."""

from lab.interop.scenes import command, program
from support.paths import ROOT, tool


def test_each_end_learns_its_peer_from_the_handshake(option_guest):
    option_guest.sh("modprobe smc")
    assert option_guest.namespace("probe").run(program("option_probe")).json() == {
        "both": ["usersmc", "usersmc"],
        "ipv6": ["usersmc", "usersmc"],
        "one run directory": ["plain", "plain"],
        "one run directory, ipv6": ["plain", "plain"],
        "two run directories": ["usersmc", "usersmc"],
        "plain client": ["plain", "plain"],
        "plain server": ["plain", "plain"],
        "listener opted out": ["plain", "plain"],
        "listener opted in late": ["usersmc", "usersmc"],
        "kernel server": "kernel",
        "kernel client": [["plain", "kernel_ignored", "plain"], ["kernel", "kernel", "plain"]],
        "stripped from SYN": ["plain", "plain"],
        "stripped from SYN-ACK": ["plain", "plain"],
        "stripped from ACK": ["usersmc", "plain"],
        "first ACK lost": ["usersmc", "usersmc"],
        "SYN cookies": ["plain", "plain"],
        "Fast Open": ["plain"] * 4,
    }


def test_on_twice_is_harmless_and_a_cgroup_stands_alone(bare_guest):
    def state(*arguments):
        return bare_guest.tool("smc_option", *arguments, "--json").json()["state"]

    group = "/sys/fs/cgroup/one"
    bare_guest.afterwards(f"rmdir {group}/below {group}")
    bare_guest.sh(f"mkdir -p {group}/below")
    assert [state("on", "--cgroup", group), state("--cgroup", "/one", "on")] == ["on", "on"]
    assert [state("status"), state("status", "--cgroup", "one/below")] == ["off", "inherited"]
    assert state("off", "--cgroup", group) == "off"


def test_the_units_commands_work_with_the_capabilities_that_it_keeps(bare_guest):
    lines = (ROOT / "tools" / "option" / "usersmc-option.service.in").read_text().splitlines()
    unit = dict(line.split("=", 1) for line in lines if "=" in line)
    kept = "".join(f",+{name.removeprefix('CAP_').lower()}" for name in unit["CapabilityBoundingSet"].split())
    bare_guest.afterwards(command([tool("smc_option"), "off"]))
    for step, state in ("ExecStart", "on"), ("ExecStop", "off"):
        line = unit[step].replace("@bindir@", str(tool("smc_option").parent))
        bare_guest.sh(f"setpriv --no-new-privs --bounding-set=-all{kept} {line}")
        assert bare_guest.tool("smc_option", "status", "--json", check=False).json()["state"] == state


def test_it_says_what_is_missing(bare_guest):
    def complaint(*argv, **options):
        process = bare_guest.run(argv, check=False, **options)
        assert process.returncode == 1 and process.stderr.count("\n") == 1, process.describe()
        return process.stderr

    option = tool("smc_option")
    assert "needs root" in complaint(option, "on", user="nobody")
    assert "BPF is not permitted" in complaint("setpriv", "--bounding-set=-all", option, "on")
    unmounted = ["unshare", "--mount", "sh", "-c", 'umount /sys/fs/cgroup; "$0" on', option]
    assert "cgroup v2 is not mounted" in complaint(*unmounted)
    assert "not a cgroup v2 directory" in complaint(option, "on", "--cgroup", "/etc")
    assert bare_guest.tool("smc_option", "of", check=False).returncode == 2
