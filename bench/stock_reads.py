"""The stock workload's queries: at moments during a stream, and after it."""

import hashlib
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from data import COLUMNS, Data, uuid_of
from experiment import Outcome, Round, Trial, alternate
from reads import AGGREGATES, BY_DRIVER, COMMITS, Query, repeat_queries
from server import Session, new_copy, peak, private_megabytes, sampling
from stock import StockWorkload, send, set_aside
from writes import COMPACT

MOMENTS = 10
LOOKUPS = 100
RANGES = 10
COPIED_ROWS = 5_000_000

SCAN = f"{AGGREGATES} FROM trips"
FROM_KEY = f"SELECT {COLUMNS}, {COMMITS} FROM trips WHERE uuid {{}} {uuid_of('$1')}"
PREPARE = (f"PREPARE lookup (int) AS {FROM_KEY.format('=')}",
           f"PREPARE range (int) AS {FROM_KEY.format('>=')} ORDER BY uuid LIMIT 1000")


class Answer(NamedTuple):
    seconds_each: float
    digest: str


def ask(session: Session, queries: Sequence[str]) -> Answer:
    started = time.perf_counter()
    results = [session.run_lightly(query) for query in queries]
    seconds = time.perf_counter() - started
    rows = [sorted(tuple(result.get_value(row, column) for column in range(result.nfields))
                   for row in range(result.ntuples)) for result in results]
    return Answer(seconds / len(queries), hashlib.sha256(repr(rows).encode()).hexdigest()[:8])


def questions(data: Data, reader: Session) -> dict[str, Callable[[int], Answer]]:
    """Each takes the number of the moment.  The reader's queries have run once."""
    def prepared(name: str, count: int, moment: int) -> Answer:
        keys = range(moment * count, (moment + 1) * count)
        stride = max(1, data.base_rows // ((MOMENTS + 1) * count))
        return ask(reader, [f"EXECUTE {name} ({key * stride})" for key in keys])

    def first_query(clauses: str) -> Answer:
        with Session(reader.database) as session:
            return ask(session, [f"SELECT {COLUMNS} FROM trips {clauses}"])

    reader.run(*PREPARE, SCAN)
    prepared("lookup", LOOKUPS, MOMENTS)
    prepared("range", RANGES, MOMENTS)
    return {"lookup": lambda moment: prepared("lookup", LOOKUPS, moment),
            "range": lambda moment: prepared("range", RANGES, moment),
            "index": lambda moment: first_query(BY_DRIVER.replace(":n", str(moment))),
            "newest": lambda _: first_query("ORDER BY ts DESC LIMIT 10"),
            "scan": lambda _: ask(reader, [SCAN])}


def send_and_ask(workload: StockWorkload, side: str, reader: Session) -> Outcome:
    """Each question has pauses of its own, or the worker would catch up during the one before."""
    asked = questions(workload.data, reader)
    pauses = [(name, moment) for moment in range(MOMENTS) for name in asked]
    total = len(workload.transactions())
    measures: dict[str, float] = {}
    digests: dict[str, list[str]] = {}
    with (workload.writers(reader.database, workload.label(side)) as writers,
          sampling(lambda: private_megabytes(reader.pid)) as memory):
        for pause, (name, moment) in enumerate(pauses):
            send(writers, range(total * pause // len(pauses), total * (pause + 1) // len(pauses)))
            measures[f"{name} {moment}"], digest = asked[name](moment)
            digests.setdefault(name, []).append(digest)
    return Outcome((workload.data.fingerprint(reader.database), digests),
                   {**measures, "megabytes": peak(memory)})


def during(trial: Trial) -> Iterator[Round]:
    """Both tables are kept until the round ends, so that the scans at rest can take short turns."""
    workload = StockWorkload(trial.data, indexed=True)
    # The race is over before a side is ready for the clock.
    for side in trial.sides:
        workload.label(side)
    for turn in range(trial.runs):
        outcomes, scans = {}, {}
        with ExitStack() as stack:
            for side in trial.order(turn):
                session = stack.enter_context(workload.new_table(side))
                outcomes[side] = send_and_ask(workload, side, session)
                if side == "mor":
                    session.run(COMPACT)
                    session.expect_pending(0)
                set_aside(side, session)
                scans[side] = Query(session.database, SCAN)
            turns = list(repeat_queries(Trial(trial.data, trial.sides, 1), scans))
        yield {side: Outcome((outcome.rows, turns[0][side].rows), {
            **outcome.measures,
            "compacted": statistics.median(each[side].measures["seconds"] for each in turns)})
            for side, outcome in outcomes.items()}


def count_after_copy(trial: Trial) -> Iterator[Round]:
    data = trial.data
    file = data.scratch / "first-copy"
    with Session("postgres") as session:
        session.run(f"""COPY (SELECT {data.record("i", "i")}
                              FROM generate_series(0::bigint, {data.scaled(COPIED_ROWS) - 1}) AS i)
                        TO '{file}' (FORMAT binary)""")

    def run(clauses: str) -> Outcome:
        setup = [f"CREATE TABLE trips ({data.definition}, PRIMARY KEY (uuid)) {clauses}"]
        with new_copy(data.empty(), setup) as session:
            copy = session.seconds([f"COPY trips FROM '{file}' (FORMAT binary)"])
            count = ask(session, ["SELECT count(*) FROM trips"])
            return Outcome((count.digest, data.fingerprint(session.database)),
                           {"seconds": count.seconds_each, "copy": copy})

    return alternate(trial, {"heap": lambda _: run(""),
                             "mor": lambda _: run("USING hudimerge WITH (ordering = 'ts')")})
