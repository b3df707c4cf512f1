"""Unmodified programs over SMC-R, judged by the device's packet counter."""

import signal

from support import switching
from support.lab.rdma import AS_USER, PORT, Streams, echo_server, groups, script
from support.paths import helper, tool
from support.waiting import wait_until

# Soft-RoCE's largest packet.
MTU = 4096


def run_on_rdma(guest, client, packets):
    """Lets a client that runs until told switch, and then send that many packets."""
    assert client.wait_event("switch", 120)["mode"] == "SMCR"
    wait_until(lambda: guest.packets() > packets, f"{packets} RDMA packets", 120)


def test_sockperf(guest):
    guest.serve(["sockperf", "server", "--tcp", "-p", 11111], 11111, **AS_USER)
    client = guest.start(["sockperf", "ping-pong", "--tcp", "-i", "127.0.0.1", "-p", 11111, "-t", 300,
                          "-m", 64, "--mps", 2000, "--data-integrity"], **AS_USER)
    run_on_rdma(guest, client, 2000)
    client.stop(signal.SIGINT)
    assert "dropped messages = 0; # duplicated messages = 0; # out-of-order messages = 0" in client.stdout
    assert "integrity" not in client.stdout + client.stderr
    assert client.events("close")[0]["smc_rx"] > 100 * 64


def test_redis(guest):
    guest.serve(["redis-server", "--save", ""], 6379, **AS_USER)
    client = guest.start(["redis-cli", "-r", -1, "incr", "count"], **AS_USER)
    run_on_rdma(guest, client, 2000)
    counts = client.stop().stdout.split("\n")[:-1]
    assert len(counts) > 100
    assert counts == [str(number + 1) for number in range(len(counts))]


def test_a_hundred_connections_wrap_their_rings_in_one_group(guest):
    ring, wraps = 16 << 10, 10
    guest.env.update(SMC_RCVBUF=str(ring), SMC_SNDBUF=str(ring))
    echo_server(guest)
    streams = Streams(guest, ["127.0.0.1"] * 100, ring)

    def all_have_wrapped():
        listed = guest.tool("smcss", "--json", user="nobody").json()
        return sum(each["smc_rx"] > wraps * ring for each in listed) == 200

    wait_until(all_have_wrapped, "every ring to wrap", 300)
    assert sorted((group["role"], group["type"], group["connections"]) for group in groups(guest)) == [
        ("CLNT", "SINGLE", 100), ("SERV", "SINGLE", 100)]
    closes = streams.finish().events("close")
    assert [close["mode"] for close in closes].count("SMCR") >= 100
    assert guest.packets() > 200 * wraps * ring // MTU


def test_onc_rpc_with_records_of_a_mebibyte(guest):
    program, record = helper("lab/rdma/rpc_echo"), 1 << 20
    guest.serve([program, "serve", 7001], 7001, **AS_USER)
    client = guest.start([program, "call", 7001], **AS_USER)
    run_on_rdma(guest, client, 8 * record // MTU)
    client.close_input()
    assert "records came back whole" in client.wait().stdout
    [close] = client.events("close")
    assert min(close["smc_tx"], close["smc_rx"]) > record


def test_no_byte_is_lost_when_a_program_leaves_its_lane(guest):
    ways = ["writer-closes", "writer-exits", "writer-forks", "writer-execs", "reader-forks", "reader-execs",
            "reader-answers"]
    client = guest.run(script("leaving.py", *ways, "writer-killed"), timeout=400, **AS_USER)
    *lines, killed = client.stdout.splitlines()
    assert lines == [f"{way} whole 0" for way in ways]
    assert killed in ("writer-killed whole -9", "writer-killed reset -9")


def test_bytes_that_no_socket_has_room_for_reach_a_stopped_reader(guest):
    ways = ["tail-exits", "tail-shuts-down", "tail-exits-reader-forks"]
    guest.env.update(SMC_RCVBUF="2m", SMC_SNDBUF="2m")
    # As root, whose rings no memlock limit cuts down.
    client = guest.run(script("leaving.py", *ways), timeout=300, smc=True)
    assert client.stdout.splitlines() == [f"{way} whole 0" for way in ways]


def test_a_child_that_is_forked_while_libibverbs_loads_can_use_it(guest):
    echo_server(guest)
    assert guest.run(script("forks_early.py", PORT), **AS_USER).stdout == "True\n"


def calls_of_a_spinner(guest):
    """For each run of 20 messages: the count of its writes, and its other system calls."""
    # A thread that the tracer stopped at its doorbell would keep others waiting for a lock.
    tracer = ["strace", "-ff", "--seccomp-bpf", "-e", "trace=!write", "-o", "/tmp/spinner"]
    pid, writes = guest.run([*tracer, *script("waits.py", PORT, "spin")], timeout=300, **AS_USER).json()
    runs = guest.sh(f"cat /tmp/spinner.{pid}").split("getppid")[-2 * len(writes)::2]
    calls = list(zip(writes, (run.splitlines()[1:] for run in runs), strict=True))
    print(calls)
    return calls


def test_a_reader_is_woken_once_and_makes_no_system_call_while_it_spins(guest):
    echo_server(guest)
    costs = guest.run(script("waits.py", PORT), timeout=300, **AS_USER).json()
    assert costs.keys() == {"recv", "poll", "epoll"}
    for way, (own_sleeps, library_sleeps) in costs.items():
        assert own_sleeps > 0.5 and library_sleeps < 0.5, (way, costs)

    # The best of many runs, since the library's timers meet some. Soft-RoCE's doorbell is a write.
    assert any((20, []) in calls_of_a_spinner(guest) for _ in range(5))


def test_a_fork_beside_a_stopped_writer_costs_the_connection_only_if_the_child_reads(guest):
    parent, child = ways = ["reader-forks-beside-stopped-writer", "reader-child-beside-stopped-writer"]
    lines = guest.run(script("leaving.py", *ways), timeout=300, **AS_USER).stdout.splitlines()
    assert lines[0] == f"{parent} whole 0"
    assert lines[1].startswith(f"{child} reset")


def test_a_small_message_costs_one_work_request_and_a_stream_less(guest):
    guest.env["PATH"] += f":{tool('smc_run').parent}"
    rows = guest.run(script("counts.py", "--json"), timeout=400).json()
    single, streaming = (row for row in rows if row["stack"] == "usersmc")
    # The hundredths are the few messages that open and close the lanes.
    assert 0.9 < single["work_requests"] < 1.03
    assert 0.9 < single["doorbells"] < 1.03
    assert abs(single["sends"] - single["doorbells"]) < 0.05
    assert 0 < streaming["doorbells"] < 0.9
    assert streaming["work_requests"] < 1.8
    assert all(row["packets"] > 0 for row in rows)


def test_smc_switch_takes_programs_off_rdma_and_lets_them_back(guest):
    """scripts/stress switch takes a hundred turns."""
    switching.take_turns(guest, guest, 2, "lo")
    assert guest.packets() > 100
