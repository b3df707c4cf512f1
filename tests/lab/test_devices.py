"""The choice of a port on a real kernel's interfaces. The unit tests have the rest, on a fake kernel."""

from support.waiting import wait_until


def verdict(place, port):
    lines = place.tool("smc_chk", check=False).stdout.splitlines()
    return next(line for line in lines if f" {port}: " in line).split(f"{port}: ")[1]


def test_a_port_serves_the_vlans_bonds_and_macvlans_above_its_interface(bare_guest):
    guest = bare_guest
    container = guest.namespace("container")
    guest.ip("link add member type dummy", "link add bond1 type bond", "link set member master bond1",
             "link add link bond1 name vlan5 type vlan id 5", "address add 198.18.5.1/24 dev vlan5",
             "link set bond1 up", "link set vlan5 up")
    guest.add_device("rxe0", "member")
    guest.add_dummy_device(1)
    guest.ip("link add link dummy1 name net1 netns container type macvlan")
    container.ip("address add 198.18.1.2/24 dev net1", "link set net1 up")

    wait_until(lambda: verdict(container, "rxe1/1") == "usable for net1", "the macvlan's GID")
    assert "vlan5" in verdict(guest, "rxe0/1").removeprefix("usable for ").split(", ")
    assert verdict(container, "rxe0/1").startswith("rejected: its interface is in another namespace")

    container.tool("smc_pnet", "-a", "NET1", "-I", "net1", "-D", "rxe1")
    assert verdict(container, "rxe0/1") == "rejected: PNET id differs (none, not NET1)"
    guest.ip("link set dummy1 down")
    assert verdict(container, "rxe1/1") == "rejected: port down"
