"""The shipped alert rules and dashboard are valid, and ask only for metrics that exist."""

import json
import re
import subprocess

from support import talk
from support.paths import ROOT

DEPLOY = ROOT / "deploy"


def queries():
    panels = json.loads((DEPLOY / "dashboard.json").read_text())["panels"]
    return [target["expr"].replace("$__rate_interval", "5m")
            for panel in panels for target in panel["targets"]]


def test_each_alert_fires_for_the_namespace_in_trouble_alone():
    subprocess.run(["promtool", "test", "rules", ROOT / "tests/host/samples/alerts_test.yml"], check=True)


def test_the_dashboards_queries_parse(tmp_path):
    rules = [{"record": f"panel{number}", "expr": query} for number, query in enumerate(queries())]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    checked = subprocess.check_output(["promtool", "check", "rules", tmp_path / "rules.yml"], text=True)
    assert f"{len(rules)} rules found" in checked and rules


def test_they_name_only_metrics_and_reasons_that_exist(pair):
    talk.serve(pair.server)
    talk.converse(pair.client, pair.server.address)
    talk.converse(pair.client, pair.server.address, smc=False)
    exported = pair.server.tool("smcd", "stats", "--prometheus").stdout
    alerts = (DEPLOY / "alerts.yml").read_text()
    named = set(re.findall(r"usersmc_\w+", alerts + " ".join(queries())))
    assert named and named <= set(re.findall(r"^usersmc_\w+", exported, re.M))
    assert 'usersmc_sent_bytes_total{' in exported and 'mode="TCP"' in exported
    for why in re.search(r'why=~"(.*?)"', alerts)[1].split("|"):
        pair.server.tool("smc_chk", "--explain", why)
