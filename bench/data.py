"""The benchmark's data: made once from a seed, kept in files and in template databases."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from server import Session, copy_database, untimed_session

SEED = 1
BATCH = 10_000
ROWS_PER_DRIVER = 10
PAYLOAD = ("rider", "driver", "fare", "city")
COLUMNS = "ts, uuid, " + ", ".join(PAYLOAD)
DEFINITION = "ts bigint, uuid uuid, rider text, driver text, fare float8, city text"
# The types that the further columns of a wide table take in turn.
FILLER_TYPES = ("int", "float8", "int", "text")


def uuid_of(key: str) -> str:
    return f"md5(({key})::text)::uuid"


def ascending_uuid_of(key: str) -> str:
    return f"lpad(to_hex({key}), 32, '0')::uuid"


def draw(purpose: str, limit: object) -> str:
    """SQL for a number below 'limit' that depends only on the seed, the purpose and record i."""
    salt = int.from_bytes(purpose.encode()[:6], "big") + (SEED << 48)
    return f"(hashint8extended(i, {salt}) & 9223372036854775807) % ({limit})"


@dataclass(frozen=True)
class Stream:
    """Events, in files of one transaction each."""

    name: str
    files: list[Path]
    events: int
    definition: str

    def batches(self) -> list[str]:
        """The tables that load_batches() makes, which hold a transaction's events each."""
        return [f"{self.name}_{number}" for number in range(len(self.files))]

    def inserts(self, table: str = "trips") -> list[str]:
        return [f"INSERT INTO {table} SELECT * FROM {batch}" for batch in self.batches()]

    def load_batches(self, session: Session) -> None:
        for table, file in zip(self.batches(), self.files):
            self.load(session, table, [file])

    def load_whole(self, session: Session) -> str:
        self.load(session, "stream", self.files)
        return "stream"

    def load(self, session: Session, table: str, files: list[Path]) -> None:
        # Leaves autovacuum nothing to do to it while the clock runs.  A plan needs little more
        # than the row count, except that grouping the whole stream needs its number of keys.
        with session.connection.transaction():
            session.run(f"""CREATE UNLOGGED TABLE {table} ({self.definition})
                            WITH (autovacuum_enabled = off)""",
                        *(f"COPY {table} FROM '{file}' (FORMAT binary, FREEZE)" for file in files),
                        f"ANALYZE {table} (uuid)")


