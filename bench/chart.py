"""The chart: hudimerge's speed over plain PostgreSQL's, as bars on a logarithmic axis."""

import math
from dataclasses import dataclass
from xml.sax.saxutils import escape

from results import Results
from row import SPEED
from rows import ROWS


def pair(stream: str) -> tuple[str, str]:
    return f"ingest-{stream}", f"sustained-{stream}"


# Heading -> label -> its row, or its rows for ingest and sustained.  The rows that compare
# hudimerge with itself are left out.
SECTIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "Upserts in batches": {
        "Uniform keys": pair("uniform"),
        "Hot keys": pair("hot"),
        "Two more indexes": pair("indexed"),
        "Delete events": pair("deletes"),
        "Partial updates": pair("partial"),
        "200 columns": pair("wide"),
        "1,000 partitions": pair("partitions"),
        "work_mem of 4 MB": pair("small"),
        "History, against a trigger": ("history-ingest-trigger", "history-sustained"),
        "Copy-on-write": ("ingest-cow",),
    },
    "Single rows": {
        "Upserts, uniform keys": ("single-uniform",),
        "Upserts, one key": ("single-one-key",),
        "Upserts with history, against a trigger": ("history-single",),
        "99th percentile during compaction": ("single-p99",),
        "UPDATE, nothing pending": ("update-0",),
        "UPDATE, 10% pending": ("update-10",),
    },
    "Reads, each after a commit": {
        "Full scan, nothing pending": ("scan-0",),
        "Full scan, 1% pending": ("scan-1",),
        "Full scan, 10% pending": ("scan-10",),
        "The same, work_mem of 4 MB": ("scan-small",),
        "Parallel scan, 1% pending": ("scan-parallel-1",),
        "Parallel scan, 10% pending": ("scan-parallel-10",),
        "First 100 keys, 10% pending": ("ordered-first",),
        "Next 100 keys, 10% pending": ("ordered-next",),
        "Key lookup, nothing pending": ("lookup-0-busy",),
        "Key lookup, 10% pending": ("lookup-10-busy",),
        "Lookup by another index, 1% pending": ("lookup-index-busy",),
    },
    "Staging tables": {
        "event_time_agg, hot keys": ("agg-hot",),
        "event_time_agg, uniform keys": ("agg-uniform",),
        "upsert() into a heap": ("upsert",),
    },
}

WIDTH = 820
LABELS_END = 260
AXIS_START, AXIS_END = 315, 765
TOP = 84
BAR, GAP, HEADING = 14, 6, 30

# The background is the page's, so each colour is a middle tone that shows on white and on black.
INK, FASTER, SLOWER = "#777d86", "#2f86d6", "#d9701a"


@dataclass(frozen=True)
class Axis:
    """From 2 ** low to 2 ** high."""

    low: int
    high: int

    def x(self, speed: float) -> float:
        share = (math.log2(speed) - self.low) / (self.high - self.low)
        return AXIS_START + share * (AXIS_END - AXIS_START)

    def grid(self, bottom: float) -> list[str]:
        parts = []
        stride = math.ceil((self.high - self.low) / 11)
        for power in range(self.low + -self.low % stride, self.high + 1, stride):
            x = self.x(2 ** power)
            tick = f"{2 ** power}x" if power >= 0 else f"1/{2 ** -power}"
            parts += [f'<path d="M{x:.1f} {TOP}V{bottom}" stroke="{INK}" '
                      f'stroke-opacity="{0.2 if power else 1}"/>',
                      text(x, TOP - 12, tick, "middle"), text(x, bottom + 12, tick, "middle")]
        return parts


def text(x: float, middle: float, words: str, anchor: str = "start", bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return (f'<text x="{x:.1f}" y="{middle + 4.5:.1f}" text-anchor="{anchor}"{weight}>'
            f'{escape(words)}</text>')


def box(x: float, y: float, width: float, colour: str, hollow: bool = False) -> str:
    return (f'<rect x="{x:.1f}" y="{y + 1.5}" width="{width:.1f}" height="{BAR - 3}" '
            f'fill="{colour}" fill-opacity="{0.2 if hollow else 1}" stroke="{colour}"/>')


def bar(axis: Axis, y: float, speed: float, hollow: bool) -> list[str]:
    one, end = axis.x(1), axis.x(speed)
    figure = f"{speed:.1f}x" if speed >= 2 else f"{speed:.2f}x" if speed >= 0.1 else f"{speed:.2g}x"
    colour, offset, anchor = (FASTER, 5, "start") if speed >= 1 else (SLOWER, -5, "end")
    return [box(min(one, end), y, max(0.5, abs(end - one)), colour, hollow),
            text(end + offset, y + BAR / 2, figure, anchor, bold=not hollow)]


def legend(y: float) -> list[str]:
    entries = [(10, FASTER, True, "Ingest alone, before compaction"),
               (340, FASTER, False, "Faster (for batches, with compaction)"),
               (680, SLOWER, False, "Slower")]
    return [part for x, colour, hollow, words in entries
            for part in (box(x, y, 22, colour, hollow), text(x + 28, y + BAR / 2, words))]


def draw(results: Results) -> str:
    charted = {name for lines in SECTIONS.values() for names in lines.values() for name in names}
    speeds = {row.name: value if row.unit == SPEED else 1 / value
              for row in ROWS if row.name in charted and row.name in results
              for value in results[row.name].values}
    powers = [math.log2(speed) for speed in (0.5, 2, *speeds.values())]
    axis = Axis(math.floor(min(powers)), math.ceil(max(powers)))

    parts = []
    y = TOP - HEADING // 3
    for heading, lines in SECTIONS.items():
        parts.append(text(LABELS_END, y + HEADING - BAR, heading, "end", bold=True))
        y += HEADING
        for label, names in lines.items():
            parts.append(text(LABELS_END, y + len(names) * BAR / 2, label, "end"))
            for name in names:
                parts += (bar(axis, y, speeds[name], hollow=name != names[-1]) if name in speeds
                          else [text(axis.x(1) + 5, y + BAR / 2, "no figure")])
                y += BAR
            y += GAP

    title = "The speed of hudimerge, as a multiple of plain PostgreSQL's (logarithmic scale)"
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 28}" '
        f'viewBox="0 0 {WIDTH} {y + 28}" font-family="Helvetica, Arial, sans-serif" '
        f'font-size="13" fill="{INK}" role="img">',
        f"<title>{title}</title>", text(10, 14, title, bold=True), *legend(32), *axis.grid(y),
        *parts, "</svg>\n"])
