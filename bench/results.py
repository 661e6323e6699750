"""The rows' results: the file that keeps them, and the table that shows them."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from row import LAYOUTS, SIZE, SPEED, TIME, Row
from rows import ROWS

HEADER = "| Row | Workload | Result | Medians | Target | Met |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Result:
    # Empty if the run did not count.
    values: list[float]
    figures: str
    # The machine, the size of the data and the number of runs.
    setting: str


KEYS = [row.key(layout) for layout in LAYOUTS for row in ROWS if row.is_reported(layout)]

# By the row's key.
Results = dict[str, Result]


def load(file: Path) -> Results:
    saved = json.loads(file.read_text()) if file.exists() else {}
    return {name: Result(**fields) for name, fields in saved.items()}


def save(file: Path, new: Results) -> None:
    """Replaces those rows in the file, and keeps the others.  An interrupt cannot cut it short."""
    results = load(file) | new
    lines = [f"{json.dumps(key)}: {json.dumps(asdict(results[key]), ensure_ascii=False)}"
             for key in KEYS if key in results]
    draft = file.with_name(file.name + ".new")
    draft.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    draft.replace(file)


def table_line(row: Row, layout: str, results: Results) -> str:
    result = results.get(row.key(layout))
    limits = row.targets if layout == "heap" else row.sorted_targets
    digits, symbol = (2, "x") if row.unit in (SPEED, TIME, SIZE) else (0, row.unit)
    sign = "≥" if row.unit == SPEED else "≤"
    targets = ", ".join(f"{sign} {target:g}{symbol}" for target in limits)

    if result is None:
        cells = ["not measured", "", targets, ""]
    elif not result.values:
        cells = ["failed", "", targets, "**no**"]
    else:
        shown = [round(value, digits) for value in result.values]
        met = all(value >= target if row.unit == SPEED else value <= target
                  for value, target in zip(shown, limits))
        cells = [", ".join(f"{value:.{digits}f}{row.unit}" for value in shown), result.figures,
                 targets, "" if not targets else "yes" if met else "**no**"]
    return "| " + " | ".join([f"`{row.name}`", row.workload, *cells]) + " |"


def describe_settings(rows: list[Row], layout: str, results: Results) -> str:
    """That of most rows, and then how each other one differs, with its rows."""
    names: dict[str, list[str]] = {}
    for row in rows:
        if result := results.get(row.key(layout)):
            names.setdefault(result.setting, []).append(f"`{row.name}`")
    settings = sorted(names, key=lambda setting: -len(names[setting]))
    return "\n\n".join([*settings[:1], *(
        f"For {', '.join(names[each])}: " + "\n".join(
            line for line in each.splitlines() if line not in settings[0].splitlines())
        for each in settings[1:])])


def table(results: Results, server: str, layout: str) -> str:
    rows = [row for row in ROWS if row.server == server and row.is_reported(layout)]
    return "\n".join([f"### A {server} server and a {layout} base", "",
                      describe_settings(rows, layout, results), "", HEADER,
                      *(table_line(row, layout, results) for row in rows)])
