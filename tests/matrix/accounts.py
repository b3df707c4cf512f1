"""Whether the totals at both ends agree with each other and with the kernel's counters."""

from matrix.rig import Rig

# Clients are killed with bytes unread, and with connections that were never accepted.
SPARE_CONNECTIONS = 3
SPARE_BYTES = 8_000_000


def disagreements(rig: Rig) -> list[str]:
    """Once the clients and the server have ended."""
    client, server = (host.tool("smcd", "stats", "--json").json() for host in (rig.client, rig.site.host))
    wire = rig.client.wire_bytes()

    def agree(field: str, servers_field: str, spare: int) -> bool:
        surplus = server[servers_field] - client[field]
        return bool(surplus >= -spare and (surplus <= spare or rig.server.has_other_connections))

    checks = {
        "each connection has one outcome": all(
            abs(end["smc_connections"] + sum(each["count"] for each in end["fallbacks"]) - end["connections"])
            <= SPARE_CONNECTIONS for end in (client, server)),
        "both ends count the same connections on lanes":
            agree("smc_connections", "smc_connections", SPARE_CONNECTIONS),
        "both ends count the same bytes on lanes":
            agree("smc_tx", "smc_rx", SPARE_BYTES) and agree("smc_rx", "smc_tx", SPARE_BYTES),
        "the veth carried what was received on TCP": wire + SPARE_BYTES >= client["tcp_rx"],
        "the veth carried little more than was sent on TCP":
            wire <= 1.5 * (client["tcp_tx"] + server["tcp_tx"]) + SPARE_BYTES}
    false = [claim for claim, holds in checks.items() if not holds]
    return [f"not so: {claim}; {client}; {server}; veth {wire}" for claim in false]
