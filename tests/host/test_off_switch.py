"""smc_switch, judged by the veth's counters."""

import os
import signal

import pytest

from support import switching, talk
from support.paths import tool
from support.waiting import wait_until


def sent_by(host):
    return sum(each["smc_tx"] + each["tcp_tx"] for each in host.tool("smcss", "--json").json())


def share_on_tcp(pair, size=400_000):
    """Of the next `size` bytes or more that the client sends, and their answers."""
    wire, before = pair.client.wire_bytes(), sent_by(pair.client)
    wait_until(lambda: sent_by(pair.client) > before + size, "traffic")
    sent = sent_by(pair.client) - before
    return (pair.client.wire_bytes() - wire) / (2 * sent)


def wait_for_lanes(pair):
    wait_until(lambda: share_on_tcp(pair) < 0.1, "the lanes")


def talking(pair, server_env=None, client_env=None):
    server = talk.serve(pair.server, env=server_env)
    return server, talk.connect(pair.client, pair.server.address, "--endless", "--connections", 3,
                                env=client_env)


def reasons(host):
    return {(each.get("why"), each.get("peer_why")) for each in host.tool("smcss", "--json").json()}


@pytest.mark.parametrize("strict", ["0", "1"])
@pytest.mark.parametrize("end", ["client", "server"])
def test_checked_streams_leave_their_lanes_and_come_back(pair, end, strict):
    pair.server.network.env["SMC_STRICT"] = strict
    _, client = talking(pair)
    switched, other = pair if end == "client" else reversed(pair)
    for _ in range(3):
        wait_for_lanes(pair)
        [process] = switched.tool("smc_switch", "never", "--json").json()["processes"]
        assert (process["switch"], process["state"], process["on_lanes"]) == ("never", "done", 0)
        wait_until(lambda: reasons(other) == {("PEER_DECLINED", "SWITCHED_OFF")}, "the peer's reason")
        assert share_on_tcp(pair) > 0.99
        assert reasons(switched) == {("SWITCHED_OFF", None)}
        switched.tool("smc_switch", "auto")
    wait_for_lanes(pair)
    assert client.returncode is None and reasons(pair.client) == reasons(pair.server) == {(None, None)}


@pytest.mark.slow
def test_a_hundred_turns_under_redis_nginx_and_go_lose_nothing(pair):
    switching.take_turns(*pair, 100)


@pytest.mark.parametrize("strict", ["0", "1"])
def test_it_holds_for_processes_that_start_later(pair, strict):
    pair.server.network.env["SMC_STRICT"] = strict
    pair.server.tool("smc_switch", "never")
    assert pair.server.tool("smc_switch", "status", "--json").json()["switch"] == "never"
    assert pair.client.tool("smc_switch", "status", "--json").json()["switch"] == "auto"
    server, _ = talking(pair)
    assert share_on_tcp(pair) > 0.99 and not server.events("switch")
    pair.server.tool("smc_switch", "auto")
    wait_for_lanes(pair)


def test_one_process_is_switched_by_its_id(pair):
    _, client = talking(pair)
    wait_for_lanes(pair)
    pair.client.tool("smc_switch", "never", "--pid", client.pid)
    assert share_on_tcp(pair) > 0.9
    client.kill()
    assert talk.converse(pair.client, pair.server.address).accelerated
    unknown = pair.client.tool("smc_switch", "never", "--pid", os.getpid(), check=False)
    assert unknown.returncode == 1 and str(os.getpid()) in unknown.stderr


def test_a_stopped_process_is_reported_and_obeys_when_it_resumes(pair):
    server, _ = talking(pair)
    wait_for_lanes(pair)
    server.send_signal(signal.SIGSTOP)
    wait_until(lambda: "stopped" in pair.server.tool("smc_switch", "status").stdout, "the server to stop")
    assert f"/{server.pid} is stopped" in pair.server.tool("smc_switch", "never").stderr
    server.send_signal(signal.SIGCONT)
    wait_until(lambda: reasons(pair.server) == {("SWITCHED_OFF", None)}, "the server to obey")
    assert share_on_tcp(pair) > 0.9


def test_auto_does_not_override_the_variable(pair):
    talking(pair, server_env={"SMC_SWITCH": "never"})
    for setting in ("never", "auto"):
        pair.server.tool("smc_switch", setting)
    assert share_on_tcp(pair) > 0.99 and reasons(pair.server) == {("SWITCH_NEVER", None)}


@pytest.mark.real_root
def test_another_user_switches_nothing_now_or_for_later(pair):
    network = pair.server.network
    network.rundir.chmod(0o777)
    server, client = talking(pair)
    wait_for_lanes(pair)
    copy = network.directory / "smc_switch"
    copy.write_bytes(tool("smc_switch").read_bytes())
    copy.chmod(0o755)
    attempt = pair.server.run([copy, "never"], user="nobody", check=False)
    assert attempt.returncode == 1 and "belongs to another user" in attempt.stderr
    pair.server.run(["touch", network.rundir / "run" / f"off.{pair.server.cookie}.0"], user="nobody")
    wait_for_lanes(pair)
    for process in (client, server):
        process.kill()
    talk.serve(pair.server)
    assert talk.converse(pair.client, pair.server.address).accelerated


@pytest.mark.parametrize("words", [[], ["off"], ["never", "auto"], ["never", "--pid", "x"]])
def test_a_bad_command_gets_one_line_and_changes_nothing(host, words):
    refused = host.tool("smc_switch", *words, check=False)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert host.tool("smc_switch", "status", "--json").json()["switch"] == "auto"
