"""Runs modules of CPython's test package, and writes each test's outcome to a JSON file.

CPython's own runner can do so only while it captures output, which test_socket's threads upset.
"""

import importlib
import json
import sys
import unittest
from pathlib import Path
from typing import Any


class Outcomes(unittest.TextTestResult):
    seen: dict[str, str] = {}

    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        self.seen[test.id()] = "passed"


def main(report: str, *names: str) -> None:
    support: Any = importlib.import_module("test.support")
    # As in a default run: no outside network, and none of the very long tests.
    support.use_resources = []
    support.verbose = 0
    suite = unittest.TestSuite()
    for name in names:
        try:
            suite.addTest(unittest.defaultTestLoader.loadTestsFromName(name))
        except unittest.SkipTest:
            Outcomes.seen[name] = "skipped"
    result = unittest.TextTestRunner(resultclass=Outcomes).run(suite)
    for outcome, cases in (("skipped", result.skipped), ("failed", result.failures),
                           ("error", result.errors)):
        Outcomes.seen.update({case.id(): outcome for case, _ in cases})
    Path(report).write_text(json.dumps(Outcomes.seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
