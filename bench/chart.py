"""The chart: hudimerge's speed over plain PostgreSQL's, as bars on a logarithmic axis."""

import math
from dataclasses import dataclass
from xml.sax.saxutils import escape

from results import Results
from row import LAYOUTS, SPEED
from rows import ROWS


# Heading -> label -> its row.
SECTIONS = {
    "Upserts, with compaction": {
        "Batches of 10,000": "stock-sustained",
        "With two more indexes": "stock-indexed",
        "While a snapshot is held": "stock-snapshot-speed",
        "Batches of 50, four clients": "stock-clients",
        "200 columns": "stock-wide",
        "Ascending keys": "stock-ascending",
        "Single rows, eight clients": "stock-single-speed",
    },
    "Reads during the stream": {
        "Full scan, the worst": "stock-during-scan",
        "Key lookup": "stock-during-lookup",
        "A range of 1,000 keys": "stock-during-range",
        "Another index, in a new session": "stock-during-index",
    },
    "Other work": {
        "Full scan at rest": "stock-compacted-scan",
        "pgbench's script": "stock-pgbench",
    },
    "Bytes saved": {
        "WAL": "stock-wal",
        "Disk at rest": "stock-disk-rest",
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
    entries = [(10, FASTER, False, "Sorted base"), (160, FASTER, True, "Heap base"),
               (310, SLOWER, False, "Worse than plain PostgreSQL")]
    return [part for x, colour, hollow, words in entries
            for part in (box(x, y, 22, colour, hollow), text(x + 28, y + BAR / 2, words))]


def draw(results: Results) -> str:
    charted = {name for lines in SECTIONS.values() for name in lines.values()}
    speeds = {(row.name, layout): value if row.unit == SPEED else 1 / value
              for row in ROWS for layout in LAYOUTS
              if row.name in charted and row.key(layout) in results
              for value in results[row.key(layout)].values}
    powers = [math.log2(speed) for speed in (0.5, 2, *speeds.values())]
    axis = Axis(math.floor(min(powers)), math.ceil(max(powers)))

    parts = []
    y = TOP - HEADING // 3
    for heading, lines in SECTIONS.items():
        parts.append(text(LABELS_END, y + HEADING - BAR, heading, "end", bold=True))
        y += HEADING
        for label, name in lines.items():
            parts.append(text(LABELS_END, y + len(LAYOUTS) * BAR / 2, label, "end"))
            for layout in LAYOUTS:
                parts += (bar(axis, y, speeds[name, layout], hollow=layout == "heap")
                          if (name, layout) in speeds
                          else [text(axis.x(1) + 5, y + BAR / 2, "no figure")])
                y += BAR
            y += GAP

    title = "How many times better than plain PostgreSQL, on default settings (logarithmic scale)"
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 28}" '
        f'viewBox="0 0 {WIDTH} {y + 28}" font-family="Helvetica, Arial, sans-serif" '
        f'font-size="13" fill="{INK}" role="img">',
        f"<title>{title}</title>", text(10, 14, title, bold=True), *legend(32), *axis.grid(y),
        *parts, "</svg>\n"])
