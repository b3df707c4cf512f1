"""Sequences whose first steps meet the CLC exchange, which needs the TCP option and so a guest."""

import re
from collections import Counter
from typing import Iterator

from sequences.compare import difference
from support.lab import recipes
from support.lab.guest import Guest
from support.paths import tool

#: How the exchange ends, and what some connections must then be closed as.
ENDINGS = {"decline": "why=NO_SMCR_DEVICE", "meet": "mode=SMCD", "rdma": "mode=SMCR"}
BATCH = 25
TRANSLATED = "127.0.0.2"
#: A row of docs/differences.md: the greeting has drawn the reset that the server's first send would have.
EARLY_RESET = re.compile(r"(?ms)\A(?:(?!^[-+] ).)*client (?:close|exit) (?:(?!^[-+] ).)*"
                         r"^- +\d+ server send [^\n]*: \d+\n\+ +\d+ server send [^\n]*: EPIPE$")


def prepare(guest: Guest, ending: str) -> None:
    guest.run([tool("smc_option"), "on"])
    guest.sh("nft -f -", stdin=f"""table ip nat {{
        chain out {{ type nat hook output priority -100; ip daddr {TRANSLATED} dnat to 127.0.0.1; }}; }}""")
    if ending != "meet":
        guest.env["SMC_FABRIC"] = "rdma"
    if ending == "rdma":
        guest.sh(recipes.LOOPBACK_DEVICE)


def differences(guest: Guest, ending: str, seeds: range) -> Iterator[str]:
    """The first of each batch, if any."""
    prepare(guest, ending)
    address = TRANSLATED if ending == "meet" else "127.0.0.1"
    seen: Counter[bool] = Counter()
    for start in range(0, len(seeds), BATCH):
        found = difference(guest, seeds[start:start + BATCH], "cold=1", f"address={address}")
        seen[ENDINGS[ending] in guest.processes[-1].log] += 1
        if found and not EARLY_RESET.match(found):
            yield found
    assert seen[True] > seen[False], f"too few connections ended with {ENDINGS[ending]}"
