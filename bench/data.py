"""The benchmark's data: made once from a seed, kept in files and in template databases."""

from dataclasses import dataclass
from pathlib import Path

from server import Session, copy_database

SEED = 1
BATCH = 10_000
ROWS_PER_DRIVER = 10
PAYLOAD = ("rider", "driver", "fare", "city")
COLUMNS = "ts, uuid, " + ", ".join(PAYLOAD)
DEFINITION = "ts bigint, uuid uuid, rider text, driver text, fare float8, city text"


def uuid_of(key: str) -> str:
    return f"md5(({key})::text)::uuid"


def draw(purpose: str, limit: object) -> str:
    """SQL for a number below 'limit' that depends only on the seed, the purpose and record i."""
    salt = int.from_bytes(purpose.encode()[:6], "big") + (SEED << 48)
    return f"(hashint8extended(i, {salt}) & 9223372036854775807) % ({limit})"


def fingerprint(session: Session, source: str = "trips") -> object:
    """The number of rows and the sum of their hashes."""
    return session.rows(
        f"SELECT count(*), sum(hash_record_extended(ROW({COLUMNS}), 0)) FROM {source}")


@dataclass(frozen=True)
class Stream:
    """Events, in files of one transaction each."""

    files: list[Path]
    events: int
    definition: str

    def load_batches(self, session: Session) -> list[str]:
        """Returns the names of tables that hold a transaction's events each."""
        tables = [f"batch_{number}" for number in range(len(self.files))]
        for table, file in zip(tables, self.files):
            self.load(session, table, [file])
        return tables

    def load_whole(self, session: Session) -> str:
        self.load(session, "stream", self.files)
        return "stream"

    def load(self, session: Session, table: str, files: list[Path]) -> None:
        with session.connection.transaction():
            session.run(f"CREATE UNLOGGED TABLE {table} ({self.definition})",
                        *(f"COPY {table} FROM '{file}' (FORMAT binary, FREEZE)" for file in files))
        # Leaves autovacuum nothing to do to it while the clock runs.  A plan needs little more
        # than the row count, except that grouping the whole stream needs its number of keys.
        session.run(f"ALTER TABLE {table} SET (autovacuum_enabled = off)",
                    f"ANALYZE {table} (uuid)")


class Data:
    """Makes each stream and database at its first use.

    Base rows and events are numbered i = 0, 1, ... in the order in which they arrive.  A record's
    moment is its number, or any earlier one if it is late.  ts is that moment with i as a
    fraction, so that no two records tie and every right answer is the same.
    """

    def __init__(self, scale: float, scratch: Path, name: str = "data") -> None:
        self.scale = scale
        self.scratch = scratch
        self.name = name
        self.base_rows = self.scaled(2_000_000)
        self.events = self.scaled(1_000_000)
        self.uniform_keys = self.scaled(2_200_000)
        self.hot_keys = self.scaled(50_000)
        self.drivers = self.scaled(2_000_000 // ROWS_PER_DRIVER)
        self.ticks = self.base_rows + self.events
        self.streams: dict[str, Stream] = {}
        self.databases: set[str] = set()

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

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
        return ", ".join([f"({moment}) * {self.ticks} + i", uuid_of(key), *values])

    def write_files(self, name: str, record: str, first: int, count: int) -> list[Path]:
        files = []
        with Session("postgres") as session:
            for start in range(first, first + count, BATCH):
                last = min(start + BATCH, first + count) - 1
                files.append(self.scratch / f"{self.name}-{name}-{start}")
                session.run(f"""COPY (SELECT {record}
                                      FROM generate_series({start}::bigint, {last}) AS i)
                                TO '{files[-1]}' (FORMAT binary)""")
        return files

    def make_stream(self, name: str, record: str, first: int, count: int,
                    definition: str = DEFINITION) -> Stream:
        if name not in self.streams:
            files = self.write_files(name, record, first, count)
            self.streams[name] = Stream(files, count, definition)
        return self.streams[name]

    def stream(self, kind: str) -> Stream:
        """One of uniform, hot, deletes and partial.  The last two have uniform's keys."""
        key = draw("key", self.hot_keys if kind == "hot" else self.uniform_keys)
        moment = f"CASE WHEN {draw('late', 5)} = 0 THEN {draw('when', 'i')} ELSE i END"
        record = self.record(key, moment, partial=kind == "partial")
        definition = DEFINITION
        if kind == "deletes":
            record += f", {draw('delete', 20)} = 0"
            definition += ", deleted boolean"
        return self.make_stream(kind, record, self.base_rows, self.events, definition)

    def newer_records(self, percent: int) -> Stream:
        """One winning record each for that share of the base's keys, spread evenly over it."""
        key = f"(i - {self.base_rows}) * {100 // percent}"
        return self.make_stream(f"newer{percent}", self.record(key, "i"), self.base_rows,
                                max(1, self.base_rows * percent // 100))

    def base(self, method: str, indexed: bool = False) -> str:
        """A database with the base rows in a table 'trips' of that access method."""
        name = f"{self.name}_{method}{'_indexed' if indexed else ''}"
        if name not in self.databases:
            copy_database(name, self.base(method) if indexed else "template0")
            with Session(name) as session:
                session.run("SET maintenance_work_mem = '1GB'")
                if indexed:
                    session.run("CREATE INDEX ON trips (driver)", "CREATE INDEX ON trips (ts)")
                else:
                    self.load_base(session, method)
                session.run("VACUUM (FREEZE, ANALYZE) trips")
            self.databases.add(name)
        return name

    def load_base(self, session: Session, method: str) -> None:
        """Rows first and key afterwards, so that both kinds of table have the same pages."""
        rows = self.make_stream("base", self.record("i", "i"), 0, self.base_rows)
        options = ""
        session.run("CREATE EXTENSION pg_prewarm")
        if method == "hudimerge":
            session.run("CREATE EXTENSION hudimerge")
            options = "WITH (ordering = 'ts', auto_compact = off)"
        session.run(f"CREATE TABLE trips ({DEFINITION}) USING {method} {options}",
                    "ALTER TABLE trips ALTER ts SET NOT NULL",
                    *(f"COPY trips FROM '{file}' (FORMAT binary)" for file in rows.files),
                    "ALTER TABLE trips ADD PRIMARY KEY (uuid)")
