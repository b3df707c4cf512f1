"""One stream over a cable with a long delay, and with stock sysctls."""

from lab.interop.scenes import closes, dissect, finish, program, together, usersmc_setup
from support.paths import tool
from support.reasons import check_tools, logged
from support.waiting import wait_until

PORT = 7000
MEBIBYTE = 1 << 20


def start_stream(hosts, driver, delay, memlock):
    hosts.connect(0, driver)
    together(*map(usersmc_setup, hosts))
    client, server = hosts
    server.afterwards("tc qdisc delete dev eth0 root")
    # Only the acknowledgements are delayed, so a capture at the server sees what the client has in flight.
    server.sh(f"tc qdisc add dev eth0 root netem delay {delay} limit 100000")

    def command(role):
        return ["prlimit", f"--memlock={memlock}", "setpriv", "--bounding-set=-ipc_lock",
                *program("bulk", role, server.address, PORT)]

    serving = server.serve(command("receive"), PORT, smc=True)
    return client.start(command("send"), smc=True), serving


def row_of(guest):
    return next(iter(guest.tool("smcss", "--json").json()), {})


def test_rings_grow_until_mebibytes_are_in_flight(bare_guests, record_property):
    """On soft-iWARP, since soft-RoCE never has more than 128 packets unacknowledged."""
    client, server = bare_guests
    ends = start_stream(bare_guests, "siw", "300ms", 8 * MEBIBYTE)
    wait_until(lambda: row_of(client).get("send_window") == 4 * MEBIBYTE, "the window to grow", 120)
    assert row_of(server)["receive_window_limit"] == "largest"
    assert "4194304 largest" in " ".join(client.tool("smcss", "--window").stdout.split())

    def has_two_in_flight():
        with bare_guests.capture() as capture:
            goal = server.wire_bytes() + 6 * MEBIBYTE
            wait_until(lambda: server.wire_bytes() > goal, "the stream to move", 60)
        rows = dissect(capture, f"tcp.port != {PORT} && tcp.analysis.bytes_in_flight",
                       "tcp.analysis.bytes_in_flight")
        most = max((int(count) for count, in rows), default=0)
        return most if most >= 2 * MEBIBYTE else None

    most = wait_until(has_two_in_flight, "2 MiB in flight on the link", 120)
    record_property("report", f"bytes in flight on a link with 300 ms of delay: {most}")
    assert [closes(end) for end in finish(*ends)] == [["SMCR"]] * 2


def test_a_window_that_cannot_grow_gives_way_to_tcp(bare_guests):
    client, server = bare_guests
    ends = start_stream(bare_guests, "rxe", "100ms", 160 << 10)
    for guest, end in zip(bare_guests, ends):
        check_tools(guest, logged(end, "WINDOW_TOO_SMALL"), "ulimit -l")
    assert row_of(server)["receive_window_limit"] == "memlock"
    checked = server.run(["prlimit", "--memlock=1048576", tool("smc_chk")], user="nobody", check=False)
    assert "16 KiB, which can grow to 512 KiB (limit: memlock)" in checked.stdout
    assert all(end.events("close")[0]["smc_tx"] + end.events("close")[0]["smc_rx"] for end in finish(*ends))
