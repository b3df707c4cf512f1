"""Adds up a test run: the JUnit files in a directory, and the `steps` file of `passed|failed NAME` lines."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Iterator
from xml.etree import ElementTree


def junit_outcomes(report: Path) -> Iterator[tuple[str, str]]:
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{report.stem}: {case.get('classname')} {case.get('name')}"
        skip = case.find("skipped")
        if case.find("failure") is not None or case.find("error") is not None:
            yield "failed", name
        elif skip is not None:
            yield "failed" if os.environ.get("CI") == "true" else "skipped", f"{name} ({skip.get('message')})"
        else:
            yield "passed", name


def main(results: Path) -> int:
    outcomes = [(line[:6], line[7:]) for line in (results / "steps").read_text().splitlines()]
    for report in sorted(results.glob("*.xml")):
        outcomes += junit_outcomes(report)
    for outcome, name in outcomes:
        if outcome != "passed":
            print(outcome.upper(), name)
    count = Counter(outcome for outcome, _ in outcomes)
    skipped = f", {count['skipped']} skipped" if count["skipped"] else ""
    print(f"{count['passed']} passed, {count['failed']} failed{skipped}")
    return 1 if count["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
