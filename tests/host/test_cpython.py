"""CPython's own socket tests end alike with and without us."""

import json
import test
from pathlib import Path

import pytest

from support import servers
from support.paths import PYTHON, ROOT

ASYNCIO = sorted(f"test.test_asyncio.{path.stem}"
                 for path in Path(*test.__path__, "test_asyncio").glob("test_*.py"))
# Each group has a process of its own, so that their long sleeps overlap.
GROUPS = [["test.test_socket"], ["test.test_selectors", "test.test_ssl"], ASYNCIO[::2], ASYNCIO[1::2]]
# VSOCK is not confined to a network namespace, so the suites are shown no such device.
WITHOUT_VSOCK = ["sh", "-c",
                 '[ ! -e /dev/vsock ] || mount --bind /dev/null /dev/vsock && cd "$0" && exec "$@"']


class Run:
    def __init__(self, network, smc, names):
        host = network.host()
        self._directory = servers.scratch(host)
        self.process = host.start(
            [*WITHOUT_VSOCK, self._directory, PYTHON, ROOT / "tests/peers/cpython_suite.py", "report",
             *names],
            smc=smc, env={"SMC_SWITCH": "early", "TMPDIR": str(self._directory)})
        self.process.close_input()

    def outcomes(self):
        self.process.wait(600)
        return json.loads((self._directory / "report").read_text())

    def connections_on_lanes(self):
        return len({frozenset((event["local"], event["peer"])) for event in self.process.events("switch")})


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_every_result_is_the_same(network, record_property):
    runs = [[Run(network, smc, names) for names in GROUPS] for smc in (False, True)]
    on_tcp, on_lanes = ({name: outcome for run in row for name, outcome in run.outcomes().items()}
                        for row in runs)
    lanes = sum(run.connections_on_lanes() for run in runs[1])
    passed = list(on_tcp.values()).count("passed")
    record_property("report",
                    f"CPython: {len(on_tcp)} tests, of which {passed} pass; {lanes} connections on lanes")
    assert passed > 2500

    # Some of these tests measure time, and fail now and then on a busy machine, with or without us.
    differing = sorted({name for name, _ in on_tcp.items() ^ on_lanes.items()})
    assert len(differing) <= 5, differing
    for name in differing:
        record_property("report", f"CPython: again {name} ({on_tcp.get(name)}; with us {on_lanes.get(name)})")
        again = [Run(network, smc, [name.split()[0]]).outcomes() for smc in (False, True)]
        assert again[0] == again[1] and name.split()[0] in again[0]
    assert lanes >= 200
