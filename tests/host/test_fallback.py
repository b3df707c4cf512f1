"""A connection that cannot have a lane works all the same, and its log says why."""

import os
import socket

import pytest

from support import talk
from support.log import parse_log
from support.paths import PRELOAD, PYTHON
from support.waiting import wait_until

PEER_NO_SMC = "0x03010000"


def reasons(process):
    process.wait_event("close")
    assert {event["mode"] for event in process.events("close")} == {"TCP"}
    return {event["why"] for event in process.events("fallback") + process.events("close")}


@pytest.mark.parametrize("switch", ["auto", "early"])
@pytest.mark.parametrize("plain", ["client", "server"])
def test_a_plain_peer_gets_only_the_programs_bytes(pair, plain, switch):
    pair.server.network.env["SMC_SWITCH"] = switch
    server = talk.serve(pair.server, smc=plain != "server")
    conversation = talk.converse(pair.client, pair.server.address, "--rounds", 300, smc=plain != "client")
    assert conversation.all_on_tcp
    server.wait_output(conversation.client.json()["sha256"])
    ours = server if plain == "client" else conversation.client
    assert ours.wait_event("close")["reason"] == PEER_NO_SMC
    assert [(event["reason"], event["why"])
            for event in ours.events("fallback")] == [(PEER_NO_SMC, "PEER_NO_SMC")]


def test_a_plain_server_that_inherited_our_listener_gets_only_the_programs_bytes(pair):
    program = """if True:
        import os, socket, sys
        listener = socket.create_server(("", 7000))
        os.dup2(listener.fileno(), 0)
        child = "import socket; c, _ = socket.socket(fileno=0).accept(); print(c.makefile('rb').read().hex())"
        if os.fork() == 0:
            os.execve(sys.executable, [sys.executable, "-c", child], {})
        os.wait()"""
    server = pair.server.serve([PYTHON, "-c", program], 7000, smc=True)
    data = os.urandom(300_000)
    pair.client.run(["socat", "-u", "-", f"TCP:{pair.server.address}:7000"], stdin=data, smc=True,
                    env={"SMC_SWITCH": "early"})
    assert server.wait().stdout == data.hex() + "\n"


def test_a_plain_echo_server_does_not_pass_as_a_peer(pair):
    pair.server.serve(["socat", "TCP-LISTEN:7000", "PIPE"], 7000)
    conversation = talk.converse(pair.client, pair.server.address, "--tag", "", "--rounds", 300)
    assert conversation.all_on_tcp and reasons(conversation.client) == {"PEER_NO_SMC"}


@pytest.mark.parametrize("variable, value, why", [
    ("SMC_SWITCH", " Never ", "SWITCH_NEVER"), ("SMC_DENY", ":7000", "DENIED_BY_RULE"),
    ("SMC_ALLOW", "198.51.100.0/24", "DENIED_BY_RULE"), ("SMC_MEMORY", "4k", "MEMORY_CAP")])
@pytest.mark.parametrize("end", ["client", "server"])
def test_a_setting_keeps_a_connection_on_tcp(pair, end, variable, value, why):
    env = {"client": {}, "server": {}, end: {variable: value}}
    server = talk.serve(pair.server, env=env["server"])
    conversation = talk.converse(pair.client, pair.server.address, "--rounds", 300, env=env["client"])
    assert conversation.all_on_tcp
    ours, other = (server, conversation.client) if end == "server" else (conversation.client, server)
    assert reasons(ours) == {why}
    assert reasons(other)


def test_past_the_memory_cap_further_connections_stay_on_tcp(pair):
    talk.serve(pair.server)
    client = talk.connect(pair.client, pair.server.address, "--connections", 24, "--endless",
                          env={"SMC_MEMORY": "2m"})

    def all_have_their_outcome():
        rows = pair.client.tool("smcss", "--json").json()
        outcomes = ["lane" if row["smc_tx"] + row["smc_rx"] else row.get("why") for row in rows]
        return len(rows) == 24 and set(outcomes) == {"lane", "MEMORY_CAP"}
    wait_until(all_have_their_outcome, "a lane or the reason for each")
    assert client.returncode is None


