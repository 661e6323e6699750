"""What a row of the report is, and how it gets its figures from an experiment's rounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from experiment import Round

SPEED = "x the speed"
TIME = "x the time"
SIZE = "x the bytes"

LAYOUTS = ("sorted", "heap")

# A row's values, and the figures behind them.
Computed = tuple[list[float], str]


@dataclass(frozen=True)
class Row:
    name: str
    workload: str
    experiment: str
    sides: tuple[str, ...]
    compute: Callable[[Sequence[Round]], Computed]
    unit: str
    # One for each value, or none.  A speed must reach its target, and all else stay within it.
    targets: tuple[float, ...] = ()
    # The same with a sorted base.
    sorted_targets: tuple[float, ...] = ()

    def key(self, layout: str) -> str:
        """Its name in a file of results."""
        return self.name if layout == "heap" else f"{layout}/{self.name}"

    def is_reported(self, layout: str) -> bool:
        return layout == "sorted" or "peer" not in self.name

    @property
    def server(self) -> str:
        return "stock" if self.name.startswith("stock-") else "tuned"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def readings(rounds: Sequence[Round], side: str, measure: str) -> list[float]:
    return [outcomes[side].measures[measure] for outcomes in rounds]


def label(rounds: Sequence[Round], side: str) -> str:
    return rounds[0][side].label or side


def memory(name: str, workload: str, experiment: str, ours: str, baseline: str,
           limits: dict[str, float]) -> Row:
    def compute(rounds: Sequence[Round]) -> Computed:
        return ([max(readings(rounds, ours, measure)) for measure in limits],
                f"{label(rounds, baseline)} " + ", ".join(
                    f"{max(readings(rounds, baseline, measure)):.0f} MB"
                    for measure in limits if measure in rounds[0][baseline].measures))

    return Row(name, workload, experiment, (baseline, ours), compute, " MB", tuple(limits.values()),
               tuple(limits.values()))
