"""The experiments that send a stream.  Each run of each side starts from a new copy of the base."""

import statistics
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cache
from itertools import cycle

from baselines import (COLUMN_VERSIONS, LATEST, ROW_TRIGGER, SOFT_DELETE, STATEMENT_TRIGGER,
                       Baseline, latest)
from data import Data, Stream
from experiment import Outcome, Round, Side, Trial, alternate, check_rows
from server import Session, new_copy, seconds_and_megabytes

BATCHES_IN_RACE = 32
# Left alone, the planner reads the whole table for each MERGE, which takes four times as long.
PROBE_THE_KEY = ["SET enable_hashjoin = off", "SET enable_mergejoin = off"]
# Among 1,000 partitions it is probing that is slow: a batch then takes more than a minute.
READ_THE_TABLE = ["SET enable_nestloop = off"]
SMALL_WORK_MEM = "SET work_mem = '4MB'"
AUTO_COMPACT = "ALTER TABLE trips RESET (auto_compact)"
KEEP_HISTORY = "ALTER TABLE trips SET (history_retention = '1 day')"
COMPACT = "SELECT hudimerge.compact('trips')"
CURRENT_INSTANT = "SELECT hudimerge.current_instant('trips')"

# The kind of stream -> its baseline, and what makes the hudimerge table give the same rows.
SPECIAL_RULES: dict[str, tuple[Baseline, list[str]]] = {
    "deletes": (SOFT_DELETE, ["ALTER TABLE trips ADD deleted boolean",
                              "ALTER TABLE trips SET (delete_column = 'deleted')"]),
    "partial": (COLUMN_VERSIONS, ["ALTER TABLE trips SET (partial_update = 'ignore_nulls')"]),
}


def send(session: Session, statements: list[str], stream: Stream) -> dict[str, float]:
    wal_before = session.wal_position()
    seconds, megabytes = seconds_and_megabytes(session, statements)
    return {"seconds": seconds, "megabytes": megabytes,
            "wal": (session.wal_position() - wal_before) / stream.events}


def race(spellings: Sequence[str], batches: int, send_batch: Callable[[str, int], float]) -> str:
    """The spellings take turns by the batch, so that the machine's noise cannot decide."""
    seconds: dict[str, list[float]] = {}
    for batch, name in zip(range(min(batches, BATCHES_IN_RACE)),
                           cycle([*spellings, *reversed(spellings)])):
        seconds.setdefault(name, []).append(send_batch(name, batch))
    medians = {name: round(statistics.median(each), 4) for name, each in seconds.items()}
    print(f"seconds for a batch: {medians}", file=sys.stderr)
    return min(medians, key=medians.__getitem__)


@dataclass(frozen=True)
class Workload:
    """The ways to apply one stream to one base."""

    data: Data
    kind: str = "uniform"
    indexed: bool = False

    def stream(self) -> Stream:
        return self.data.stream(self.kind)

    def rule(self) -> tuple[Baseline, list[str]]:
        return SPECIAL_RULES.get(self.kind, (latest(self.data.payload), []))

    def best_plan(self) -> list[str]:
        return READ_THE_TABLE if self.data.partitions else PROBE_THE_KEY

    def template(self, method: str) -> str:
        return self.data.base_and_batches(method, self.stream(), self.indexed)

    def heap(self, setup: Sequence[str] = ()) -> AbstractContextManager[Session]:
        return new_copy(self.template("heap"), [*self.rule()[0].setup, *setup])

    def table(self, setup: Sequence[str] = ()) -> AbstractContextManager[Session]:
        # A change of the rule moves a sorted base's rows to the heap.
        rule = self.rule()[1]
        return new_copy(self.template("hudimerge"),
                        [*rule, *(self.data.sort_base("hudimerge") if rule else ()), *setup])

    @cache
    def faster_spelling(self) -> str:
        spellings = self.rule()[0].spellings()
        batches = self.stream().batches()
        with self.heap() as session:
            session.run(*self.best_plan())
            return race(list(spellings), len(batches),
                        lambda name, batch: session.seconds([spellings[name](batches[batch])]))

    @cache
    def latest_rows(self) -> object:
        return self.data.latest_rows(self.template("hudimerge"),
                                     ["trips", *self.stream().batches()])

    def by_hand(self, trigger: Sequence[str] = ()) -> Outcome:
        baseline = self.rule()[0]
        spelling = self.faster_spelling()
        statements = [baseline.spellings()[spelling](batch) for batch in self.stream().batches()]
        with self.heap(trigger) as session:
            session.run(*self.best_plan())
            measures = send(session, statements, self.stream())
            return Outcome(self.data.fingerprint(session.database, baseline.live_rows), measures,
                           f"{spelling} and trigger" if trigger else spelling)

    def send_and_compact(self, session: Session) -> Outcome:
        measures = send(session, self.stream().inserts(), self.stream())
        seconds, measures["compaction_megabytes"] = seconds_and_megabytes(session, [COMPACT])
        measures["sustained"] = measures["seconds"] + seconds
        session.expect_pending(0)
        return Outcome(self.data.fingerprint(session.database), measures)

    def by_extension(self, setup: Sequence[str] = (), settings: Sequence[str] = ()) -> Outcome:
        with self.table(setup) as session:
            session.run(*settings)
            return self.send_and_compact(session)

    def with_history(self) -> Outcome:
        with self.table([KEEP_HISTORY]) as session:
            start = session.value(CURRENT_INSTANT)
            outcome = self.send_and_compact(session)
            past = f"hudimerge.as_of(NULL::trips, {start}::bigint)"
            check_rows(self.data.fingerprint(session.database, past),
                       self.data.fingerprint(self.data.base("heap")))
            return outcome


