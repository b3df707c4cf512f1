"""Go's own tests end alike with and without us. USERSMC_GO names another release than Debian's."""

import os
import re
from pathlib import Path

import pytest

from go import building
from support import servers

PACKAGES = ["net", "net/http", "os/exec", "os/signal", "syscall"]
LINKINGS = os.environ.get("USERSMC_GO_LINKINGS", "static").split()


class Run:
    def __init__(self, network, smc, package, linking, *options):
        host = network.host()
        sources = Path(building.go("env", "GOROOT").strip(), "src", package)
        # As the leader of a session it would be hung up by a terminal that one test opens.
        self.process = host.start(
            ["sh", "-c", 'cd "$0" && "$@"; exit', sources, building.package_test(package, linking), "-test.v",
             "-test.short", "-test.timeout=5m", *options],
            smc=smc, env={"SMC_SWITCH": "early", "TMPDIR": str(servers.scratch(host))})
        self.process.close_input()

    def outcomes(self):
        self.process.wait(600, check=False)
        assert re.search(r"(?m)^(PASS|FAIL)$", self.process.stdout), self.process.describe()
        return {name: outcome for outcome, name in re.findall(r"(?m)^--- (\w+): (\S+)", self.process.stdout)}


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("linking", LINKINGS)
def test_every_result_is_the_same(network, record_property, linking):
    count = lanes = 0
    for package in PACKAGES:
        runs = [Run(network, smc, package, linking) for smc in (False, True)]
        usual, ours = (run.outcomes() for run in runs)
        count += list(usual.values()).count("PASS")
        switches = runs[1].process.events("switch")
        lanes += len({frozenset((event["local"], event["peer"])) for event in switches})
        # Some of these tests measure time, and fail now and then on a busy machine, with or without us.
        differing = sorted({name for name, _ in usual.items() ^ ours.items()})
        assert len(differing) <= 5, differing
        for name in differing:
            record_property("report",
                            f"Go: again {package} {name} ({usual.get(name)}; with us {ours.get(name)})")
            again = [Run(network, smc, package, linking, f"-test.run=^{name}$") for smc in (False, True)]
            assert again[0].outcomes() == again[1].outcomes() != {}
    version = building.go("env", "GOVERSION").strip()
    record_property("report", f"Go: {version}, {linking}: {count} tests pass; {lanes} connections on lanes")
    assert count > 700 and lanes >= 200
