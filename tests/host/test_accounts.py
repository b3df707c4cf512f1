"""Both ends give a true account of a connection, and the totals count it once."""

import pytest

from support import provoking, talk
from support.paths import PYTHON
from support.waiting import wait_until

PINNED_AFTER = """if True:
    import socket, sys
    connection, _ = socket.create_server(("", 7000)).accept()
    for turn in range(10 ** 9):
        if turn == int(sys.argv[1]):
            connection.setsockopt(socket.SOL_SOCKET, 29, 1)  # SO_TIMESTAMP
        if not (message := connection.recv(4000, socket.MSG_WAITALL)):
            break
        connection.sendall(b"tag" + message)"""


def totals(host):
    stats = host.tool("smcd", "stats", "--json").json()
    fallbacks = {each["why"]: each["count"] for each in stats["fallbacks"]}
    return stats["connections"], stats["smc_connections"], fallbacks


def assert_blames_peer(process, why):
    close = process.wait_event("close")
    assert (close["mode"], close["why"]) == ("TCP", "PEER_DECLINED")
    assert process.events("fallback")[-1]["peer_why"] == why


@pytest.mark.parametrize("turn", [0, 500])
def test_the_peer_of_a_pinned_socket_says_so(pair, turn):
    server = pair.server.serve([PYTHON, "-c", PINNED_AFTER, turn], talk.PORT, smc=True)
    assert_blames_peer(talk.converse(pair.client, pair.server.address).client, "SOCKET_OPTION")
    assert server.wait_event("close")["why"] == "SOCKET_OPTION"
    server.wait()
    assert totals(pair.client) == (1, 0, {"PEER_DECLINED": 1})
    assert totals(pair.server) == (1, 0, {"SOCKET_OPTION": 1})


@pytest.mark.parametrize("variable, value, why", [
    ("SMC_SWITCH", "never", "SWITCH_NEVER"), ("SMC_DENY", ":7000", "DENIED_BY_RULE"),
    ("SMC_MEMORY", "4k", "MEMORY_CAP")])
@pytest.mark.parametrize("end", ["client", "server"])
def test_the_peer_of_an_end_that_a_setting_keeps_on_tcp_says_so(pair, end, variable, value, why):
    env = {"client": {}, "server": {}, end: {variable: value}}
    server = talk.serve(pair.server, env=env["server"])
    client = talk.converse(pair.client, pair.server.address, "--rounds", 300, env=env["client"]).client
    assert_blames_peer(client if end == "server" else server, why)


def test_a_server_that_forks_counts_each_connection_once(pair):
    server = talk.serve(pair.server, "--model", "fork")
    assert talk.converse(pair.client, pair.server.address, "--connections", 8, "--rounds", 500).accelerated
    wait_until(lambda: len(server.events("close")) == 16, "the parent's and the children's closes")
    assert totals(pair.server) == totals(pair.client) == (8, 8, {})


def test_the_totals_say_whether_lanes_pay_off(pair):
    talk.serve(pair.server)
    conversation = talk.converse(pair.client, pair.server.address, "--rounds", 2000)
    stats = pair.server.tool("smcd", "stats", "--json").json()
    assert stats["lane_share"] == pytest.approx(1 - conversation.share_on_tcp, abs=0.02)
    assert stats["wake_ups"] > 100 and 0 <= stats["spin_seconds"] < 10
    assert "usersmc_wake_ups_total{" in pair.server.tool("smcd", "stats", "--prometheus").stdout


def reasons_at_both_ends(pair, server, client):
    closes = [process.wait_event("close") for process in (server, client)]
    assert [close["mode"] for close in closes] == ["TCP"] * 2
    assert [totals(host)[:2] for host in reversed(pair)] == [(1, 0)] * 2
    return [close["why"] for close in closes]


def test_ends_in_different_run_directories_say_so(pair):
    server = talk.serve(pair.server, env={"SMC_RUNDIR": "elsewhere"})
    client = talk.converse(pair.client, pair.server.address).client
    assert [process.wait_event("close")["why"] for process in (server, client)] == ["OTHER_RUN_DIRECTORY"] * 2


@pytest.mark.real_root
def test_ends_of_different_users_say_so_and_the_remedy_works(pair, network):
    network.rundir.chmod(0o777)
    for shared in (False, True):
        ends = {user: {"user": user, "env": {"SMC_RUNDIR": f"{network.rundir}/{'' if shared else user}"}}
                for user in ("daemon", "nobody")}
        server = talk.serve(pair.server, **ends["daemon"])
        conversation = talk.converse(pair.client, pair.server.address, "--rounds", 2000, **ends["nobody"])
        reasons = {process.wait_event("close").get("why") for process in (server, conversation.client)}
        assert (conversation.accelerated, reasons) == (shared, {None if shared else "OTHER_RUN_DIRECTORY"})
        server.kill()


def test_multipath_is_named_at_both_ends_and_its_listener_gives_plain_clients_lanes(pair):
    program = PINNED_AFTER.replace('socket.create_server(("", 7000))', "listener").replace(
        "import socket, sys", "import socket, sys; listener = socket.socket(proto=262); "
        "listener.setsockopt(1, socket.SO_REUSEADDR, 1); listener.bind(('', 7000)); listener.listen()")
    server = pair.server.serve([PYTHON, "-c", program, -1], talk.PORT, smc=True)
    client = provoking.connect(pair, "multipath")
    assert provoking.share_on_tcp(pair, client) >= 1
    client.close_input()
    assert reasons_at_both_ends(pair, server.wait(), client.wait()) == ["MULTIPATH"] * 2
    pair.server.serve([PYTHON, "-c", program, -1], talk.PORT, smc=True)
    assert talk.converse(pair.client, pair.server.address).accelerated


@pytest.mark.real_root
def test_a_busy_connection_whose_lane_never_opened_is_not_short_lived(pair):
    """The server reads nothing until the end, so TCP never catches up."""
    server = pair.server.serve([PYTHON, "-c", """if True:
        import socket, sys
        connection, _ = socket.create_server(("", 7000)).accept()
        sys.stdin.read()
        while connection.recv(65536):
            pass"""], talk.PORT, smc=True)
    client = pair.client.run([PYTHON, "-c", """if True:
        import socket, sys, time
        connection = socket.socket()
        connection.setsockopt(socket.SOL_SOCKET, 32, 1 << 26)  # SO_SNDBUFFORCE
        connection.connect((sys.argv[1], 7000))
        connection.sendall(bytes(1 << 24))
        for _ in range(300):
            connection.sendall(b"x")
            time.sleep(0.005)""", pair.server.address], smc=True)
    server.close_input()
    assert reasons_at_both_ends(pair, server.wait(), client) == ["LANE_NOT_OPENED"] * 2