class Data:
    """Makes each stream and database at its first use.

    Base rows and events are numbered i = 0, 1, ... in the order in which they arrive.  A record's
    moment is its number, or any earlier one if it is late.  ts is that moment with i as a
    fraction, so that no two records tie and every right answer is the same.
    """

    def __init__(self, scale: float, scratch: Path, layout: str, name: str = "data",
                 columns: int = 6, partitions: int = 0, rows: int = 2_000_000,
                 events: int = 1_000_000, ascending: bool = False) -> None:
        self.scale = scale
        self.layout = layout
        self.scratch = scratch
        self.name = name
        self.partitions = partitions
        self.full_size = rows, events
        self.uuid_of = ascending_uuid_of if ascending else uuid_of
        self.base_rows = self.scaled(rows)
        self.events = self.scaled(events)
        self.uniform_keys = self.scaled(rows * 11 // 10)
        self.hot_keys = self.scaled(50_000)
        self.drivers = self.scaled(rows // ROWS_PER_DRIVER)
        self.ticks = self.base_rows + self.events
        self.fillers = {f"c{number}": FILLER_TYPES[number % len(FILLER_TYPES)]
                        for number in range(2 + len(PAYLOAD), columns)}
        self.payload = (*PAYLOAD, *self.fillers)
        self.definition = ", ".join([DEFINITION, *map(" ".join, self.fillers.items())])
        self.row_hash = f"hash_record_extended(ROW(ts, uuid, {', '.join(self.payload)}), 0)"
        self.streams: dict[str, Stream] = {}
        self.databases: set[str] = set()
        self.variants: dict[str, Data] = {}

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def variant(self, name: str, size: float, columns: int = 6, partitions: int = 0,
                ascending: bool = False) -> "Data":
        return self.variants.setdefault(name, Data(self.scale * size, self.scratch, self.layout,
                                                   name, columns, partitions, *self.full_size,
                                                   ascending))

    def fingerprint_query(self, source: str) -> str:
        return f"SELECT count(*), sum({self.row_hash}) FROM {source}"

    def fingerprint(self, database: str, source: str = "trips") -> object:
        with untimed_session(database) as session:
            return session.rows(self.fingerprint_query(source))

    def latest_rows(self, database: str, tables: list[str]) -> object:
        """The fingerprint of each key's latest record, for a side with no heap to agree with."""
        records = " UNION ALL ".join(f"TABLE {name}" for name in tables)
        with untimed_session(database) as session:
            return session.rows(f"""SELECT count(*), sum(hash)
                                    FROM (SELECT DISTINCT ON (uuid) {self.row_hash} AS hash
                                          FROM ({records}) AS records
                                          ORDER BY uuid, ts DESC) AS latest""")

    def record(self, key: str, moment: str, partial: bool = False) -> str:
        payload = {
            "rider": f"'rider-' || {draw('rider', self.base_rows)}",
            "driver": f"'driver-' || {draw('driver', self.drivers)}",
            # Quarters add up exactly, in any order.
            "fare": f"({draw('fare', 400)})::float8 / 4",
            "city": f"'city-' || {draw('city', 100)}",
        }
        values = [f"CASE WHEN {draw('?' + column, 2)} = 0 THEN {value} END" if partial else value
                  for column, value in payload.items()]
        values += [f"((i * {number}) % 997)::{type_name}"
                   for number, type_name in enumerate(self.fillers.values(), 1)]
        return ", ".join([f"({moment}) * {self.ticks} + i", self.uuid_of(key), *values])

    def make_stream(self, name: str, record: str, first: int, count: int,
                    more_columns: str = "") -> Stream:
        def write_file(start: int) -> Path:
            file = self.scratch / f"{self.name}-{name}-{start}"
            last = min(start + BATCH, first + count) - 1
            with Session("postgres") as session:
                session.run(f"""COPY (SELECT {record}
                                      FROM generate_series({start}::bigint, {last}) AS i)
                                TO '{file}' (FORMAT binary)""")
            return file

        if name not in self.streams:
            with ThreadPoolExecutor(4) as pool:
                files = list(pool.map(write_file, range(first, first + count, BATCH)))
            self.streams[name] = Stream(name, files, count, self.definition + more_columns)
        return self.streams[name]

    def key(self, kind: str) -> str:
        """SQL for the number of event i's key.  The base has those below base_rows."""
        key = draw("key", self.hot_keys if kind == "hot" else self.uniform_keys)
        if kind == "ascending":
            new_key = f"i - (i - {self.base_rows}) / 20"
            key = f"""CASE WHEN (i - {self.base_rows}) % 20 = 19 THEN {draw('key', new_key)}
                      ELSE {new_key} END"""
        return key

    def event(self, kind: str) -> str:
        """SQL for the columns of event i of a stream."""
        moment = f"CASE WHEN {draw('late', 5)} = 0 THEN {draw('when', 'i')} ELSE i END"
        return self.record(self.key(kind), moment, partial=kind == "partial")

    def stream(self, kind: str) -> Stream:
        """One of uniform, hot, ascending, deletes and partial.  The last two have uniform keys."""
        record = self.event(kind)
        more_columns = ""
        if kind == "deletes":
            record += f", {draw('delete', 20)} = 0"
            more_columns = ", deleted boolean"
        return self.make_stream(kind, record, self.base_rows, self.events, more_columns)

    def newer_records(self, count: int, after: int = 0) -> Stream:
        """Records that win over the base and the first 'after' events, spread over its keys."""
        first = self.base_rows + after
        key = f"(i - {first}) * {self.base_rows // count}"
        return self.make_stream(f"newer_{count}_{after}", self.record(key, "i"), first, count)

    def percent_of_keys(self, percent: int) -> Stream:
        return self.newer_records(max(1, self.base_rows * percent // 100))

    def database(self, name: str, template: str, fill: Callable[[Session], object]) -> str:
        if name not in self.databases:
            copy_database(name, template)
            with untimed_session(name) as session:
                fill(session)
            self.databases.add(name)
        return name

    def empty(self) -> str:
        """A database with the extensions and no table."""
        return self.database("empty", "template0", lambda session: session.run(
            "CREATE EXTENSION pg_prewarm", "CREATE EXTENSION hudimerge"))

    def base(self, method: str, indexed: bool = False, template: str | None = None) -> str:
        """A database with the base rows in a table 'trips' of that access method."""
        plain = self.database(f"{template or self.name}_{method}", template or "template0",
                              lambda session: self.load_base(session, method))
        if not indexed:
            return plain

        def add_indexes(session: Session) -> None:
            session.run("CREATE INDEX ON trips (driver)", "CREATE INDEX ON trips (ts)")
            session.run(*self.sort_base(method))

        return self.database(f"{plain}_indexed", plain, add_indexes)

    def base_and_batches(self, method: str, stream: Stream, indexed: bool = False) -> str:
        base = self.base(method, indexed)
        return self.database(f"{base}_{stream.name}", base, stream.load_batches)

    def load_base(self, session: Session, method: str) -> None:
        """Rows first and key afterwards, so that a heap base has the same pages as a heap."""
        rows = self.make_stream("base", self.record("i", "i"), 0, self.base_rows)
        clauses = "PARTITION BY HASH (uuid)" if self.partitions else ""
        session.run("CREATE EXTENSION pg_prewarm")
        if method == "hudimerge":
            session.run("CREATE EXTENSION hudimerge")
            clauses += " USING hudimerge WITH (ordering = 'ts', auto_compact = off)"
        with session.connection.transaction():
            session.run(
                f"CREATE TABLE trips ({self.definition}) {clauses}",
                "ALTER TABLE trips ALTER ts SET NOT NULL",
                *(f"""CREATE TABLE trips_{number} PARTITION OF trips
                      FOR VALUES WITH (MODULUS {self.partitions}, REMAINDER {number})"""
                  for number in range(self.partitions)),
                *(f"COPY trips FROM '{file}' (FORMAT binary, FREEZE {not self.partitions})"
                  for file in rows.files))
        session.run("ALTER TABLE trips ADD PRIMARY KEY (uuid)")
        session.run(*self.sort_base(method))
        session.run("VACUUM (FREEZE, ANALYZE)")

    def sort_base(self, method: str) -> list[str]:
        """These leave a sorted base with all the rows, and without the space of earlier runs."""
        is_sorted = method == "hudimerge" and self.layout == "sorted"
        return ["SELECT hudimerge.compact('trips')", "VACUUM FULL trips"] if is_sorted else []
