"""Finds a logged reason again in smcss and stats, on a host or in a guest. `options` are those of `start`."""

from typing import Any, Optional

from support.log import Event
from support.process import Process
from support.waiting import wait_until


def logged(process: Process, why: str) -> Event:
    """By name or by code. On a busy machine a search for the peer may time out first."""
    def found() -> Optional[Event]:
        return next((one for one in process.events("fallback") if why in (one["why"], one["reason"])), None)
    event: Event = wait_until(found, f"{why} in the log", 120)
    return event


def check_tools(host: Any, event: Event, hint: str, **options: Any) -> None:
    """For an open connection. `hint` is the part of the printed remedy that the test goes on to follow."""
    rows = host.tool("smcss", "--json", **options).json()
    [row] = [row for row in rows if all(row[key] == event[key] for key in ("pid", "local", "peer"))]
    assert (row["mode"], row["reason"], row["why"]) == ("TCP", event["reason"], event["why"]), row
    assert row.get("peer_why") == event.get("peer_why"), row
    assert hint in row["remedy"] and row["remedy"] in host.tool("smcss", "--explain", **options).stdout, row
    check_stats(host, event, sum(other.get("reason") == event["reason"] for other in rows), **options)


def check_stats(host: Any, event: Event, count: int = 1, **options: Any) -> None:
    for command in ("smcd", "smcr"):
        fallbacks = host.tool(command, "stats", "--json", **options).json()["fallbacks"]
        assert [one["count"] for one in fallbacks if one["reason"] == event["reason"]] == [count], fallbacks
