"""Two local ends with address translation between them, as with a container's published port."""

from lab.interop.scenes import closes, echo


def test_a_published_port_reaches_shared_memory(option_guest):
    client, router, server = option_guest.bridged("client", "router", "server")
    router.sh("sysctl -qw net.ipv4.ip_forward=1; nft -f -", stdin=f"""table ip nat {{
        chain publish {{
            type nat hook prerouting priority -100; tcp dport 8080 dnat to {server.address}:7000; }}
        chain hide {{ type nat hook postrouting priority 100; masquerade; }}
    }}""")
    before = router.wire_bytes()
    option_guest.env["SMC_SWITCH"] = "early"
    ends = echo(client, server, 7000, "--connections", 2, "--bytes", 2_000_000,
                published=(router.address, 8080))
    assert [closes(end) for end in ends] == [["SMCD"] * 2] * 2
    # On TCP, 8 MB would pass the router twice. A writer whose reader stalls takes some back.
    assert router.wire_bytes() - before < 8_000_000
