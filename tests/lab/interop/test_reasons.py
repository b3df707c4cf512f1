"""Each reason that needs two hosts is in the log, smcss and stats, and its remedy works."""

import signal

import pytest

from lab.interop.scenes import (EID, REDIS, closes, command, echo, finish, kernel_setup, program,
                                start_echo, together, usersmc_setup)
from support.paths import PYTHON, tool
from support.reasons import check_tools, logged
from support.waiting import wait_until

TWO_CALLS = """if True:
    import socket, sys
    calls = []
    for _ in range(2):
        calls.append(socket.create_connection((sys.argv[1], 6379)))
        calls[-1].sendall(b"ping\\r\\n")
        calls[-1].recv(7)
    sys.stdin.read()
"""


class Scene:
    """Redis on the server, and clients that keep talking to it."""

    def __init__(self, guests):
        self.client, self.server = guests
        self.address = self.server.address
        self.redis = self.server.serve(REDIS, 6379, smc=True)

    def call(self, **env):
        return self.client.start(["redis-cli", "-h", self.address, "-r", -1, "-i", 0.01, "ping"], smc=True,
                                 env=env)

    def check(self, why, hint, at_server=False, **env):
        caller = self.call(**env)
        machine, process = (self.server, self.redis) if at_server else (self.client, caller)
        check_tools(machine, logged(process, why), hint)
        caller.wait_output("PONG")
        caller.stop()

    def check_accelerated(self):
        goal = self.client.packets() + 50
        caller = self.call()
        assert caller.wait_event("switch", 60)["mode"] == "SMCR"
        wait_until(lambda: self.client.packets() > goal, "RDMA traffic", 60)
        assert caller.stop().events("fallback") == []


@pytest.fixture
def scene(guests):
    together(*map(usersmc_setup, guests))
    return Scene(guests)


def test_of_a_link_that_does_not_come_up(guests, scene):
    scene.client.sh("rdma link delete rxe0")
    scene.check("NO_SMCR_DEVICE", "why each device is rejected")
    scene.client.add_device("rxe0", "eth0")
    scene.check_accelerated()

    guests.drop_rdma(0)
    caller = scene.call()
    ends = {scene.client: caller, scene.server: scene.redis}
    first = wait_until(lambda: [end for end in ends if " why=CONFIRM_LINK_TIMEOUT" in ends[end].log],
                       "either end to give up", 60)[0]
    check_tools(first, logged(ends[first], "CONFIRM_LINK_TIMEOUT"), "RDMA traffic passes")
    caller.stop()
    guests.pass_rdma(0)
    scene.check_accelerated()


def test_of_routes(guests, scene):
    """The server is in another subnet, and at first only TCP has a way there."""
    client, server = guests
    scene.address = "198.18.1.1"
    client.afterwards("ip rule delete ipproto tcp lookup 7")
    together((server, f"""ip address add 198.18.1.1/24 dev eth0
                          ip route add 198.18.2.0/24 via {client.address}"""),
             (client, f"""ip address add 198.18.2.1/24 dev eth0; ip rule add ipproto tcp lookup 7
                          ip route add 198.18.1.0/24 via {server.address} src 198.18.2.1 table 7"""))
    scene.check("NO_ROUTE", "Add a route")
    client.ip("route add 198.18.1.0/24 dev eth0")
    scene.check("NO_INDIRECT", "symmetric")
    client.ip("route replace 198.18.1.0/24 via 198.51.100.99")
    scene.check("READY_LINK_ERROR", "answers ping")
    client.ip(f"route replace 198.18.1.0/24 via {server.address}")
    scene.check("DIFFERENT_PREFIX", "SMC_VERSION", at_server=True, SMC_VERSION="1")
    scene.check_accelerated()


def test_of_a_server_that_is_late_or_besieged(scene):
    scene.redis.send_signal(signal.SIGSTOP)
    caller = scene.call()
    check_tools(scene.client, logged(caller, "PEER_TIMED_OUT"), "accepts its connections")
    scene.redis.send_signal(signal.SIGCONT)
    check_tools(scene.server, logged(scene.redis, "ACCEPTED_LATE"), "within 2 seconds")
    caller.stop()
    scene.check_accelerated()

    crowd = scene.client.start(program("bad_client", scene.address, 6379, 300))
    crowd.wait_output("greeting", 60)
    check_tools(scene.server, logged(scene.redis, "TOO_MANY_HANDSHAKES"), "does not finish them")
    crowd.stop()
    wait_until(lambda: len(scene.redis.events("close")) >= 302, "the server to see the crowd go", 60)
    scene.check_accelerated()


def test_of_a_server_that_breaks_the_rules(scene):
    """A packet filter alters one byte of each Accept."""
    scene.server.afterwards("nft flush ruleset")
    for why, hint, offset, value, env in [
            ("MAX_CONNECTIONS_ERROR", "between 16 and 255", 140, 1, {}),
            ("MAX_LINKS_ERROR", "to 1 or 2", 141, 0, {}),
            ("RELEASE_MISMATCH", "Update", 105, 0x22, {}),
            ("MODE_UNSUPPORTED", "SMC_FABRIC=auto", 7, 0x29, {}),
            ("NO_UEID", "smcr ueid add", 64, ord("X"), {}),
            ("OUT_OF_SYNC", "Connect again", 7, 0x10, {"SMC_VERSION": "1"})]:
        scene.server.run(["nft", "-f", "-"], stdin=f"""flush ruleset
            table ip path {{ chain alter {{ type filter hook output priority 0
                tcp sport 6379 @ih,0,32 0xe2d4c3d9 @ih,32,8 2 @ih,{offset * 8},8 set {value}; }}; }}""")
        scene.check(why, hint, **env)
    scene.server.sh("nft flush ruleset")
    scene.check_accelerated()


def test_of_a_client_that_names_another_link(scene):
    """A packet filter alters the queue pair number of each Confirm but a group's first."""
    scene.client.afterwards("nft flush ruleset")
    scene.client.run(["nft", "-f", "-"], stdin="""table ip path { chain alter {
        type filter hook output priority 0
        tcp dport 6379 @ih,0,32 0xe2d4c3d9 @ih,32,8 3 @ih,56,8 0x20 @ih,304,8 set 0x7f; }; }""")
    callers = scene.client.start([PYTHON, "-c", TWO_CALLS, scene.address], smc=True)
    check_tools(scene.server, logged(scene.redis, "NO_SERVER_LINK"), "Connect again")
    callers.stop()
    scene.client.sh("nft flush ruleset")
    scene.check_accelerated()


def test_of_a_kernel_client(guests):
    """On soft-RoCE the kernel offers version 2 alone."""
    kernel, ours = guests
    together(usersmc_setup(ours, eid="ANOTHER"), kernel_setup(kernel))
    for port, (why, hint, remedy) in enumerate([
            ("KERNEL_PEER", "SMC_KERNEL_PEERS=1", {"SMC_KERNEL_PEERS": "1", "SMC_VERSION": "1"}),
            ("VERSION_MISMATCH", "Unset SMC_VERSION", {"SMC_VERSION": None}),
            ("NO_DEVICE", "smcr ueid", {})], 7000):
        calling, serving = start_echo(kernel, ours, port, "--bytes", 1000, kernel=kernel)
        check_tools(ours, logged(serving, why), hint)
        finish(calling, serving)
        ours.env.update(remedy)
    ours.sh(command([tool("smcr"), "ueid", "add", EID]))
    calling, serving = echo(kernel, ours, 7003, "--bytes", 1000, kernel=kernel)
    assert (calling.json(), closes(serving)) == (["SMCR"], ["SMCR"])
