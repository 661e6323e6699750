"""The memory that one key takes, under a rule that needs every one of its records."""

from collections.abc import Iterator, Sequence

from data import BATCH
from experiment import Outcome, Round, Trial, alternate
from server import Session, new_copy, seconds_and_megabytes
from writes import COMPACT

EVENTS = 1_000_000
CREATE = "CREATE TABLE totals (id int PRIMARY KEY, ts bigint, amount numeric)"
RULE = "USING hudimerge WITH (ordering = 'ts', column_merge = 'amount: sum', auto_compact = off)"
INSERT = "INSERT INTO totals SELECT 1, i, i % 100 FROM generate_series({}, {}) AS i"
ADD_UP = """INSERT INTO totals AS t SELECT 1, max(i), sum(i % 100) FROM generate_series({}, {}) AS i
            ON CONFLICT (id) DO UPDATE SET ts = excluded.ts, amount = t.amount + excluded.amount"""


def memory(trial: Trial) -> Iterator[Round]:
    events = trial.data.scaled(EVENTS)

    def run(clauses: str, upsert: str) -> Outcome:
        steps: dict[str, Sequence[str]] = {
            "megabytes": [upsert.format(first, min(first + BATCH, events) - 1)
                          for first in range(0, events, BATCH)],
            "scan_megabytes": ["TABLE totals"]}
        if clauses:
            steps["compaction_megabytes"] = [COMPACT.replace("trips", "totals")]
        measures = {}
        with new_copy(trial.data.empty(), [f"{CREATE} {clauses}"]) as session:
            for measure, statements in steps.items():
                with Session(session.database) as fresh:
                    _, measures[measure] = seconds_and_megabytes(fresh, statements)
            return Outcome(session.rows("TABLE totals"), measures)

    return alternate(trial, {"heap": lambda _: run("", ADD_UP), "mor": lambda _: run(RULE, INSERT)})
