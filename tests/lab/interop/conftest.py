import pytest

from lab.interop.scenes import together, usersmc_setup
from support.lab.guest import Namespace


class Stranger(Namespace):
    """A namespace with a run directory of its own, as if it were another host."""

    def start(self, argv, env=None, **options):
        return super().start(argv, env={"SMC_RUNDIR": f"/dev/shm/{self.name}", **(env or {})}, **options)


@pytest.fixture
def hosts(guests):
    together(*map(usersmc_setup, guests))
    return guests


@pytest.fixture
def option_guest(bare_guest):
    """A guest with the TCP option on, and no RDMA device."""
    together(usersmc_setup(bare_guest, eid=None))
    return bare_guest


@pytest.fixture
def published(option_guest):
    """A client, a router and a server, whose port 7000 is the router's 8080."""
    client, router, server = option_guest.bridged("client", "router", "server")
    router.sh("sysctl -qw net.ipv4.ip_forward=1; nft -f -", stdin=f"""table ip nat {{
        chain publish {{
            type nat hook prerouting priority -100; tcp dport 8080 dnat to {server.address}:7000; }}
        chain hide {{ type nat hook postrouting priority 100; masquerade; }}
    }}""")
    return client, router, server


@pytest.fixture
def strangers(option_guest):
    """A client and a server on a bridge, which can meet only in band."""
    pair = []
    for space in option_guest.bridged("client", "server"):
        pair.append(Stranger(option_guest, space.name))
        pair[-1].address = space.address
    return pair
