"""The experiments in which many clients send one record for each transaction."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator

from baselines import LATEST, ROW_TRIGGER
from data import Data, uuid_of
from experiment import Outcome, Round, Trial, alternate
from server import InvalidRun, Session, Transaction, new_copy, pgbench, sampling, seconds_each
from writes import AUTO_COMPACT, KEEP_HISTORY, PROBE_THE_KEY, Stepper, run_in_steps

CLIENTS = 8
STEPS = 8
FEWEST_FOR_EACH_CLIENT = 20
FEWEST_FOR_A_PERCENTILE = 1000
DEFAULT_COMPACT_AFTER_RECORDS = 100_000
ON_CONFLICT = LATEST.conflict_clause()


def upserts(data: Data, database: str, clause: str, keys: int, each: int,
            step: int = 0) -> list[Transaction]:
    """Each client's records depend only on the step, so any interleaving gives the same rows."""
    each = max(FEWEST_FOR_EACH_CLIENT, data.scaled(each))
    script = rf"""
        \set n :n + 1
        \set key random(0, {keys - 1})
        \set i {data.base_rows} + :n * {CLIENTS} + :client_id
        \set moment case when random(0, 4) = 0 then random(0, :i) else :i end
        \set ts :moment * {data.ticks} + :i
        INSERT INTO trips AS t
        VALUES (:ts, {uuid_of(":key")}, 'rider-' || :i, 'driver-' || :n, :n, 'city-0') {clause};"""
    return pgbench(database, script, step,
                   ["--protocol=prepared", f"--client={CLIENTS}", "--jobs=2",
                    f"--define=n={step * each}", f"--transactions={each}"])


def throughput(trial: Trial, keys: int, each_in_a_step: int) -> Iterator[Round]:
    data = trial.data

    def side(method: str, setup: list[str], clause: str = "") -> Stepper:
        def step(session: Session, number: int) -> float:
            done = upserts(data, session.database, clause, keys, each_in_a_step, number)
            return seconds_each(done) / STEPS
        return Stepper(lambda: new_copy(data.base(method), setup), step)

    sides = {"ON CONFLICT": side("heap", [], ON_CONFLICT),
             "mor": side("hudimerge", [AUTO_COMPACT]),
             "ON CONFLICT and trigger": side("heap", ROW_TRIGGER, ON_CONFLICT),
             "history": side("hudimerge", [AUTO_COMPACT, KEEP_HISTORY])}
    return (run_in_steps(trial, sides, STEPS) for _ in range(trial.runs))


def overlapping(transactions: list[Transaction], moments: list[float]) -> list[Transaction]:
    """Those that were running within a sampling interval of one of the moments, which ascend."""
    return [each for each in transactions
            if bisect_left(moments, each.start - 0.01) < bisect_left(moments, each.end + 0.01)]


def latencies(transactions: list[Transaction]) -> tuple[float, float]:
    """The 99th percentile, and the slowest."""
    seconds = sorted(each.end - each.start for each in transactions)
    return seconds[math.ceil(0.99 * len(seconds)) - 1], seconds[-1]


def latency_during_compaction(trial: Trial) -> Iterator[Round]:
    """The clients start as a backlog commits, which makes a compaction due."""
    data = trial.data
    backlog = data.percent_of_keys(10)

    def measure(method: str, setup: list[str], statements: list[str], clause: str) -> Outcome:
        with new_copy(data.base_and_batches(method, backlog), setup) as session:
            session.run("BEGIN", *statements, "CHECKPOINT", "COMMIT")
            with sampling(compactors_at_work(session)) as samples:
                done = upserts(data, session.database, clause, data.uniform_keys, 2000)
            if method == "hudimerge":
                done = overlapping(done, [moment for moment, working in samples if working])
            if len(done) < data.scaled(FEWEST_FOR_A_PERCENTILE):
                raise InvalidRun(f"only {len(done)} upserts ran during a compaction")
            percentile, slowest = latencies(done)
            return Outcome(data.fingerprint(session.database),
                           {"seconds": percentile, "slowest": slowest, "upserts": len(done)})

    threshold = data.scaled(DEFAULT_COMPACT_AFTER_RECORDS)
    return alternate(trial, {
        "ON CONFLICT": lambda _: measure(
            "heap", [], [*PROBE_THE_KEY, *map(LATEST.merge, backlog.batches())], ON_CONFLICT),
        "mor": lambda _: measure(
            "hudimerge",
            [AUTO_COMPACT, f"ALTER TABLE trips SET (compact_after_records = {threshold})"],
            backlog.inserts(), ""),
    })


def compactors_at_work(session: Session) -> Callable[[], float]:
    return lambda: float(session.value(
        """SELECT count(*) FROM pg_stat_activity
           WHERE backend_type = 'hudimerge compactor' AND state = 'active'
             AND datname = current_database()"""))
