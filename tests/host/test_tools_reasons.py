"""Each reason that one host can provoke shows the same in the log, smcss and stats, and its remedy works."""

from dataclasses import dataclass, field

import pytest

from support import talk
from support.paths import PYTHON, ROOT, tool
from support.provoking import ROUNDS, connect, share_on_tcp, wait_for_lanes
from support.reasons import check_stats, check_tools
from support.waiting import wait_until


@dataclass
class Case:
    """The remedy is to leave all of this out, and `hint` is the part of the printed one that says so."""
    why: str
    hint: str
    do: str = ""
    client: dict = field(default_factory=dict)
    server: dict = field(default_factory=dict)
    peer_why: str = ""


def env(**variables):
    return {"env": variables}


CASES = {
    "plain_peer": Case("PEER_NO_SMC", "smc_run", server={"smc": False}),
    "other_run_directory": Case("OTHER_RUN_DIRECTORY", "same SMC_RUNDIR", server=env(SMC_RUNDIR="elsewhere")),
    "never": Case("SWITCH_NEVER", "Unset SMC_SWITCH", client=env(SMC_SWITCH="never")),
    "denied": Case("DENIED_BY_RULE", "out of SMC_DENY", client=env(SMC_DENY=" :22, 192.0.2.0/24:7000,")),
    "not_allowed": Case("DENIED_BY_RULE", "to SMC_ALLOW", client=env(SMC_ALLOW="[2001:db8::/32]")),
    "memory_cap": Case("MEMORY_CAP", "Raise SMC_MEMORY", client=env(SMC_MEMORY="0")),
    "peers_memory_cap": Case("PEER_DECLINED", "peer's own code", server=env(SMC_MEMORY="0"),
                             peer_why="MEMORY_CAP"),
    "fabrics": Case("PEER_DECLINED", "peer's own code", client=env(SMC_FABRIC="shm"),
                    server=env(SMC_FABRIC="rdma"), peer_why="FABRIC_MISMATCH"),
    "no_rdma": Case("NO_SMCR_DEVICE", "SMC_FABRIC", client=env(SMC_FABRIC="rdma")),
    "fast_open": Case("OPTION_UNSUPPORTED", "Fast Open off", "fast_open"),
    "fork": Case("FORKED", "Close the socket in every process", "fork"),
    "inherit": Case("ESCAPED_EXEC", "close-on-exec", "inherit"),
    "rights": Case("ESCAPED_RIGHTS", "close it in the sender", "rights"),
    "stdio": Case("ESCAPED_STDIO", "instead of fdopen", "stdio"),
    "io_uring": Case("ESCAPED_IO_URING", "use epoll", "io_uring"),
    "replace_file": Case("ESCAPED_STDIO", "instead of fdopen", "replace_file"),
    "urgent": Case("URGENT_DATA", "without MSG_OOB", "urgent"),
    "async": Case("ASYNC_SIGNAL", "Wait with epoll", "async"),
    "nested_epoll": Case("NESTED_EPOLL", "epoll set directly", "nested_epoll"),
    "namespace": Case("NAMESPACE_UNREACHABLE", "inside the namespace", "leave_namespace"),
    "no_memory": Case("MEMORY", "raise the memory limit", "no_memory"),
    "multipath": Case("MULTIPATH", "use plain TCP", "multipath"),
    "option": Case("SOCKET_OPTION", "Turn off the feature", "option"),
}


def logged(pair, client, why):
    """Keeps the client talking until it logs the reason, and then finds it on TCP."""
    def found():
        on_tcp = share_on_tcp(pair, client) >= 1
        return on_tcp and [event for event in client.events("fallback") if event["why"] == why]
    return wait_until(found, f"{why} in the log")[-1]


def check_accelerated(pair, **options):
    wait_for_lanes(pair, connect(pair, **options))


