"""The commands, the capture and the probes, on running programs."""

import hashlib
import json
import os
import signal
import socket
import stat
import subprocess
import tarfile

import pytest

from support import talk
from support.paths import PRELOAD, PYTHON, tool
from support.waiting import wait_until


def talking(pair, *flags, address=None, **options):
    """A client that has finished talking on a lane, and keeps its connection open."""
    client = talk.connect(pair.client, address or pair.server.address, *flags, **options)
    client.wait_output("sha256")
    assert client.events("switch")
    return client


def test_a_stopped_process_is_listed_and_a_killed_one_is_not(pair):
    server = talk.serve(pair.server)
    client = talking(pair)
    totals = client.json()
    client.send_signal(signal.SIGSTOP)
    [row] = pair.client.tool("smcss", "--json").json()
    assert (row["mode"], row["state"], row["pid"]) == ("SMCD", "ACTIVE", client.pid)
    assert row["net"] == pair.client.cookie
    assert row["smc_tx"] + row["tcp_tx"] == totals["sent"]
    assert row["smc_rx"] + row["tcp_rx"] == totals["received"]
    assert os.readlink(f"/proc/{client.pid}/fd/{row['fd']}") == f"socket:[{row['inode']}]"
    [group] = pair.client.tool("smcd", "linkgroup", "--json").json()
    assert (group["id"], group["connections"], group["peer_pid"]) == (row["link_group"], 1, server.pid)
    assert pair.client.tool("smcd", "device", "--json").json()[0]["link_groups"] == 1
    everywhere = pair.client.tool("smcss", "--all-namespaces", "--json").json()
    assert {one["netns"] for one in everywhere} == {pair.client.name, pair.server.name}
    assert [one["local"] for one in pair.server.tool("smcss", "-l", "--json").json()] == ["0.0.0.0:7000"]

    client.kill()
    assert pair.client.tool("smcss", "--json").json() == pair.client.tool("smcd", "l", "--json").json() == []
    stats = pair.client.tool("smcd", "stats", "--json").json()
    assert (stats["smc_connections"], stats["smc_tx"] + stats["tcp_tx"]) == (1, totals["sent"])


def test_watch_shows_rates(pair):
    talk.serve(pair.server)
    talk.connect(pair.client, pair.server.address, "--endless").wait_event("switch")

    def lane_rate():
        frame = pair.client.tool("smcss", "--watch", "--count", 1, "--interval", 50).stdout
        summary, heading, row = frame.splitlines()[:3]
        assert summary.startswith("Connections: 1, 1 on SMC") and "SMC-TX/s" in heading
        return row.split()[3] != "0"
    wait_until(lane_rate, "a rate on the lane")


def test_ten_thousand_connections_are_listed(host):
    program = """if True:
        import resource, socket, sys
        resource.setrlimit(resource.RLIMIT_NOFILE, (10100, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        listener = socket.create_server(("127.0.0.1", 7000))
        held = [(socket.create_connection(("127.0.0.1", 7000)), listener.accept()) for _ in range(5000)]
        print("open", flush=True)
        sys.stdin.read()"""
    host.start([PYTHON, "-IS", "-c", program], smc=True, env={"SMC_LOG": "off"}).wait_output("open", 120)
    rows = host.tool("smcss", "--json").json()
    assert len({(row["local"], row["peer"], row["inode"]) for row in rows}) == 10000


@pytest.mark.parametrize("family", [4, 6])
def test_tshark_follows_a_capture_as_the_programs_stream(pair, network, family):
    talk.serve(pair.server, "--size", 100000, address="::")
    address = pair.server.address if family == 4 else pair.server.address6
    client = talking(pair, "--size", 100000, "--rounds", 10, address=address,
                     env={"SMC_CAPTURE": f"{network.directory}/%p.pcap", "SMC_SWITCH": "early"})
    client.close_input()
    totals = client.wait().json()
    assert pair.client.wire_bytes() < totals["sent"]
    capture = network.directory / f"{client.pid}.pcap"
    assert stat.S_IMODE(capture.stat().st_mode) == 0o600
    report = subprocess.check_output(["tshark", "-nr", capture, "-q", "-z", "follow,tcp,raw,0"], text=True)
    lines = report.strip().splitlines()[5:-1]
    sent = bytes.fromhex("".join(line for line in lines if not line.startswith("\t")))
    received = bytes.fromhex("".join(line for line in lines if line.startswith("\t")))
    assert hashlib.sha256(sent).hexdigest() == totals["sha256"]
    assert received == b"".join(b"tag" + sent[start:start + 100000] for start in range(0, len(sent), 100000))


def test_a_capture_stops_at_its_limit_and_spares_other_files(pair, network):
    talk.serve(pair.server)
    capture, other = network.directory / "capture", network.directory / "other"
    client = talking(pair, env={"SMC_CAPTURE": str(capture), "SMC_CAPTURE_LIMIT": "64k"})
    assert 60000 < capture.stat().st_size <= 65536
    assert len(client.events("capture_stopped")) == 1
    other.write_text("precious")
    assert talking(pair, env={"SMC_CAPTURE": str(other)}).events("bad_setting")
    assert other.read_text() == "precious"


