"""Link groups in namespaces, failover, and the reasons for staying on TCP."""

import re

import pytest

from support.lab.rdma import AS_USER, PORT, Streams, echo_server, groups, script
from support.reasons import check_tools, logged
from support.waiting import wait_until

AMOUNT = 100_000


def mesh(guest, on_lanes):
    """Two clients and two servers, each in a namespace of its own. Returns the clients' streams too."""
    spaces = guest.bridged("client1", "client2", "server1", "server2")
    for space in spaces:
        space.tool("smc_pnet", "-a", "NET1", "-I", "eth0", "-D", "rxe0", user="nobody")
    for server in spaces[2:]:
        echo_server(server)
    addresses = [server.address for server in spaces[2:]]
    return spaces, [Streams(client, addresses, AMOUNT, on_lanes) for client in spaces[:2]]


def test_each_namespace_of_a_mesh_has_its_own_groups(guest):
    spaces, clients = mesh(guest, on_lanes=True)
    identities = set()
    for space, role in zip(spaces, ["CLNT", "CLNT", "SERV", "SERV"]):
        listed = groups(space)
        assert {(group["net"], group["role"], group["pnet_id"]) for group in listed} == {
            (space.cookie, role, "NET1")}
        identities |= {(group["pid"], group["id"]) for group in listed}
    assert len(identities) == 8
    assert groups(guest) == []

    packets = guest.packets()
    for client in clients:
        client.move()
    assert guest.packets() - packets > 4 * AMOUNT // 4096
    for client, space in zip(clients, spaces):
        process = client.finish()
        assert [close["mode"] for close in process.events("close")].count("SMCR") >= 2
        assert {event["net"] for event in process.events("link_added")} == {space.cookie}


def test_in_exclusive_mode_the_mesh_falls_back_and_says_why(guest):
    guest.make_exclusive()
    for client in mesh(guest, on_lanes=False)[1]:
        detail = logged(client.process, "0x03030002")["detail"]
        assert "exclusive" in detail and "rxe0" in detail
        assert [close["mode"] for close in client.finish().events("close")] == ["TCP"] * 2
    assert guest.packets() == 0


def test_cutting_one_link_and_then_the_other_loses_nothing(bare_guest):
    guest = bare_guest
    for number in 0, 1:
        guest.add_dummy_device(number)
        guest.tool("smc_pnet", "-a", "NET1", "-D", f"rxe{number}", user="nobody")
    guest.tool("smc_pnet", "-a", "NET1", "-I", "lo", user="nobody")
    server = echo_server(guest)
    streams = Streams(guest, ["127.0.0.1"] * 4, AMOUNT)

    def becomes(kind):
        wait_until(lambda: [group["type"] for group in groups(guest)] == [kind] * 2, f"a {kind} group", 60)

    becomes("SYM")
    wait_until(lambda: streams.moves_on("rxe0") and streams.moves_on("rxe1"), "traffic on both links", 60)
    guest.ip("link set dummy0 down")
    becomes("SINGLE")
    wait_until(lambda: streams.moves_on("rxe1"), "traffic on the link that is left", 60)

    guest.ip("link set dummy0 up")
    becomes("SYM")
    guest.ip("link set dummy1 down")
    becomes("SINGLE")
    wait_until(lambda: streams.moves_on("rxe0"), "traffic on the port that came back", 60)
    assert len({event["link_group"] for event in streams.process.events("link_added")}) == 1

    guest.ip("link set dummy0 down")
    wait_until(lambda: groups(guest) == [], "the group to end", 60)
    assert not streams.moves_on("rxe0")
    streams.finish()

    guest.ip("link set dummy1 up")
    streams = Streams(guest, ["127.0.0.1"], AMOUNT)
    wait_until(lambda: streams.moves_on("rxe1"), "traffic in a new group", 60)
    streams.finish()
    downs = [event for event in server.events("link_state") if event.get("state") == "LINK_INACTIVE"]
    assert [event["ibdev"] for event in downs][:2] == ["rxe0", "rxe1"]
    assert all(event["net"] == downs[0]["net"] and event["link_group"] for event in downs)


def test_a_device_that_is_unplugged_ends_its_links(guest):
    echo_server(guest)
    streams = Streams(guest, ["127.0.0.1"], AMOUNT)
    # The kernel waits for every process to close the device.
    guest.sh("rdma link delete rxe0", timeout=60)
    streams.move()
    assert streams.finish().events("link_removed")


def test_the_peer_learns_a_tag_in_place_of_an_address(guest):
    guest.env["SMC_LOG"] = "debug"
    echo_server(guest)
    streams = Streams(guest, ["127.0.0.1"], AMOUNT)
    mappings = guest.sh(f"cat /proc/{streams.process.pid}/maps")
    tags = {int(re.match(r"tag (\w+)", event["detail"])[1], 16)
            for event in streams.finish().events("buffer_registered")}
    assert tags
    assert tags.isdisjoint(int(line.split("-")[0], 16) >> 32 for line in mappings.splitlines())


HIDE_LIBRARY = 'mount --bind /dev/null "$(readlink -f /usr/lib/*/libibverbs.so.1)"; exec "$@"'


@pytest.mark.parametrize("wrapper, reason, words, hint", [
    (["prlimit", "--memlock=65536"], "0x03030002", "rxe0/1: memlock limit", "smc_chk"),
    (["prlimit", "--memlock=163840"], "0x09990003", "memlock limit", "ulimit -l"),
    (["unshare", "--map-root-user", "--mount", "sh", "-ec", HIDE_LIBRARY, "sh"], "0x03030002",
     "libibverbs cannot be loaded", "smc_chk"),
], ids=["no-room-for-a-link", "no-room-for-more-rings", "no-libibverbs"])
def test_what_rdma_lacks_leaves_connections_on_tcp(guest, wrapper, reason, words, hint):
    guest.env["SMC_RUNDIR"] = "/dev/shm/shared"
    guest.sh("install -d -o nobody -m 700 /dev/shm/shared")
    echo_server(guest)
    client = guest.start([*wrapper, *script("streams.py", PORT, 1, *["127.0.0.1"] * 4)], **AS_USER)
    event = logged(client, reason)
    assert words in event["detail"]
    client.wait_output("moved after start", 120)
    check_tools(guest, event, hint, user="nobody")
    client.close_input()
    assert "all whole" in client.wait().stdout


def test_with_no_device_connections_stay_on_tcp(bare_guest):
    echo_server(bare_guest)
    streams = Streams(bare_guest, ["127.0.0.1"], AMOUNT, on_lanes=False)
    assert "no RDMA device" in logged(streams.process, "0x03030002")["detail"]
    assert streams.finish().events("close")[0]["mode"] == "TCP"
