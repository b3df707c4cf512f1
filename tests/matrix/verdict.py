"""What each server did over a run, and whether that is a pass."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Sequence

from matrix.servers import SERVERS

# Far below what any machine does, an emulated one included: these only tell work from none.
FLOORS = {"bytes": 10_000_000, "small": 100, "large": 10, "stops": 1, "kills": 1}
# In a shorter one much is sent before the lanes open.
LONG_ROUND = 4


@dataclass
class Tally:
    server: str
    rounds: int = 0
    done: Counter[str] = field(default_factory=Counter)
    wire_bytes: list[int] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    best_share: float = 0

    def add(self, other: "Tally") -> None:
        self.rounds += other.rounds
        self.done += other.done
        self.wire_bytes = [a + b for a, b in zip_longest(self.wire_bytes, other.wire_bytes, fillvalue=0)]
        self.findings += other.findings
        self.best_share = max(self.best_share, other.share)

    @property
    def replies(self) -> int:
        return self.done["small"] + self.done["large"]

    @property
    def share(self) -> float:
        """Of the clients' bytes, those on lanes, on the worst hop. Packet headers count against it."""
        return max(0, 1 - max(self.wire_bytes) / self.done["bytes"]) if self.done["bytes"] else 0

    def __str__(self) -> str:
        return f"{self.replies:,} replies, {self.done['bytes'] / 1e6:,.0f} MB, {self.share:.0%} on lanes"

    def shortfalls(self, smc: bool = True, seconds: float = 0) -> list[str]:
        """Why a run with every kind of client proves too little, even with no finding."""
        found = [f"{self.server}: too little was done: {name} {self.done[name]}, under {floor}"
                 for name, floor in FLOORS.items() if self.done[name] < floor]
        if smc and self.share <= (SERVERS[self.server].least_share if seconds >= LONG_ROUND else 0.5):
            found.append(f"{self.server}: only {self.share:.0%} of the bytes were on lanes")
        return found


def table(tallies: Sequence[Tally]) -> str:
    row = "{:<10} {:>6} {:>10} {:>9} {:>6} {:>6} {:>10} {:>9} {:>9}".format
    lines = [row("server", "rounds", "replies", "abandoned", "stops", "kills", "MB", "on lanes", "findings")]
    for each in tallies:
        done = each.done
        lines.append(row(each.server, each.rounds, f"{each.replies:,}", done["abandoned"],
                         done["stops"], done["kills"], f"{done['bytes'] / 1e6:,.0f}", f"{each.share:.1%}",
                         len(each.findings)))
    return "\n".join(lines)
