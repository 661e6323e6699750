"""Alternating runs of sides that must agree, and the medians of what they measure."""

import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from data import Data
from server import InvalidRun


@dataclass(frozen=True)
class Outcome:
    # The rows that the side ended with, in any form that compares.  None if it merges nothing.
    rows: object
    measures: dict[str, float]


# Takes the number of the run, from 1.
Side = Callable[[int], Outcome]
Experiment = Callable[[Data], Mapping[str, Side]]
# side -> measure -> median
Medians = dict[str, dict[str, float]]


def run_alternately(name: str, sides: Mapping[str, Side], wanted: Sequence[str],
                    runs: int) -> Medians:
    outcomes: dict[str, list[Outcome]] = {side: [] for side in wanted}
    for run in range(1, runs + 1):
        for side in wanted:
            started = time.perf_counter()
            outcomes[side].append(sides[side](run))
            measures = ", ".join(f"{measure} {value:.4g}"
                                 for measure, value in outcomes[side][-1].measures.items())
            print(f"{name}, run {run}, {side}: {measures} "
                  f"({time.perf_counter() - started:.1f} s with set-up)", file=sys.stderr)

        rows = {side: done[-1].rows for side, done in outcomes.items() if done[-1].rows is not None}
        if len(set(map(repr, rows.values()))) > 1:
            raise InvalidRun(f"the sides ended with different rows: {rows}")

    return {side: {measure: statistics.median(outcome.measures[measure] for outcome in done)
                   for measure in done[0].measures}
            for side, done in outcomes.items()}
