"""Sides that take turns, and must end with the same rows."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from data import Data
from server import InvalidRun


@dataclass(frozen=True)
class Outcome:
    # The rows that the side ended with, in any form that compares.  None if the other sides are
    # not meant to have the same.
    rows: object
    measures: dict[str, float]
    # What to call the side, if that is known only once it has run.
    label: str = ""


@dataclass(frozen=True)
class Trial:
    """What is asked of an experiment."""

    data: Data
    sides: Sequence[str]
    runs: int

    def order(self, turn: int) -> Sequence[str]:
        """Every other turn goes backwards, so that no side gains by a drift in the machine."""
        return self.sides[::-1] if turn % 2 else self.sides


# Takes the number of the turn, from 0.
Side = Callable[[int], Outcome]
# The outcomes of sides that were measured next to each other.
Round = dict[str, Outcome]
Experiment = Callable[[Trial], Iterator[Round]]


def alternate(trial: Trial, sides: Mapping[str, Side], turns_per_run: int = 1) -> Iterator[Round]:
    for turn in range(trial.runs * turns_per_run):
        yield {side: sides[side](turn) for side in trial.order(turn)}


def check_rows(found: object, expected: object) -> None:
    if found != expected:
        raise InvalidRun(f"the rows are {found}, and should be {expected}")


def conduct(name: str, experiment: Experiment, trial: Trial) -> list[Round]:
    started = time.perf_counter()
    rounds = []
    for outcomes in experiment(trial):
        rounds.append(outcomes)
        for side, outcome in outcomes.items():
            measures = ", ".join(f"{measure} {value:.4g}"
                                 for measure, value in outcome.measures.items())
            print(f"{name} {len(rounds)}, {outcome.label or side}: {measures}", file=sys.stderr)

        rows = {side: done.rows for side, done in outcomes.items() if done.rows is not None}
        if len(set(map(repr, rows.values()))) > 1:
            raise InvalidRun(f"the sides ended with different rows: {rows}")
    print(f"{name} took {time.perf_counter() - started:.0f} s with set-up", file=sys.stderr)
    return rounds
