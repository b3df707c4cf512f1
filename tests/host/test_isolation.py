"""Only ends that the kernel connected, and that share a run directory, are paired."""

import pytest

from support import talk, usage
from support.waiting import wait_until


def link_groups(host, *flags):
    return host.tool("smcd", "linkgroup", "--json", *flags).json()


def test_each_namespace_of_a_mesh_lists_its_own_link_groups(network):
    *mesh, bystander = network.bridged("server1", "server2", "client1", "client2", "bystander")
    processes = {host: [talk.serve(host)] for host in mesh[:2]}
    for host in mesh[2:]:
        processes[host] = [talk.connect(host, server.address, "--endless", "--pause", 0.01)
                           for server in mesh[:2]]
        for client in processes[host]:
            client.wait_event("switch")

    for host in mesh:
        groups = wait_until(lambda: len(found := link_groups(host)) >= 2 and found, "two link groups")
        assert [(group["net"], group["connections"]) for group in groups] == [(host.cookie, 1)] * 2
        assert {group["pid"] for group in groups} == {process.pid for process in processes[host]}
        connections = host.tool("smcss", "--json").json()
        assert sorted(row["link_group"] for row in connections) == sorted(group["id"] for group in groups)
        assert all(row["local"].startswith(f"{host.address}:") for row in connections)
    assert link_groups(bystander) == bystander.tool("smcss", "--json").json() == []
    assert len(link_groups(bystander, "--all-namespaces")) == 8

    mesh[3].delete()
    for client in processes[mesh[3]]:
        client.kill()
    remaining = sorted(host.cookie for host in (mesh[0], mesh[1], mesh[2], mesh[2]))
    wait_until(lambda: sorted(group["net"] for group in link_groups(bystander, "--all-namespaces"))
               == remaining,
               "the deleted namespace's groups to go at both ends")


def test_later_connections_reuse_the_link_group(pair):
    server = talk.serve(pair.server)
    client = talk.connect(pair.client, pair.server.address, "--connections", 5, "--endless", "--pause", 0.01)
    wait_until(lambda: len(client.events("switch")) == 5, "five lanes")
    group, = link_groups(pair.server)
    assert (group["pid"], group["connections"]) == (server.pid, 5)


@pytest.mark.parametrize("plain", [(), ("server1", "client2"), ("client1", "server2")], ids=str)
def test_twin_topologies_never_cross(network, plain):
    """With one plain end in each twin, the only candidates for a pair are in different twins."""
    twins = {number: network.pair() for number in "12"}
    for number, twin in twins.items():
        talk.serve(twin.server, "--tag", number, smc=f"server{number}" not in plain)
    clients = {number: talk.connect(twin.client, twin.server.address, "--tag", number, "--source-port", 40000,
                                    "--rounds", 2000, smc=f"client{number}" not in plain)
               for number, twin in twins.items()}
    for number, client in clients.items():
        client.wait_output("sha256", 120)
        share = twins[number].client.wire_bytes() / (2 * client.json()["sent"])
        assert share >= 1 if plain else share < 0.1


def test_a_twin_that_comes_later_does_not_join_a_waiting_connection(network):
    first, second = network.pair(), network.pair()
    talk.serve(first.server, "--tag", "1")
    waiting = talk.connect(first.client, first.server.address, "--tag", "1", "--source-port", 40000,
                           "--endless",
                           smc=False)
    talk.serve(second.server, "--tag", "2")
    assert talk.converse(second.client, second.server.address, "--tag", "2", "--source-port",
                         40000).accelerated
    assert waiting.returncode is None


@pytest.mark.real_root
@pytest.mark.parametrize("shared", [False, True], ids=["own run directories", "one run directory"])
@pytest.mark.parametrize("namespaces", [1, 2])
def test_another_user_is_a_peer_only_through_a_shared_run_directory(pair, shared, namespaces):
    rundir = pair.server.network.rundir
    rundir.chmod(0o1777)
    env = {user: {"SMC_RUNDIR": str(rundir if shared else rundir / user)} for user in ("daemon", "nobody")}
    talk.serve(pair.server, user="daemon", env=env["daemon"])
    host, device = (pair.client, "eth0") if namespaces == 2 else (pair.server, "lo")
    conversation = talk.converse(host, pair.server.address, user="nobody", env=env["nobody"])
    on_tcp = host.wire_bytes(device) > conversation.client.json()["sent"] / 2
    close = conversation.client.wait_event("close")
    assert (on_tcp, close["mode"], close.get("why")) == ((False, "SMCD", None)
                                                         if shared else (True, "TCP", "OTHER_RUN_DIRECTORY"))


def test_a_server_gives_back_what_killed_clients_made_it_hold(pair):
    server = talk.serve(pair.server)

    def holdings_after_a_killed_client():
        closed = len(server.events("close"))
        client = talk.connect(pair.client, pair.server.address, "--endless")
        client.wait_event("switch")
        client.kill()
        wait_until(lambda: len(server.events("close")) > closed and not link_groups(pair.server),
                   "the clean-up")
        return usage.descriptors(server.pid), usage.shared_mappings(server.pid)

    first = holdings_after_a_killed_client()
    for _ in range(4):
        holdings_after_a_killed_client()
    wait_until(lambda: usage.descriptors(server.pid) <= first[0]
               and usage.shared_mappings(server.pid) <= first[1],
               "descriptors and mappings to return")
