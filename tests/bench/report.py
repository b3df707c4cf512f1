"""Results as lines for a terminal, a Markdown table and an SVG chart."""

import math
from html import escape

from bench.measure import Result

_WAYS = {"tcp": "TCP", "unix": "Unix sockets", "polled": "polled TCP", "bare": "bare", "sockmap": "sockmap"}


def _number(value: float) -> str:
    if abs(value) >= 1e6:
        return f"{value / 1e6:.3g} M"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _with_spread(way: Result) -> str:
    """The median, and half the range of the rounds as a share of it."""
    samples, median = way["samples"], way["median"]
    if len(samples) == 1 or median == 0:
        return _number(median)
    return f"{_number(median)} ±{(max(samples) - min(samples)) / 2 / median:.0%}"


def _gain(row: Result) -> str:
    return f"{row['gain']:.3g}×" if "gain" in row else ""


def _cells(row: Result) -> list[str]:
    ways = row["ways"]
    beside = [f"{_WAYS[name]} {_number(ways[name]['median'])}" for name in ways
              if name not in ("smc", row["against"])]
    target = row.get("target", "") + ("" if row.get("met", True) else " (short)")
    return [row["unit"], _with_spread(ways[row["against"]]), _with_spread(ways["smc"]), _gain(row), target,
            ", ".join(beside)]


_HEADINGS = ["Unit", "Without", "With smc_run", "Gain", "Target", "Beside"]
_LINE = "{:<18} {:<7} {:>14} {:>14} {:>7}  {:<14} {}"
_BASELINE_HEADINGS = ["Other build", "Ours ÷ it"]
_COMPARED_LINE = "{:<18} {:<7} {:>14} {:>14} {:>14}  {:<11} {:>7}  {:<14} {}"


def _baseline_cells(row: Result) -> list[str]:
    other = row["baseline"]
    if "error" in other:
        return ["none", ""]
    ratio = "–" if other["ratio"] is None else f"{other['ratio']:.2f}"
    return [_with_spread(other), ratio + " LOST" * other["lost"]]


def _with_baseline(cells: list[str], added: list[str]) -> list[str]:
    """They follow our own figure."""
    return [*cells[:3], *added, *cells[3:]]


def heading_line(compared: bool) -> str:
    if compared:
        return _COMPARED_LINE.format("Row", *_with_baseline(_HEADINGS, _BASELINE_HEADINGS))
    return _LINE.format("Row", *_HEADINGS)


def line(row: Result) -> str:
    if "absent" in row:
        return f"{row['name']:<18} {row['absent']}"
    if "error" in row:
        return f"{row['name']:<18} failed: {row['error']}"
    if "baseline" in row:
        return _COMPARED_LINE.format(row["name"], *_with_baseline(_cells(row), _baseline_cells(row))).rstrip()
    return _LINE.format(row["name"], *_cells(row)).rstrip()


def verdict(results: Result) -> str:
    """What a run with --against comes to."""
    others = {row["name"]: row["baseline"] for row in results["rows"] if "baseline" in row}
    lost = [name for name, other in others.items() if other.get("lost")]
    lines = [f"{name} was not compared: {other['error']}" for name, other in others.items()
             if "error" in other]
    lines.append(f"Lost more than a tenth against {results['baseline']}: {', '.join(lost) or 'none'}")
    return "\n".join(lines)


def markdown(results: Result) -> str:
    table = [["Row", "Work", *_HEADINGS], ["---"] * 3 + ["--:"] * 3 + ["---"] * 2]
    table += [[f"`{row['name']}`", row["title"], *_cells(row)]
              for row in results["rows"] if "ways" in row]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in table)


def chart(results: Result) -> str:
    """Each gain over kernel TCP as a bar from 1×, on a logarithmic axis."""
    rows = [row for row in results["rows"] if "gain" in row and row["against"] == "tcp"]
    gains = [1, 10, *(row["gain"] for row in rows)]
    low, high = math.log10(min(gains) / 1.5), math.log10(max(gains) * 2)
    left, width, top, pitch = 330, 860, 40, 20
    bottom = top + pitch * len(rows)

    def x(gain: float) -> float:
        return round(left + (math.log10(gain) - low) / (high - low) * (width - left), 1)

    def text(at: float, y: float, content: str, anchor: str) -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(content)}</text>'

    place = (" and ".join(results["hosts"]) if "hosts" in results
             else "{cpus} CPUs, {cpu}".format(**results["machine"]))
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 30}" width="{width}" '
             'font-family="sans-serif" font-size="12" fill="#222">',
             '<rect width="100%" height="100%" fill="#fff"/>',
             text(width / 2, 22, f"Gain over kernel TCP ({place})", "middle")]
    for tick in (step * 10 ** power for power in range(-2, 4) for step in (1, 3)):
        if low <= math.log10(tick) <= high:
            parts += [f'<path d="M{x(tick)} {top}V{bottom}" stroke="{"#222" if tick == 1 else "#ddd"}"/>',
                      text(x(tick), bottom + 16, f"{tick:g}×", "middle")]
    for index, row in enumerate(rows):
        y = top + index * pitch + pitch / 2
        colour = "#2b6cb0" if row["gain"] >= 1 else "#c05621"
        parts += [text(left - 6, y + 4, row["title"], "end"),
                  f'<path d="M{x(1)} {y}H{x(row["gain"])}" stroke="{colour}" stroke-width="13"/>',
                  text(x(max(row["gain"], 1)) + 5, y + 4, _gain(row), "start")]
    return "\n".join([*parts, "</svg>\n"])
