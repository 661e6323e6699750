"""The experiments that write.  Each run of each side starts from a new copy of the base."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from baselines import COLUMN_VERSIONS, LATEST, SOFT_DELETE, Baseline
from data import Data, Stream, fingerprint, uuid_of
from experiment import Outcome, Side
from server import InvalidRun, PeakMemory, Session, pgbench, scratch_copy

CLIENTS = 8
# Left alone, the planner reads the whole table for each MERGE, which takes four times as long.
PROBE_THE_KEY = ["SET enable_hashjoin = off", "SET enable_mergejoin = off"]
AUTO_COMPACT = "ALTER TABLE trips RESET (auto_compact)"

# The kind of stream -> its baseline, and what makes the hudimerge table give the same rows.
RULES: dict[str, tuple[Baseline, list[str]]] = {
    "uniform": (LATEST, []),
    "hot": (LATEST, []),
    "deletes": (SOFT_DELETE, ["ALTER TABLE trips ADD deleted boolean",
                              "ALTER TABLE trips SET (delete_column = 'deleted')"]),
    "partial": (COLUMN_VERSIONS, ["ALTER TABLE trips SET (partial_update = 'ignore_nulls')"]),
}


@contextmanager
def prepared(template: str, setup: Sequence[str],
             load: Callable[[Session], list[str]] = lambda _: []) -> Iterator[
                 tuple[Session, list[str]]]:
    """Yields a new session on a new copy, ready for the clock, and the tables that were loaded."""
    with scratch_copy(template) as database:
        with Session(database) as session:
            tables = load(session)
            session.run(*setup)
            session.warm_up_and_checkpoint()
        with Session(database) as session:
            yield session, tables


def send(session: Session, statements: list[str], stream: Stream) -> dict[str, float]:
    wal_before = session.wal_position()
    with PeakMemory(session) as memory:
        seconds = session.seconds(statements)
    return {"seconds": seconds, "megabytes": memory.megabytes,
            "wal": (session.wal_position() - wal_before) / stream.events}


def plain_inserts(batches: list[str], table: str = "trips") -> list[str]:
    return [f"INSERT INTO {table} SELECT * FROM {batch}" for batch in batches]


def compact(session: Session) -> float:
    return session.seconds(["SELECT hudimerge.compact('trips')"])


@dataclass(frozen=True)
class StreamSides:
    """The ways to apply one stream to one base."""

    data: Data
    kind: str
    indexed: bool = False

    def stream(self) -> Stream:
        return self.data.stream(self.kind)

    def by_hand(self, statement: Callable[[str], str]) -> Outcome:
        baseline = RULES[self.kind][0]
        with prepared(self.data.base("heap", self.indexed), baseline.setup,
                      self.stream().load_batches) as (session, batches):
            session.run(*PROBE_THE_KEY)
            measures = send(session, [statement(batch) for batch in batches], self.stream())
            return Outcome(fingerprint(session, baseline.live_rows), measures)

    def append(self) -> Outcome:
        setup = ["CREATE EXTENSION pg_prewarm", "CREATE TABLE appended (LIKE batch_0)"]
        with prepared("template0", setup, self.stream().load_batches) as (session, batches):
            return Outcome(None, send(session, plain_inserts(batches, "appended"), self.stream()))

    def by_extension(self, setup: list[str], finish: Callable[[Session], float]) -> Outcome:
        """'finish' does the work that ingest left, and returns the time that took."""
        with prepared(self.data.base("hudimerge", self.indexed), RULES[self.kind][1] + setup,
                      self.stream().load_batches) as (session, batches):
            measures = send(session, plain_inserts(batches), self.stream())
            with PeakMemory(session) as memory:
                measures["sustained"] = measures["seconds"] + finish(session)
            measures["compaction_megabytes"] = memory.megabytes
            if pending := session.pending_records():
                raise InvalidRun(f"{pending} records were left pending")
            return Outcome(fingerprint(session), measures)

    def mor(self) -> Outcome:
        return self.by_extension([], compact)

    def sides(self) -> dict[str, Side]:
        baseline = RULES[self.kind][0]
        return {
            "ON CONFLICT": lambda _: self.by_hand(baseline.on_conflict),
            "MERGE": lambda _: self.by_hand(baseline.merge),
            "append": lambda _: self.append(),
            "mor": lambda _: self.mor(),
            "background": lambda _: self.by_extension([AUTO_COMPACT], compact),
            "cow": lambda _: self.by_extension(["ALTER TABLE trips SET (table_type = 'cow')"],
                                               lambda _: 0),
        }


def whole_stream_into_heap(data: Data, setup: list[str], statement: str) -> Outcome:
    stream = data.stream("uniform")
    with prepared(data.base("heap"), setup,
                  lambda session: [stream.load_whole(session)]) as (session, _):
        measures = send(session, [statement], stream)
        return Outcome(fingerprint(session), measures)


def upsert_function(data: Data) -> dict[str, Side]:
    return {
        "MERGE": lambda _: whole_stream_into_heap(data, [], LATEST.merge("stream")),
        "upsert()": lambda _: whole_stream_into_heap(
            data, ["CREATE EXTENSION hudimerge"],
            """SELECT hudimerge.upsert('trips', 'stream', '{"ordering": "ts"}')"""),
    }


def ten_times(data: Data) -> dict[str, Side]:
    """The two sizes cannot agree with each other, so each is checked against an untimed MERGE."""
    def side(sized: Data) -> Side:
        expected = whole_stream_into_heap(sized, [], LATEST.merge("stream")).rows

        def run(_: int) -> Outcome:
            outcome = StreamSides(sized, "uniform").mor()
            if outcome.rows != expected:
                raise InvalidRun(f"ended with {outcome.rows}, and MERGE with {expected}")
            return Outcome(None, outcome.measures)
        return run

    return {"1x": side(data), "10x": side(Data(data.scale * 10, data.scratch, "tenfold"))}


def single_rows(data: Data, keys: int, transactions: int) -> dict[str, Side]:
    """Each client's records depend only on the seed, so any interleaving gives the same rows."""
    script = rf"""
        \set n :n + 1
        \set key random(0, {keys - 1})
        \set i {data.base_rows} + :n * {CLIENTS} + :client_id
        \set moment case when random(0, 4) = 0 then random(0, :i) else :i end
        \set ts :moment * {data.ticks} + :i
        INSERT INTO trips AS t
        VALUES (:ts, {uuid_of(":key")}, 'rider-' || :i, 'driver-' || :n, :n, 'city-0')"""
    arguments = ["--protocol=prepared", f"--client={CLIENTS}", "--jobs=2", "--define=n=0",
                 f"--transactions={data.scaled(transactions)}"]

    def side(method: str, setup: list[str], clause: str) -> Side:
        def run(number: int) -> Outcome:
            with prepared(data.base(method), setup) as (session, _):
                seconds = pgbench(session.database, f"{script} {clause};", number, arguments)
                return Outcome(fingerprint(session), {"seconds": seconds})
        return run

    return {"ON CONFLICT": side("heap", [], LATEST.conflict_clause()),
            "mor": side("hudimerge", [AUTO_COMPACT], "")}
