"""Hosts whose programs run under another build's smc_run."""

import functools
import shutil
from pathlib import Path
from typing import Any, Sequence

from support.network import Host, Network, Pair
from support.paths import BUILD, PRELOAD
from support.process import Process

LAUNCHER = Path("tools/smc_run")
NEEDED = (LAUNCHER, PRELOAD.relative_to(BUILD))


class _BaselineHost(Host):
    network: "Baseline"

    def start(self, argv: Sequence[object], smc: bool = False, *arguments: Any, **options: Any) -> Process:
        launcher = [self.network.launcher] if smc else []
        return super().start([*launcher, *argv], False, *arguments, **options)


class Baseline(Network):
    """A network of its own, so that the two builds never share a run directory."""

    def __init__(self, build: Path):
        super().__init__()
        self.build = build

    @functools.cached_property
    def launcher(self) -> Path:
        """A copy, since other users may not reach the build."""
        copy = self.directory / "baseline"
        for part in NEEDED:
            (copy / part).parent.mkdir(parents=True)
            shutil.copy(self.build / part, copy / part)
        return copy / LAUNCHER

    @functools.cached_property
    def ends(self) -> Pair:
        return self.pair()

    def host(self, label: str = "host") -> Host:
        return _BaselineHost(self, label)
