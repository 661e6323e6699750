"""The stock workload's streams, which end when the worker has brought the table to rest."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psycopg

import peers
from baselines import latest
from data import BATCH, Data
from experiment import Outcome, Round, Trial, alternate, check_rows
from rest import seconds_until_rest
from server import Session, new_copy, untimed_session
from usage import watching
from writes import AUTO_COMPACT, PROBE_THE_KEY, race

METHODS = {"heap": "heap", "mor": "hudimerge"}
BATCHES_IN_RACE = 16
FIRST_ROW = "SELECT FROM trips LIMIT 1"


def make_data(scale: float, scratch: Path, layout: str) -> Data:
    return Data(scale, scratch, layout, "stock", rows=4_000_000, events=8_000_000)


def new_table(data: Data, side: str, template: str) -> AbstractContextManager[Session]:
    """A copy in which a hudimerge table has no option but its ordering, and is at rest."""
    if side == "heap":
        return new_copy(template)
    # A read that meets pending records starts the worker.
    return new_copy(template, [AUTO_COMPACT, FIRST_ROW],
                    lambda session: seconds_until_rest(session, data.base_rows))


def set_aside(side: str, session: Session) -> None:
    """Leaves the server nothing to do for this database while another side is timed."""
    if side == "mor":
        session.run("ALTER TABLE trips SET (auto_compact = off)")
    with untimed_session(session.database) as untimed:
        untimed.run("VACUUM (ANALYZE)")


def execute(session: Session, transaction: int) -> None:
    """MERGE fails if another client has just added one of its keys, and is then sent again."""
    while True:
        with suppress(psycopg.errors.UniqueViolation):
            session.run_lightly(f"EXECUTE send ({transaction})")
            return


def send(writers: Sequence[Session], transactions: range) -> float:
    """Each writer takes the next transaction as soon as it is free.  Returns the seconds."""
    unsent = iter(transactions)

    def write(session: Session) -> None:
        for transaction in unsent:
            execute(session, transaction)

    started = time.perf_counter()
    with ThreadPoolExecutor(len(writers)) as pool:
        try:
            list(pool.map(write, writers))
        finally:
            # After an error or an interrupt, this stops the other writers.
            for _ in unsent:
                pass
    return time.perf_counter() - started


@dataclass(frozen=True)
class StockWorkload:
    """One stream and one base.

    The stream is a single table with an index on the transaction's number.  With a table for each
    transaction, the writer's memory would be mostly its catalog caches.
    """

    data: Data
    kind: str = "uniform"
    indexed: bool = False
    transaction_size: int = BATCH
    clients: int = 1

    def transactions(self) -> range:
        return range(math.ceil(self.data.events / self.transaction_size))

    def transaction_number(self) -> str:
        return f"(ts % {self.data.ticks} - {self.data.base_rows}) / {self.transaction_size}"

    def template(self, side: str) -> str:
        def fill(session: Session) -> None:
            self.data.stream(self.kind).load_whole(session)
            session.run(f"CREATE INDEX ON stream (({self.transaction_number()}))", "ANALYZE stream")

        name = f"{self.data.name}_{self.kind}_{self.transaction_size}"
        return self.data.base(METHODS[side], self.indexed,
                              self.data.database(name, "template0", fill))

    def new_table(self, side: str) -> AbstractContextManager[Session]:
        return new_table(self.data, side, self.template(side))

    def statements(self) -> dict[str, str]:
        """What sends transaction $1: for a hudimerge table, and in each spelling for a heap."""
        batch = f"(SELECT * FROM stream WHERE {self.transaction_number()} = $1) AS batch"
        return {"mor": f"INSERT INTO trips SELECT * FROM {batch}",
                **{name: spell(batch)
                   for name, spell in latest(self.data.payload).spellings().items()}}

    @contextmanager
    def writers(self, database: str, label: str) -> Iterator[list[Session]]:
        with ExitStack() as stack:
            sessions = [stack.enter_context(Session(database)) for _ in range(self.clients)]
            for session in sessions:
                session.run(*(PROBE_THE_KEY if label == "MERGE" else []),
                            f"PREPARE send (bigint) AS {self.statements()[label]}")
            yield sessions

    @cache
    def label(self, side: str) -> str:
        """The name of the side's statement, which for a heap is the faster spelling."""
        if side == "mor":
            return side
        each = BATCH // self.transaction_size
        with self.new_table(side) as session, ExitStack() as stack:
            writers = {name: stack.enter_context(self.writers(session.database, name))
                       for name in latest(self.data.payload).spellings()}
            batches = min(BATCHES_IN_RACE, math.ceil(self.data.events / BATCH))
            faster = race(list(writers), batches, lambda name, batch:
                          send(writers[name], self.transactions()[batch * each:][:each]))
        return faster

    @cache
    def final_rows(self) -> int:
        first, key = self.data.base_rows, self.data.key(self.kind)
        with untimed_session("postgres") as session:
            return first + int(session.value(f"""
                SELECT count(DISTINCT {key})
                FROM generate_series({first}::bigint, {self.data.ticks - 1}) AS i
                WHERE {key} >= {first}"""))

    def sustain(self, side: str, hold_snapshot: bool = False) -> Outcome:
        label, rows = self.label(side), self.final_rows() if side == "mor" else 0
        with self.new_table(side) as session, self.writers(session.database, label) as writers:
            with Session(session.database) as holder, watching(session, writers) as usage:
                if hold_snapshot:
                    holder.run("BEGIN ISOLATION LEVEL REPEATABLE READ", FIRST_ROW)
                seconds = send(writers, self.transactions())
                if hold_snapshot:
                    holder.run("COMMIT")
                rest = seconds_until_rest(session, rows) if side == "mor" else 0
            if side == "heap":
                del usage["compaction_megabytes"]
            return Outcome(self.data.fingerprint(session.database),
                           {"seconds": seconds, "sustained": seconds + rest, **usage}, label)


def sustained(trial: Trial, workload: StockWorkload,
              hold_snapshot: bool = False) -> Iterator[Round]:
    return alternate(trial, {"heap": lambda _: workload.sustain("heap", hold_snapshot),
                             "mor": lambda _: workload.sustain("mor", hold_snapshot),
                             "clickhouse": lambda _: peers.clickhouse(workload.data),
                             "rocksdb": lambda _: peers.rocksdb(workload.data)})


def ten_times(trial: Trial) -> Iterator[Round]:
    @cache
    def latest_rows(workload: StockWorkload) -> object:
        return workload.data.latest_rows(workload.template("mor"), ["trips", "stream"])

    def run(data: Data) -> Outcome:
        outcome = StockWorkload(data).sustain("mor")
        check_rows(outcome.rows, latest_rows(StockWorkload(data)))
        return Outcome(None, outcome.measures)

    return alternate(trial, {"1x": lambda _: run(trial.data),
                             "10x": lambda _: run(trial.data.variant("stock_tenfold", 10))})