def whole_runs(trial: Trial, workload: Workload) -> Iterator[Round]:
    return alternate(trial, {
        "heap": lambda _: workload.by_hand(),
        "row trigger": lambda _: workload.by_hand(ROW_TRIGGER),
        "statement trigger": lambda _: workload.by_hand(STATEMENT_TRIGGER),
        "mor": lambda _: workload.by_extension(),
        "background": lambda _: workload.by_extension([AUTO_COMPACT]),
        "cow": lambda _: workload.by_extension(["ALTER TABLE trips SET (table_type = 'cow')"]),
        "mor at 4 MB": lambda _: workload.by_extension(settings=[SMALL_WORK_MEM]),
        "history": lambda _: workload.with_history(),
    })


@dataclass(frozen=True)
class Stepper:
    """A side that does its run in steps, between which the other sides do theirs."""

    start: Callable[[], AbstractContextManager[Session]]
    # Takes the number of the step, from 0, and returns the seconds that it adds to the run.
    step: Callable[[Session, int], float]
    merges: bool = True


def run_in_steps(trial: Trial, sides: Mapping[str, Stepper], steps: int) -> Round:
    with ExitStack() as stack:
        sessions = {side: stack.enter_context(sides[side].start()) for side in trial.sides}
        seconds = dict.fromkeys(trial.sides, 0.0)
        for step in range(steps):
            for side in trial.order(step):
                seconds[side] += sides[side].step(sessions[side], step)
        rows = {side: trial.data.fingerprint(session.database)
                for side, session in sessions.items() if sides[side].merges}
    return {side: Outcome(rows.get(side), {"seconds": seconds[side]}) for side in trial.sides}


def batch_by_batch(trial: Trial, workload: Workload) -> Iterator[Round]:
    """Ingest alone.  The sides differ by less than whole runs of one side do."""
    def into(table: str) -> Callable[[Session, int], float]:
        statements = workload.stream().inserts(table)
        return lambda session, step: session.seconds([statements[step]])

    sides = {
        "append": Stepper(
            lambda: workload.heap([f"CREATE TABLE appended ({workload.stream().definition})"]),
            into("appended"), merges=False),
        "mor": Stepper(workload.table, into("trips")),
        "history": Stepper(lambda: workload.table([KEEP_HISTORY]), into("trips")),
    }
    for _ in range(trial.runs):
        outcomes = run_in_steps(trial, sides, len(workload.stream().files))
        check_rows(outcomes["mor"].rows, workload.latest_rows())
        yield outcomes


def upsert_function(trial: Trial) -> Iterator[Round]:
    data = trial.data
    stream = data.stream("uniform")
    template = data.database("whole_stream", data.base("heap"), stream.load_whole)

    def side(setup: list[str], statement: str) -> Outcome:
        with new_copy(template, setup) as session:
            measures = send(session, [statement], stream)
            return Outcome(data.fingerprint(session.database), measures)

    return alternate(trial, {
        "MERGE": lambda _: side([], LATEST.merge("stream")),
        "upsert()": lambda _: side(
            ["CREATE EXTENSION hudimerge"],
            """SELECT hudimerge.upsert('trips', 'stream', '{"ordering": "ts"}')"""),
    })


def ten_times(trial: Trial) -> Iterator[Round]:
    def side(workload: Workload) -> Side:
        def run(_: int) -> Outcome:
            outcome = workload.by_extension()
            check_rows(outcome.rows, workload.latest_rows())
            return Outcome(None, outcome.measures)
        return run

    return alternate(trial, {"1x": side(Workload(trial.data)),
                             "10x": side(Workload(trial.data.variant("tenfold", 10)))})
