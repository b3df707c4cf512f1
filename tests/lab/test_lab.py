"""The lab itself, with rdma-core's own programs, so that a failure elsewhere is the product's."""

import subprocess
from pathlib import Path

from support.paths import ROOT
from support.waiting import wait_until

PINGPONG = ["ibv_rc_pingpong", "--ib-dev", "rxe0", "--gid-idx", "1", "--iters", "20"]


def test_an_ordinary_user_moves_rdma_packets_in_one_guest(guest):
    before = guest.packets()
    server = guest.serve(PINGPONG, 18515, user="nobody")
    guest.run([*PINGPONG, "127.0.0.1"], user="nobody")
    server.wait()
    assert guest.packets() - before >= 40


def test_a_cable_carries_rdma_until_it_is_cut(guests):
    with guests.capture() as pcap:
        server = guests.server.serve(PINGPONG, 18515)
        guests.client.run([*PINGPONG, guests.server.address])
        server.wait()
    assert guests.server.packets(counter="rcvd_pkts") >= 20
    assert pcap.stat().st_size > 40 * 4096

    state = "cat /sys/class/infiniband/rxe0/ports/1/state"
    guests.cut(0)
    wait_until(lambda: "DOWN" in guests.client.sh(state), "the port to go down")
    guests.mend(0)
    wait_until(lambda: "ACTIVE" in guests.client.sh(state), "the port to return")


def test_the_script_relays_streams_and_status_and_writes_only_where_told(tmp_path):
    shared = tmp_path / "a, b"
    shared.mkdir()
    script = f"cat; ls /sys/class/infiniband; id -un >&2; touch '{shared}/kept' /tmp/{tmp_path.name}; exit 7"
    shared.chmod(0o777)
    done = subprocess.run([ROOT / "scripts/lab", "--user", "nobody", "--share", shared, "sh", "-c", script],
                          input=b"\xff\x00\n", capture_output=True)
    assert (done.returncode, done.stdout) == (7, b"\xff\x00\nrxe0\n")
    assert done.stderr.endswith(b"nobody\n")
    assert (shared / "kept").exists()
    assert not Path("/tmp", tmp_path.name).exists()
