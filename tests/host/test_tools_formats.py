"""The commands against recorded status and stats files, which every later release must still read."""

import fcntl
import json
import os
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from support.paths import tool

SAMPLES = Path(__file__).parent / "samples"
STATUS = (SAMPLES / "status-v1.bin").read_bytes()
STATS = (SAMPLES / "stats-v1.bin").read_bytes()
NET = 1 << 40
HEADER_SIZE, RECORD_SIZE = 64, 384
HOSTILE = b'a"\\\n\x1b[2J\xff,=}'


class Recorded:
    """A run directory in which this process plays the owner of status files."""

    def __init__(self, path):
        self.path = path
        self.files = path / "run"
        self.files.mkdir()
        (self.files / f"stats.1.{NET}.{os.geteuid()}").write_bytes(STATS)
        self.held = []

    def publish(self, content, name="status.1.a"):
        (self.files / name).write_bytes(content)
        self.held.append((self.files / name).open("rb"))
        fcntl.lockf(self.held[-1], fcntl.LOCK_SH)

    def die(self):
        while self.held:
            self.held.pop().close()

    def run(self, name, *arguments, everywhere=True, check=True):
        argv = [tool(name), *arguments, *(["--all-namespaces"] if everywhere else [])]
        return subprocess.run(argv, env={"SMC_RUNDIR": self.path}, capture_output=True, text=True,
                              check=check)

    def json(self, *argv, **options):
        return json.loads(self.run(*argv, "--json", **options).stdout)

    def stats(self, name="smcd", *arguments):
        return next(one for one in self.json(name, "stats", *arguments) if one["net"] == NET)


@pytest.fixture
def recorded(tmp_path):
    directory = Recorded(tmp_path)
    yield directory
    directory.die()


def has(item, **expected):
    return {key: item.get(key) for key in expected} == expected


def grown(status, header_extra=24, record_extra=40):
    """The same file from a release that has added fields, and a kind of record."""
    header = bytearray(status[:HEADER_SIZE]) + b"\xee" * header_extra
    struct.pack_into("II", header, 8, HEADER_SIZE + header_extra, RECORD_SIZE + record_extra)
    starts = range(HEADER_SIZE, len(status) - RECORD_SIZE + 1, RECORD_SIZE)
    records = [status[start:start + RECORD_SIZE] for start in starts]
    records.insert(0, struct.pack("II", 2, 99).ljust(RECORD_SIZE, b"\xee"))
    return bytes(header) + b"".join(record + b"\xee" * record_extra for record in records)


@pytest.mark.parametrize("content", [STATUS, grown(STATUS)], ids=["as_recorded", "grown_at_its_end"])
def test_version_1_is_read(recorded, content):
    recorded.publish(content)
    memory, rdma, fallback, listener = sorted(recorded.json("smcss", "-a"), key=lambda one: one["fd"])
    assert has(memory, mode="SMCD", net=NET, process="sample", local="192.0.2.2:40114", peer="192.0.2.1:80",
               smc_tx=9000, smc_rx=71000, tcp_tx=100, tcp_rx=710, link_group="000000d1", reason=None)
    assert has(rdma, mode="SMCR", role="SERV", peer="[2001:db8::2]:50000", smc_tx=5_000_000_000)
    assert has(fallback, mode="TCP", reason="0x05000000", why="PEER_DECLINED", peer_reason="0x0a000006",
               peer_why="MEMORY_CAP", detail="detail-of-the-fallback", link_group=None)
    assert has(listener, state="LISTEN", local="[::]:443", peer=None)

    [group] = recorded.json("smcd", "linkgroup")
    assert has(group, id="000000d1", role="CLNT", connections=1, peer_pid=77, receive_bytes=131072)
    [group] = recorded.json("smcr", "linkgroup")
    assert has(group, id="000000e2", role="SERV", type="ASYML", pnet_id="NET1", vlan=12, eid="EID.1",
               peer_host="peer-host-name", send_bytes=65536)
    [link] = recorded.json("smcr", "linkgroup", "link-show")
    assert has(link, link=2, state="LINK_ACTIVE", ibdev="rxe0", ibport=1, netdev="eth0", peer_uid="000000b1",
               gid="0000:0000:0000:0000:0000:ffff:c633:6401")


