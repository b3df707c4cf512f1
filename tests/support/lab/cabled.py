"""Two guests joined by two virtual cables."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from . import recipes
from .guest import Guest

SUBNETS = [("198.51.100.", "2001:db8:a::"), ("203.0.113.", "2001:db8:b::")]
#: A kernel patches its receive path for its first ingress filter and after its last, and under QEMU a packet
#: that is passing then can crash it. So one filter, for an experimental EtherType, stays for good.
KEEP_INGRESS_PATCHED = """[ -e /sys/module/cls_flower ] || {
    tc qdisc add dev lo clsact; tc filter add dev lo ingress protocol 0x88b5 flower action drop; }"""


class CabledPair:
    """Cable N joins the two ethN. `connect` gives them addresses, which end in 1 on the server, and rxeN."""

    def __init__(self, client: Guest, server: Guest):
        self.client = client
        self.server = server
        self._unplugged: set[int] = set()

    def __iter__(self) -> Iterator[Guest]:
        return iter((self.client, self.server))

    def connect(self, cable: int, driver: str = "rxe") -> None:
        scripts = []
        for guest in self:
            v4, v6 = (f"{subnet}{guest.number}" for subnet in SUBNETS[cable])
            if cable == 0:
                guest.address, guest.address6 = v4, v6
            if driver == "siw":
                guest.load_siw()
            eth = f"eth{cable}"
            scripts.append(guest.start(["sh", "-ec", f"""
                {KEEP_INGRESS_PATCHED}
                sysctl -qw net.ipv6.conf.{eth}.keep_addr_on_down=1 net.ipv6.conf.{eth}.accept_dad=0
                ip -batch - <<END
                    address add {v4}/24 dev {eth}
                    address add {v6}/64 dev {eth} nodad
                    link set {eth} up\nEND
                {recipes.rdma_device(f"{driver}{cable}", eth, driver)}
                until grep -q ACTIVE /sys/class/infiniband/{driver}{cable}/ports/1/state; do sleep 0.1; done
            """]))
        for script in scripts:
            script.wait()

    def cut(self, cable: int) -> None:
        """Unplugs it: both ends lose their carrier."""
        self._unplugged.add(cable)
        self._set_link(cable, False)

    def mend(self, cable: int) -> None:
        self._unplugged.discard(cable)
        self._set_link(cable, True)

    def mend_all(self) -> None:
        for cable in list(self._unplugged):
            self.mend(cable)

    def drop_rdma(self, cable: int) -> None:
        """Silently loses the cable's UDP, and so its RoCE, while the carrier stays and TCP passes."""
        for guest in self:
            eth = f"eth{cable}"
            guest.afterwards(f"tc qdisc delete dev {eth} clsact || true")
            guest.run(["tc", "-batch", "-"], stdin=f"""qdisc add dev {eth} clsact
                filter add dev {eth} ingress pref 1 protocol ip flower ip_proto udp action drop
                filter add dev {eth} ingress pref 2 protocol ipv6 flower ip_proto udp action drop\n""")

    def pass_rdma(self, cable: int) -> None:
        """Ends `drop_rdma`."""
        for guest in self:
            guest.sh(f"tc qdisc delete dev eth{cable} clsact")

    @contextlib.contextmanager
    def capture(self, cable: int = 0) -> Iterator[Path]:
        """A pcap file on the host, whole once the block ends."""
        path = self.server.directory / f"cable{cable}.pcap"
        monitor, name = self.server.agent.machine.monitor, f"dump{cable}"
        monitor("object-add", {"qom-type": "filter-dump", "id": name, "netdev": f"cable{cable}",
                               "file": str(path)})
        try:
            yield path
        finally:
            monitor("object-del", {"id": name})

    def _set_link(self, cable: int, up: bool) -> None:
        for guest in self:
            guest.agent.machine.monitor("set_link", {"name": f"eth{cable}", "up": up})
