"""Turns smc_switch off and on under load from Redis, nginx and Go, on hosts or in a guest."""

import json
import signal
from typing import Any

from go import building
from support import servers
from support.paths import tool
from support.waiting import wait_until

PATIENCE = 120


def _is_all_on(host: Any, device: str, counter: str) -> bool:
    """For one stretch of time: whether every connection's `counter` grew, and the device's counters agree."""
    wire = f"cat /sys/class/net/{device}/statistics/[rt]x_bytes; echo +"
    listing = f"{tool('smcss')} --json; echo +"
    parts = host.run(["sh", "-ec", f"{wire}; {listing}; sleep 0.01; {listing}; {wire}"]).stdout.split("+\n")
    on_wire = sum(map(int, parts[3].split())) - sum(map(int, parts[0].split()))
    before, after = ({(each["local"], each["peer"]): each[counter] for each in json.loads(part)}
                     for part in parts[1:3])
    growth = [count - before.get(ends, count) for ends, count in after.items()]
    kernel_agrees = on_wire >= sum(growth) if counter == "tcp_rx" else on_wire < sum(growth) / 10
    return len(growth) >= 4 and min(growth) > 0 and bool(kernel_agrees)


def take_turns(client: Any, server: Any, turns: int, device: str = "eth0") -> None:
    address = server.address
    server.serve(["redis-server", "--save", "", "--protected-mode", "no"], 6379, smc=True)
    servers.nginx(server, workers=1, smc=True)
    server.serve([building.program(), "echo", ":7001"], 7001, smc=True)
    redis, wrk, go = (client.start(argv, smc=True) for argv in (
        ["redis-cli", "-h", address, "-r", -1, "-i", 0.001, "incr", "count"],
        ["wrk", "-t", 1, "-c", 2, "-d", 3600, "--timeout", PATIENCE, f"http://{address}/"],
        [building.program(), "ping", f"{address}:7001", 1, 3600]))
    for _ in range(turns):
        for setting, counter in (("never", "tcp_rx"), ("auto", "smc_rx")):
            server.tool("smc_switch", setting, check=False)
            wait_until(lambda: _is_all_on(client, device, counter), f"traffic after {setting}", PATIENCE)
    assert [each.returncode for each in (redis, wrk, go)] == [None] * 3
    answers = redis.stdout.split()[:-1]
    assert answers == [str(number) for number in range(1, len(answers) + 1)] != []
    assert "Socket errors" not in wrk.stop(signal.SIGINT).stdout