@pytest.mark.parametrize("content, message", [
    (STATUS[:4] + struct.pack("I", 2) + STATUS[8:], "format version 2, and this tool reads version 1"),
    (STATUS[:12] + struct.pack("I", 0) + STATUS[16:], "header is damaged"),
    (b"x" * 4096, "not a status file")], ids=["version", "record_size", "magic"])
def test_an_unreadable_file_is_named_and_the_rest_listed(recorded, content, message):
    recorded.publish(STATUS)
    recorded.publish(content, "status.2.b")
    os.mkfifo(recorded.files / "status.3.c")
    result = recorded.run("smcss", "--json")
    [warning] = result.stderr.splitlines()
    assert "status.2.b" in warning and message in warning
    assert len(json.loads(result.stdout)) == 3


def test_totals_outlive_a_process_that_is_no_longer_listed(recorded):
    recorded.publish(STATUS)
    expected = {"connections": 4, "smc_connections": 2, "smc_tx": 10000, "smc_rx": 73000, "tcp_tx": 110,
                "taken_back": 10, "fallbacks": [
                    {"reason": "0x05000000", "why": "PEER_DECLINED", "count": 1, "client": 1, "server": 0}]}
    assert has(recorded.stats(), **expected)
    recorded.die()
    assert recorded.json("smcss") == recorded.json("smcr", "linkgroup") == []
    assert not list(recorded.files.glob("status.*"))
    assert has(recorded.stats(), **expected)
    assert recorded.stats()["take_backs"]["idle"] == 1
    assert has(recorded.stats("smcr"), smc_tx=5_000_000_000, fallbacks=expected["fallbacks"])


def test_reset_prints_then_saves_a_baseline_that_absolute_ignores(recorded):
    assert has(recorded.stats("smcd", "reset"), connections=4, smc_tx=1000)
    assert has(recorded.stats(), connections=0, smc_tx=0, fallbacks=[])
    recorded.publish(STATUS)
    assert has(recorded.stats(), smc_tx=9000)
    assert has(recorded.stats("smcd", "-a"), connections=4, smc_tx=10000)


def test_other_namespaces_are_hidden_by_default(recorded):
    recorded.publish(STATUS)
    for command in (["smcss", "-a"], ["smcd", "linkgroup"], ["smcr", "l", "l"]):
        assert recorded.json(*command, everywhere=False) == []
    assert has(recorded.json("smcd", "stats", everywhere=False), connections=0, smc_tx=0)


def test_tables_start_with_the_columns_of_smc_tools(recorded):
    recorded.publish(STATUS)
    sockets = "State          UID   Inode   Local Address           Peer Address            Intf Mode"
    links = "LG-ID    LG-Role  LG-Type  Net-Dev         Link-State      #Conns"
    for command, heading in {
        "smcss": sockets,
        "smcss -D": f"{sockets} GID              Token            Peer-GID         Peer-Token       Linkid",
        "smcss -R": f"{sockets} Role IB-device       Port Linkid GID{' ' * 38}Peer-GID",
        "smcss -dD": f"{sockets} Shutd Token    Sndbuf   Rcvbuf   Peerbuf  rxprod-Cursor rxcons-Cursor",
        "smcd l": "LG-ID    VLAN  #Conns  PNET-ID",
        "smcr linkg sh 0xE2": "LG-ID    LG-Role  LG-Type  VLAN  #Conns  PNET-ID",
        "smcr -details l l all ibdev rxe0": f"{links}  Link-UID  Peer-UID  IB-Dev    IB-P",
    }.items():
        lines = recorded.run(*command.split()).stdout.splitlines()
        assert lines[0].startswith(heading) and len(lines) == (4 if command == "smcss" else 2), command
    rows = [line.split() for line in recorded.run("smcss").stdout.splitlines()[1:]]
    assert [row[6] for row in rows] == ["SMCD", "SMCR", "TCP"]
    assert rows[1][3] == "[2001:db8:1111:22..:443"
    assert rows[2][7:9] == ["0x05000000/0x0a000006", "PEER_DECLINED"]
    assert "[2001:db8:1111:2222:3333:4444:5555:1]:443" in recorded.run("smcss", "-W").stdout
    assert "Remedy: Raise SMC_MEMORY" in recorded.run("smcss", "--explain").stdout
    assert recorded.json("smcr", "l", "netdev", "eth1") == recorded.json("smcr", "l", "d1") == []
    assert len(json.loads(recorded.run("smcd", "stats", "json", everywhere=False).stdout)["SMCD"]) == 65