def test_the_probes_fire_under_gdb(pair):
    talk.serve(pair.server)
    with pair.server.entered():
        plain = socket.create_server(("", 7001))
    program = f"""if True:
        import socket
        with socket.create_connection(("{pair.server.address}", 7001)) as refused:
            refused.send(b"x")
        lane = socket.create_connection(("{pair.server.address}", 7000))
        for _ in range(5000):
            lane.sendall(bytes(4000))
            lane.recv(4003, socket.MSG_WAITALL)"""
    commands = ["set breakpoint pending on", "break -probe-stap smc:smc_switch_to_fallback", "run",
                r'printf "net=%lu reason=%#x\n", $_probe_arg2, $_probe_arg3', "delete"]
    for probe in ("smc_tx_sendmsg", "smc_rx_recvmsg"):
        commands += [f"break -probe-stap smc:{probe}", "continue", "delete",
                     rf'printf "{probe} net=%lu len=%lu dev=[%s]\n", '
                     "$_probe_arg1, $_probe_arg2, $_probe_arg3"]
    with plain:
        gdb = ["gdb", "-nx", "-batch", "-readnever", *(f"-ex={one}" for one in commands), "--args"]
        output = pair.client.run([*gdb, tool("smc_run"), PYTHON, "-IS", "-c", program], timeout=120).stdout
    net = pair.client.cookie
    assert f"net={net} reason=0x3010000\n" in output
    assert f"smc_tx_sendmsg net={net} len=4000 dev=[]\n" in output
    assert f"smc_rx_recvmsg net={net} len=4003 dev=[]\n" in output
    assert b"smcr_link_down" in subprocess.check_output(["readelf", "--notes", PRELOAD])


@pytest.mark.parametrize("wrapper, variables", [
    (["strace", "-f", "-o", "/dev/null"], {}), ([], {"LD_PRELOAD": "libjemalloc.so.2 libmemusage.so"})],
    ids=["strace", "other_preloads"])
def test_a_lane_opens_beside_other_tools(pair, wrapper, variables):
    pair.server.serve([*wrapper, tool("smc_chk"), "-S"], 37373, env=variables)
    result = pair.client.run([*wrapper, tool("smc_chk"), "-C", pair.server.address], env=variables)
    assert "Success, using SMC-D" in result.stdout
    # It moves no byte, so only its rings are counted.
    assert pair.client.tool("smcd", "stats", "json").json()["SMCD"]["SMC_INT_RX_BUF_128K"] == 1


def test_smc_chk_sends_nothing_to_another_service(pair):
    server = talk.serve(pair.server)
    result = pair.client.tool("smc_chk", "-C", pair.server.address, "-p", talk.PORT, "--json")
    assert result.json()["mode"] == "SMCD"
    server.wait_output(hashlib.sha256().hexdigest())


def test_smc_chk_names_the_reason_and_the_remedy(pair):
    talk.serve(pair.server, smc=False)
    result = pair.client.tool("smc_chk", "-C", pair.server.address, "-p", talk.PORT, check=False)
    assert result.returncode == 1
    assert "0x03010000 PEER_NO_SMC" in result.stdout and "Start the peer with smc_run" in result.stdout
    assert "Connection refused" in pair.client.tool("smc_chk", "-C", pair.server.address, check=False).stderr
    assert "Success, using SMC-D" in pair.client.tool("smc_chk", "-S", "-C", "::1", "-6").stdout


def test_smc_chk_finds_what_is_wrong_with_a_namespace(host):
    def problems(**variables):
        result = host.tool("smc_chk", "--json", env=variables, check=False)
        return result.returncode, {one["check"] for one in result.json() if one["result"] in ("warn", "fail")}
    assert problems()[0] == 0
    status, found = problems(SMC_RUNDIR="/proc/none", SMC_FABRIC="tcp", SMC_SWICH="early")
    assert status == 1 and found >= {"run directory", "SMC_FABRIC", "SMC_SWICH"}


@pytest.mark.parametrize("squat, problem", [
    ("true", ""), ("mkdir -m 755 $d", "open to other users"), ("ln -s /tmp $d", "Not a directory"),
    pytest.param("mkdir -m 700 $d && chown nobody $d", "another user", marks=pytest.mark.real_root)])
def test_the_default_run_directory_must_be_private(host, squat, problem):
    script = f"""mount -t tmpfs none /dev/shm
        d=/dev/shm/usersmc-$(awk 'NR == 1 {{print $2}}' /proc/self/uid_map)
        {squat}
        "$0" ueid && stat -c %a $d $d/run"""
    result = host.run(["sh", "-c", script, tool("smcr")], env={"SMC_RUNDIR": None}, check=False)
    assert problem in result.stderr
    assert result.stdout == ("" if problem else "700\n1777\n")


def test_smc_dbg_gathers_every_view(pair, network):
    talk.serve(pair.server)
    client = talking(pair)
    sections = pair.client.tool("smc_dbg", "--json", "--all-namespaces", env={"SECRET": "hunter2"}).json()
    assert f"/{client.pid}" in sections["smcss -D -W --all-namespaces"]
    assert not [name for name, text in sections.items() if "--help" in text or "cannot run" in text]
    assert "hunter2" not in json.dumps(sections)
    with tarfile.open(network.directory / pair.client.tool("smc_dbg", "-t").stdout.strip()) as archive:
        assert b"== smcd -ad stats\nSMC-D Connections Summary" in archive.extractfile("smc_dbg.txt").read()
