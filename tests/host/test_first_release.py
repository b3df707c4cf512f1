"""What the first release left in a run directory opens whole.

The samples were written by the commands and the library of commit d3918e6; stats.json is what its
`smcd stats --json` printed for stats.bin. They must never be made anew.
"""

import json
import os
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parent / "samples" / "first-release"
PNET_ENTRIES = [
    ("NET1", "eth0", None, None), ("NET1", None, "mlx5_0", 1), ("NET1", None, "mlx5_1", 2),
    ("ID", "interface", None, None), ("ID", None, "device", 1), ("STORAGE", "network", None, None),
    ("ODD", 'e#,"?é', None, None), ("ODD", None, "7", 1), ("ODD", "none", None, None),
    ("ODD", "-", None, None), ("ABCDEFGHIJKLMNOP", "enp175s0f1.4094", None, None)]


@pytest.fixture
def upgraded(host):
    files = host.network.rundir / "run"
    files.mkdir(exist_ok=True)
    for sample, name in {"pnet": f"pnet-{host.cookie}", "ueid": "ueid",
                         "stats.bin": f"stats.1.{host.cookie}.{os.geteuid()}"}.items():
        (files / name).write_bytes((SAMPLES / sample).read_bytes())
    return host


def pnet_entries(host):
    return [(entry["pnet_id"], entry["interface"], entry["device"], entry["port"])
            for entry in host.tool("smc_pnet", "--json").json()]


def test_its_pnet_table_is_listed_and_can_be_added_to(upgraded):
    assert pnet_entries(upgraded) == PNET_ENTRIES
    upgraded.tool("smc_pnet", "-a", "NEW", "-I", "eth9")
    assert pnet_entries(upgraded) == [*PNET_ENTRIES, ("NEW", "eth9", None, None)]


def test_its_exported_pnet_table_imports(host):
    host.tool("smc_pnet", "--import", SAMPLES / "pnet")
    assert pnet_entries(host) == PNET_ENTRIES


def test_its_enterprise_ids_are_listed(upgraded):
    assert upgraded.tool("smcr", "ueid", "--json").json() == [
        "SITE-A.EXAMPLE", "B", "0123456789ABCDEFGHIJKLMNOPQRSTUV", "D-4"]


def test_its_totals_give_every_figure_that_it_printed(upgraded):
    then = {**json.loads((SAMPLES / "stats.json").read_text()), "net": upgraded.cookie}
    now = upgraded.tool("smcd", "stats", "--json").json()
    # Later releases may add fields, and causes of a take-back.
    now["take_backs"] = {cause: now["take_backs"][cause] for cause in then["take_backs"]}
    assert {field: now[field] for field in then} == then