def test_other_peoples_text_stays_text(recorded):
    content = STATUS
    for word in (b"sample", b"peer-host-name", b"detail-of-the-fallback", b"rxe0"):
        size = max(len(word), len(HOSTILE))
        content = content.replace(word.ljust(size, b"\0"), HOSTILE.ljust(size, b"\0"))
    recorded.publish(content)
    as_text = HOSTILE.decode(errors="replace")
    assert has(recorded.json("smcss")[2], process=as_text, detail=as_text)
    assert has(recorded.json("smcr", "l")[0], peer_host=as_text)
    for command in ("smcss --explain", "smcss -R", "smcr -d l", "smcr -d l l",
                    "smcss --watch --count 1 --interval 10"):
        output = recorded.run(*command.split()).stdout
        assert r'a\"\\\n\u001b[2J\ufffd,=}' in output and "\x1b" not in output, command


def test_promtool_accepts_the_metrics_whatever_a_namespace_is_called(recorded, host):
    (recorded.files / f"stats.1.{host.cookie}.0").write_bytes(STATS)
    recorded.publish(STATUS)
    # `ip netns exec` gives this a mount namespace, so the name is seen nowhere else.
    script = 'mount -t tmpfs none /run && ip netns attach "$0" $$ && exec "$@"'
    argv = ["sh", "-c", script, 'a"\\\n\x1b', tool("smcr"), "stats", "--prometheus", "--all-namespaces"]
    text = host.run(argv, env={"SMC_RUNDIR": str(recorded.path)}).stdout
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    lines = text.splitlines()
    where = f'net="{NET}",netns=""'
    assert f'usersmc_fallbacks_total{{{where},reason="0x05000000",why="PEER_DECLINED"}} 1' in lines
    assert f'usersmc_sent_bytes_total{{{where},mode="SMCD"}} 10010' in lines
    assert rf'usersmc_connections_total{{net="{host.cookie}",netns="a\"\\\n\\u001b"}} 4' in lines


def test_ueids_are_read_as_typed_and_a_bad_one_changes_nothing(recorded):
    for typed in (" net.a ", "B-1", "c", "D"):
        recorded.run("smcr", "ueid", "add", typed)
    for words, status in ((["add", "E"], 1), (["del", "X"], 1), (["add", "a..b"], 2), (["add"], 2)):
        result = recorded.run("smcr", "u", *words, check=False)
        assert (result.returncode, len(result.stderr.splitlines())) == (status, 1)
    recorded.run("smcd", "ueid", "del", "b-1")
    assert recorded.run("smcd", "u").stdout == "NET.A\nC\nD\n"
    assert recorded.json("smcr", "ueid", "flush") == []


def test_watch_ends_when_its_reader_goes(recorded):
    with subprocess.Popen([tool("smcss"), "--watch", "--interval", "10"], env={"SMC_RUNDIR": recorded.path},
                          stdout=subprocess.PIPE) as watcher:
        assert watcher.stdout.readline().startswith(b"Connections: 0")
        watcher.stdout.close()
        assert watcher.wait(30) == -signal.SIGPIPE
