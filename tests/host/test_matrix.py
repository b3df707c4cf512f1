"""A quick share of the matrix of real servers and awkward clients. scripts/stress does any amount."""

import os
import signal
from collections import Counter

import pytest

from matrix import clients, objects
from matrix.rig import Finding, Rig
from matrix.runner import Plan, Runner
from matrix.servers import SERVERS
from matrix.verdict import LONG_ROUND, Tally, table
from support.paths import ROOT
from support.waiting import wait_until

pytestmark = pytest.mark.real_root


@pytest.fixture(scope="module")
def files():
    with objects.written() as directory:
        yield directory


@pytest.mark.slow
@pytest.mark.timeout(400)
@pytest.mark.parametrize("server", SERVERS)
def test_no_crash_stall_or_wrong_byte(files, record_property, server):
    tally = Runner(server, Plan(range(1), seconds=1), files, print).run()
    print(table([tally]))
    assert not tally.findings, "\n".join(tally.findings)
    assert not tally.shortfalls()
    record_property("report", f"matrix: {server}: {tally}")
    if tally.best_share <= SERVERS[server].least_share:
        tally = Runner(server, Plan(range(3), LONG_ROUND, ["fast"]), files, print).run()
    assert tally.best_share > SERVERS[server].least_share and not tally.findings
    assert f"| `{server}` |" in (ROOT / "docs/compatibility.md").read_text()


@pytest.mark.slow
def test_new_children_of_apache_survive_wrk(network, files):
    """Each child has its first lane only once, so this goes on until several have had one."""
    rig = Rig(network, SERVERS["apache"], files, smc=True, stall_seconds=15)
    network.env["SMC_LOG"] = "info"
    rig.server.start(rig.site)

    def several_children_have_had_lanes():
        try:
            clients.wrk(clients.Round(rig, "", seconds=4, most_connections=2))
        finally:
            rig.check_alive()
        return len({event["pid"] for event in rig.site.processes[0].events("switch")}) > 2

    wait_until(several_children_have_had_lanes, "three children with lanes", 120)
    rig.stop()


def test_kernel_tcp_meets_the_same_demands_but_has_no_share(files):
    tally = Runner("epoll", Plan(range(1), seconds=0.1, smc=False), files, print).run()
    assert not tally.findings, "\n".join(tally.findings)
    assert tally.shortfalls() == ["epoll: only 0% of the bytes were on lanes"]


def test_a_run_in_which_clients_did_nothing_is_no_pass():
    idle = Tally("nginx", rounds=7, done=Counter(bytes=1000), wire_bytes=[0])
    assert idle.share == 1 and len(idle.shortfalls()) == 5


@pytest.fixture
def nginx(network, files):
    """On kernel TCP, for the tests of the matrix's own eyes."""
    rig = Rig(network, SERVERS["nginx"], files, smc=False, stall_seconds=15)
    rig.server.start(rig.site)
    clients.fill(clients.Round(rig, "", 0, 1))
    return rig


def test_one_wrong_byte_is_found(nginx):
    served = nginx.site.root / "var/www/html"
    served.unlink()
    served.mkdir()
    for original in nginx.objects.iterdir():
        content = original.read_bytes()
        (served / original.name).write_bytes(content[:-1] + b"!" if original.name == "262145" else content)
    with pytest.raises(Finding, match="wrong byte.* byte 262144 of object 262145"):
        clients.fill(clients.Round(nginx, "", 0, 1))


def test_a_stall_is_found(nginx):
    nginx.stall_seconds = 1
    os.killpg(nginx.site.processes[0].pid, signal.SIGSTOP)
    with pytest.raises(Finding, match="stall: no progress for 1 s"):
        clients.fill(clients.Round(nginx, "", 0, 1))


def test_the_crash_of_a_worker_that_is_replaced_is_found(nginx):
    worker = next(pid for pid in nginx.site.host.pids() if pid != nginx.site.processes[0].pid)
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: any(str(worker) in log for log in nginx.logs()), "the master to notice")
    with pytest.raises(Finding, match="crash: .*exited on signal 9"):
        nginx.check_alive()