@pytest.mark.parametrize("name", CASES)
def test_reason_and_remedy(pair, name):
    case = CASES[name]
    server = talk.serve(pair.server, **case.server)
    client = connect(pair, case.do, **case.client)
    event = logged(pair, client, case.why)
    assert event.get("peer_why", "") == case.peer_why
    check_tools(pair.client, event, case.hint)
    if case.peer_why:
        check_tools(pair.server, server.wait_event("fallback"), "SMC_")
    if case.server:
        server.kill()
        talk.serve(pair.server)
    check_accelerated(pair)


def test_short_lived(pair):
    server = talk.serve(pair.server, "--size", 20000)
    once = ["--rounds", 1, "--size", 20000]
    [event] = talk.converse(pair.client, pair.server.address, *once).client.events("close")
    assert (event["mode"], event["why"]) == ("TCP", "SHORT_LIVED")
    [counted] = pair.client.tool("smcd", "stats", "--json").json()["fallbacks"]
    assert (counted["reason"], counted["count"]) == (event["reason"], 1)
    assert "SMC_SWITCH=early" in pair.client.tool("smc_chk", "--explain", event["reason"]).stdout
    server.kill()
    early = env(SMC_SWITCH="early")
    talk.serve(pair.server, "--size", 20000, **early)
    # Its wait is limited, so on a busy machine it can take several connections.
    wait_until(lambda: talk.converse(pair.client, pair.server.address, *once, **early).accelerated, "a lane")


def test_run_directory_unusable(pair):
    """Only the log and smc_chk can tell: smcss and stats read that directory."""
    talk.serve(pair.server)
    broken = env(SMC_RUNDIR="/proc/none")
    event = logged(pair, connect(pair, **broken), "RUN_DIRECTORY_UNUSABLE")
    assert "/proc/none" in event["detail"]
    report = pair.client.tool("smc_chk", check=False, **broken).stdout
    assert f"fail  run directory: {event['detail']}" in report
    check_accelerated(pair)


def test_seccomp(pair):
    """smcss cannot tell: the library lets go of a sandboxed process's connections."""
    talk.serve(pair.server)
    check_stats(pair.client, logged(pair, connect(pair, "seccomp"), "SECCOMP"))
    check_accelerated(pair)


def test_a_kernel_without_namespace_cookies(pair):
    """smcss and stats cannot tell: they know a namespace by its cookie."""
    talk.serve(pair.server)
    peers = ROOT / "tests/peers"
    client = pair.client.start([PYTHON, "-IS", peers / "old_kernel.py", tool("smc_run"),
                                PYTHON, "-IS", peers / "provoke.py", pair.server.address, "--rounds", ROUNDS])
    event = logged(pair, client, "CONFIGURATION_ERROR")
    assert "Linux 5.14" in pair.client.tool("smc_chk", "--explain", event["reason"]).stdout
    check_accelerated(pair)


def test_no_descriptors(pair):
    talk.serve(pair.server)
    client = connect(pair, "no_descriptors")
    check_tools(pair.client, logged(pair, client, "NO_DESCRIPTORS"), "open-file limit")
    check_accelerated(pair)


@pytest.mark.real_root
def test_no_control_thread(pair, network):
    network.rundir.chmod(0o777)
    talk.serve(pair.server, user="nobody")
    client = connect(pair, wrapper=["prlimit", "--nproc=0"], user="nobody")
    check_tools(pair.client, logged(pair, client, "NO_CONTROL_THREAD"), "limit on threads")
    check_accelerated(pair, user="nobody")


def test_peer_unproven(pair):
    talk.serve(pair.server)
    pair.server.run(["nft", "add table inet wall;"
                     "add chain inet wall in { type filter hook input priority 0; };"
                     "add rule inet wall in meta l4proto udp drop"])
    check_tools(pair.client, logged(pair, connect(pair), "PEER_UNPROVEN"), "Let UDP pass")
    pair.server.run(["nft", "delete table inet wall"])
    check_accelerated(pair)
