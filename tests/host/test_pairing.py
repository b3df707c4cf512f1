"""A lane joins only the two ends of one TCP connection, and the program sees nothing of the proof."""

import json

import pytest

from pairing.rig import PAIRS, PORT, check_twins, command, set_tcp, translate
from support import reasons
from support.waiting import wait_until

ALWAYS = 2
MEGABYTE = 1 << 20
every_timestamp_setting = pytest.mark.parametrize("timestamps", [0, 1, 2])


def configure(pair, timestamps, cookies=False):
    for host in pair:
        set_tcp(host, timestamps=timestamps, syncookies=ALWAYS if cookies else 1)


def cookies_accepted(host):
    names, values = (line.split() for line in host.proc_net("netstat") if line.startswith("TcpExt:"))
    return int(values[names.index("SyncookiesRecv")])


@every_timestamp_setting
def test_twins_on_loopback_never_cross(host, timestamps):
    set_tcp(host, timestamps=timestamps)
    translate(host, "output", "127.0.0.9", "127.0.0.1")
    assert check_twins(host, host, 120)["together"] >= PAIRS / 4


@every_timestamp_setting
@pytest.mark.parametrize("version", [4, 6])
def test_twins_between_namespaces_never_cross(pair, version, timestamps):
    client, server = pair
    configure(pair, timestamps)
    source, address, alias = ((client.address, server.address, "192.0.2.9") if version == 4 else
                              (client.address6, server.address6, "2001:db8::9"))
    client.ip(f"route add {alias} via {address}")
    translate(server, "prerouting", alias, address)
    counts = check_twins(client, server, 120, source=source, address=address, alias=alias, batch=40)
    assert counts["together"] >= PAIRS / 4


def start_flow(pair, shape):
    """The reader, and the writer."""
    arguments = {"address": pair.server.address, "shape": shape}
    server = pair.server.serve(command("flow", "server", **arguments), PORT, smc=True)
    client = pair.client.start(command("flow", "client", **arguments), smc=True)
    return (server, client) if shape == "upload" else (client, server)


def is_unproven(process):
    return any(event["why"] == "CONNECTION_UNPROVEN" for event in process.events("fallback"))


@pytest.mark.parametrize("shape, cookies, timestamps", [
    ("download", False, 1),
    *((shape, cookies, timestamps) for timestamps in (0, 1, 2)
      for shape, cookies in (("request", False), ("upload", False), ("request", True), ("exchange", True)))])
def test_a_flow_that_can_be_told_from_others_gets_its_lane(pair, shape, cookies, timestamps):
    configure(pair, timestamps, cookies)
    reader, writer = start_flow(pair, shape)
    assert reader.wait(20).json()["bypassed"] >= MEGABYTE
    writer.wait()
    assert cookies_accepted(pair.server) == cookies


def test_a_client_that_never_sends_and_has_no_timestamps_stays_on_tcp(pair):
    configure(pair, timestamps=0)
    reader, writer = start_flow(pair, "download")
    wait_until(lambda: is_unproven(reader) or reader.returncode is not None, "a verdict", 20)
    assert reader.returncode is None, "it left TCP"
    reasons.check_stats(pair.client, reasons.logged(reader, "CONNECTION_UNPROVEN"))
    wait_until(lambda: any("CONNECTION_UNPROVEN" in (event["why"], event.get("peer_why"))
                           for event in writer.events("fallback")), "the server to have the reason too", 20)
    reader.close_input()
    assert reader.wait().json()["bypassed"] == 0


@pytest.mark.parametrize("shape, cookies, timestamps", [
    ("download", False, 2),
    *((shape, True, timestamps) for shape in ("download", "upload") for timestamps in (0, 1))])
def test_a_doubtful_flow_gets_a_lane_or_a_reason(pair, shape, cookies, timestamps):
    configure(pair, timestamps, cookies)
    ends = reader, _ = start_flow(pair, shape)
    wait_until(lambda: any(map(is_unproven, ends)) or reader.returncode is not None, "a verdict", 20)
    reader.close_input()
    bypassed = reader.wait().json()["bypassed"]
    assert bypassed == 0 if any(map(is_unproven, ends)) else bypassed >= MEGABYTE


def saved_syn_transcript(pair, smc):
    arguments = {"address": pair.server.address, "lanes": int(smc)}
    server = pair.server.start(command("saved_syn", "server", **arguments), smc=smc)
    clients = []
    while True:
        wait_until(lambda: server.stdout.count("ready") > len(clients) or server.returncode is not None,
                   "the next listener")
        if server.returncode is not None:
            return server.wait().stdout.splitlines(), clients
        clients.append(pair.client.run(command("saved_syn", "client", **arguments), smc=smc).stdout)


@pytest.mark.parametrize("cookies", [False, True])
def test_the_saved_syn_is_the_programs_own(pair, cookies):
    configure(pair, 1, cookies)
    on_tcp = saved_syn_transcript(pair, smc=False)
    assert ("room 256: error 0, length 60, ports at 20" in on_tcp[0]) != cookies
    assert saved_syn_transcript(pair, smc=True) == on_tcp


def watch(pair, smc, **arguments):
    """The client's findings, and the server's."""
    arguments.update(address=pair.server.address, lanes=int(smc))
    server = pair.server.serve(command("watched", "server", **arguments), PORT, smc=smc)
    client = pair.client.run(command("watched", "client", **arguments), smc=smc, timeout=150)
    return [[json.loads(line) for line in end.stdout.splitlines()] for end in (client, server.wait())]


def test_every_watcher_sees_a_programs_own_timestamps(pair):
    client, server = watch(pair, smc=False, rounds=1, stamps=1)
    assert [way["errors"] for way in client + server] == [1] * 14


@pytest.mark.parametrize("timestamps, cookies", [(0, False), (1, False), (0, True), (1, True)])
def test_no_thread_sees_an_error_while_a_connection_is_proved(pair, timestamps, cookies):
    configure(pair, timestamps, cookies)
    rounds = 10
    client, server = watch(pair, smc=True, rounds=rounds)
    assert [way for way in client + server if way["errors"]] == []
    assert [way for way in client if way["lanes"] < 0.9 * rounds] == []
    assert cookies_accepted(pair.server) == cookies * rounds * len(client)
