"""The tests' side of the harness, for a host or a guest."""

import difflib
import importlib
import pkgutil
from typing import Any

from differential import scenarios
from differential.stage import COMPLETE, SCENARIOS
from support.paths import BUILD, PYTHON, ROOT

Transcripts = dict[str, list[str]]


def all_scenarios() -> list[str]:
    for module in pkgutil.iter_modules(scenarios.__path__):
        importlib.import_module(f"{scenarios.__name__}.{module.name}")
    return list(SCENARIOS)


def play(host: Any, names: list[str], *flags: object, smc: bool, timeout: float = 100) -> Transcripts:
    env = {"PYTHONPATH": str(ROOT / "tests"), "USERSMC_BUILD": str(BUILD),
           "PYTHONDONTWRITEBYTECODE": None}
    argv = [PYTHON, "-S", "-m", "differential", *flags, *(["--lanes"] if smc else []), *names]
    transcripts: Transcripts = host.run(argv, smc=smc, env=env, timeout=timeout).json()
    assert list(transcripts) == names
    return transcripts


def difference(on_tcp: list[str], on_lane: list[str]) -> str:
    """Empty if both ran to their end, alike."""
    if len(on_tcp) < 2 or on_tcp[-1] != COMPLETE:
        return "\n".join(["the scenario is broken on kernel TCP:", *on_tcp])
    return "\n".join(difflib.unified_diff(on_tcp, on_lane, "TCP", "smc_run", lineterm=""))