@pytest.mark.parametrize("env", [{"SMC_SWITCH": "early"}, {"SMC_STRICT": "1"}], ids=["early", "strict"])
def test_waiting_for_a_lane_puts_the_first_message_on_it(pair, env):
    talk.serve(pair.server, "--size", 60000, env=env)
    # On a busy machine, `early` may run out of patience.
    assert any(talk.converse(pair.client, pair.server.address, "--size", 60000, "--rounds", 1,
                             env=env).accelerated
               for _ in range(20 if "SMC_SWITCH" in env else 1))


def test_strict_mode_resets_a_connection_to_a_plain_peer(pair):
    with pair.server.entered(), socket.create_server(("", talk.PORT)) as listener:
        client = talk.connect(pair.client, pair.server.address, env={"SMC_STRICT": "1", "SMC_LOG": None})
        with listener.accept()[0] as connection, pytest.raises(ConnectionResetError):
            connection.recv(1)
    assert client.wait(check=False).returncode == 1
    assert "ConnectionResetError" in client.stderr and "PEER_NO_SMC" in client.log


def test_strict_mode_leaves_a_denied_connection_alone(pair):
    talk.serve(pair.server, smc=False)
    env = {"SMC_STRICT": "1", "SMC_DENY": ":7000"}
    assert talk.converse(pair.client, pair.server.address, "--rounds", 10, env=env).all_on_tcp


@pytest.mark.parametrize("rundir", ["/dev/null", "/proc/none/such", "/sys", "/" + "x" * 300])
def test_an_unusable_run_directory_means_tcp(pair, rundir):
    talk.serve(pair.server)
    conversation = talk.converse(pair.client, pair.server.address, "--rounds", 300,
                                 env={"SMC_RUNDIR": rundir})
    assert conversation.all_on_tcp and reasons(conversation.client) == {"RUN_DIRECTORY_UNUSABLE"}


@pytest.mark.parametrize("lacking", ["descriptors", "memory", "files"])
def test_a_starved_process_works_and_says_what_it_lacks(pair, lacking):
    talk.serve(pair.server)
    conversation = talk.converse(pair.client, pair.server.address, "--starve", lacking, "--rounds", 300,
                                 env={"SMC_LOG_FILE": None})
    close, = (event for event in parse_log(conversation.client.stderr) if event["event"] == "close")
    assert close["mode"] == "SMCD" or close["why"] in ("NO_DESCRIPTORS", "MEMORY", "NO_CONTROL_THREAD")


@pytest.mark.parametrize("variable", ["SMC_SWITCH", "SMC_RCVBUF", "SMC_MEMORY", "SMC_STRICT", "SMC_ALLOW"])
def test_a_bad_variable_gets_one_line(pair, variable):
    env = {variable: "bogus", "SMC_LOG": None, "SMC_LOG_FILE": None}
    refused = pair.client.run(["echo", "ran"], smc=True, env=env, check=False)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert variable in refused.stderr and refused.stderr.count("\n") == 1

    talk.serve(pair.server)
    preloaded = pair.client.run(["env", f"LD_PRELOAD={PRELOAD}", PYTHON,
                                 pair.client.network.directory / "talk.py",
                                 "connect", pair.server.address], env=env)
    assert variable in preloaded.stderr and preloaded.stderr.count("\n") == 1
    assert pair.client.wire_bytes() < preloaded.json()["sent"] / 5


def test_a_connection_that_carries_nothing_has_a_reason(pair):
    talk.serve(pair.server)
    client = pair.client.run(["socat", "-u", "/dev/null", f"TCP:{pair.server.address}:7000"], smc=True)
    assert client.wait_event("close")["why"] == "SHORT_LIVED"
