"""Two local ends with address translation between them, as with a container's published port."""

from lab.interop.scenes import closes, echo


def test_a_published_port_reaches_shared_memory(option_guest, published):
    client, router, server = published
    before = router.wire_bytes()
    option_guest.env["SMC_SWITCH"] = "early"
    ends = echo(client, server, 7000, "--connections", 2, "--bytes", 2_000_000,
                published=(router.address, 8080))
    assert [closes(end) for end in ends] == [["SMCD"] * 2] * 2
    # On TCP, 8 MB would pass the router twice. A writer whose reader stalls takes some back.
    assert router.wire_bytes() - before < 8_000_000
