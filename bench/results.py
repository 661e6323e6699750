"""The rows' results: the file that keeps them, and the table that shows them."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from row import SIZE, SPEED, TIME, Row
from rows import ROWS

HEADER = "| Row | Workload | Result | Medians | Target | Met |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Result:
    # Empty if the run did not count.
    values: list[float]
    figures: str
    # The machine, the size of the data and the number of runs.
    setting: str


# By the row's name.
Results = dict[str, Result]


def load(file: Path) -> Results:
    saved = json.loads(file.read_text()) if file.exists() else {}
    return {name: Result(**fields) for name, fields in saved.items()}


def save(file: Path, new: Results) -> None:
    """Replaces those rows in the file, and keeps the others.  An interrupt cannot cut it short."""
    results = load(file) | new
    lines = [f"{json.dumps(row.name)}: {json.dumps(asdict(results[row.name]), ensure_ascii=False)}"
             for row in ROWS if row.name in results]
    draft = file.with_name(file.name + ".new")
    draft.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    draft.replace(file)


def table_line(row: Row, result: Result | None) -> str:
    digits, symbol = (2, "x") if row.unit in (SPEED, TIME, SIZE) else (0, row.unit)
    sign = "≥" if row.unit == SPEED else "≤"
    targets = ", ".join(f"{sign} {target:g}{symbol}" for target in row.targets)

    if result is None:
        cells = ["not measured", "", targets, ""]
    elif not result.values:
        cells = ["failed", "", targets, "**no**"]
    else:
        shown = [round(value, digits) for value in result.values]
        met = all(value >= target if row.unit == SPEED else value <= target
                  for value, target in zip(shown, row.targets))
        cells = [", ".join(f"{value:.{digits}f}{row.unit}" for value in shown), result.figures,
                 targets, "" if not targets else "yes" if met else "**no**"]
    return "| " + " | ".join([f"`{row.name}`", row.workload, *cells]) + " |"


def describe_settings(results: Results) -> str:
    """That of most rows, and then each other one with its rows."""
    names: dict[str, list[str]] = {}
    for name, result in results.items():
        names.setdefault(result.setting, []).append(f"`{name}`")
    usual, *others = sorted(names, key=lambda setting: -len(names[setting]))
    return "\n\n".join([usual, *(f"For {', '.join(names[each])}: {each}" for each in others)])


def table(results: Results) -> str:
    return "\n".join([describe_settings(results), "", HEADER,
                      *(table_line(row, results.get(row.name)) for row in ROWS)])
