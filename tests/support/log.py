"""Reads the library's log, in either format."""

import json
import re
from typing import Any

Event = dict[str, Any]

_FIELD = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*"|\S*)')


def _logfmt_value(text: str) -> Any:
    if text.startswith('"'):
        return re.sub(r'\\(["\\])', r"\1", text[1:-1])
    return int(text) if text.isdecimal() else text


def parse_log(text: str) -> list[Event]:
    """The events in `text`. Lines that are no events, and a last line still being written, are left out."""
    events = []
    for line in text.split("\n")[:-1]:
        if line.startswith("{"):
            fields = json.loads(line)
        else:
            fields = {name: _logfmt_value(value) for name, value in _FIELD.findall(line)}
        if "event" in fields:
            events.append(fields)
    return events
