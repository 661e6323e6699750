"""A hudimerge table and a heap, both named t, that are given the same statements."""
import copy
from dataclasses import dataclass, field

import psycopg

from support.session import assert_same_rows, values, with_clause

WORDS = ["ash", "Ash", "aspen", "birch", "Cedar", "elm", "fir", "larch", "oak", "yew"]


def document(rng):
    return rng.randbytes(3000).hex() if rng.random() < 0.03 else " ".join(rng.sample(WORDS, 3))


def span(rng):
    low = rng.randrange(100)
    return f"[{low},{low + rng.randint(1, 9)})"


def small_int(rng):
    return rng.randrange(100)


# The columns after id and ts: type, and how to draw a value.
PAYLOAD = {
    "a": ("int", small_int),
    "b": ("text", lambda rng: rng.choice(WORDS)),
    "c": ("numeric", lambda rng: f"{rng.randrange(40) / 4:.2f}"),
    "tags": ("int[]", lambda rng: "{%d,%d}" % (rng.randrange(20), rng.randrange(20))),
    "p": ("point", lambda rng: f"({rng.randrange(100)},{rng.randrange(100)})"),
    "r": ("int4range", span),
    "doc": ("text", document),
}


@dataclass
class Shape:
    """What the statements need to know of the table.  It is rolled back with the table."""

    event_time: bool
    table_type: str
    partitioned: bool = False
    key: tuple = ("id",)
    extras: dict = field(default_factory=dict)  # added column -> whether a record sets it
    indexes: list = field(default_factory=list)

    def options(self):
        return {"ordering": "ts", "table_type": self.table_type, "auto_compact": "off",
                "merge_mode": "event_time" if self.event_time else "commit_time"}

    def columns(self):
        return ["id", "zone", "ts", *PAYLOAD, *(c for c, sent in self.extras.items() if sent)]


def outcome(db, statement):
    try:
        cursor = db.run(statement)
    except psycopg.Error as error:
        if error.sqlstate is None:
            raise
        return error, []
    return cursor.statusmessage, cursor.fetchall() if cursor.description else []


class Refused(Exception):
    """Both tables refused a statement, for the same reason."""


class Twins:
    def __init__(self, script, rng, shape, key_count):
        self.rng, self.shape, self.key_count = rng, shape, key_count
        self.subject, self.twin = script.session("subject"), script.session("twin")
        self.saved_shapes = []  # one for BEGIN, and one for each savepoint
        payload = ", ".join(f"{name} {sql_type}" for name, (sql_type, _) in PAYLOAD.items())
        table = ("CREATE TABLE t "
                 f"(id int PRIMARY KEY, zone int NOT NULL, ts int NOT NULL, {payload})")
        for db in self.subject, self.twin:
            db.run(f"DROP SCHEMA IF EXISTS {db.name} CASCADE; CREATE SCHEMA {db.name}; "
                   f"SET search_path = {db.name}, public")
        partitioning = " PARTITION BY HASH (id)" * shape.partitioned
        self.subject.run(f"{table}{partitioning} USING hudimerge {with_clause(shape.options())}")
        self.twin.run(table + partitioning)
        for n in range(3 * shape.partitioned):
            self.run(f"CREATE TABLE t{n} PARTITION OF t FOR VALUES WITH (MODULUS 3, REMAINDER {n})")

    def leaves(self):
        return ["t0", "t1", "t2"] if self.shape.partitioned else ["t"]

    def run(self, statement, ordered=False):
        """Run a statement on both.  The command tags and rows, or the SQLSTATEs, must agree."""
        got, got_rows = outcome(self.subject, statement)
        want, want_rows = outcome(self.twin, statement)
        if isinstance(got, Exception) or isinstance(want, Exception):
            states = [getattr(result, "sqlstate", None) for result in (got, want)]
            assert states[0] == states[1], f"{statement}\nhudimerge: {got}\nheap: {want}"
            assert not states[0].startswith("42"), f"a fault in the test: {statement}\n{want}"
            raise Refused(statement)
        assert_same_rows(hashable(got_rows), hashable(want_rows), statement, ordered)
        assert got == want, statement
        return got_rows

    def with_settings(self, settings, statement, ordered=False):
        with self.subject.settings(**settings), self.twin.settings(**settings):
            return self.run(statement, ordered)

    def row(self, key=None):
        rng = self.rng
        row = {"id": rng.randrange(self.key_count) if key is None else key,
               "zone": rng.randrange(2), "ts": rng.randrange(20)}
        for column in self.shape.columns()[len(row):]:
            draw = PAYLOAD[column][1] if column in PAYLOAD else small_int
            row[column] = None if rng.random() < 0.1 else draw(rng)
        return row

    def upsert(self, count):
        """Records for the subject; for the twin, the winner of each key by ON CONFLICT."""
        shape, rows, winners = self.shape, [self.row() for _ in range(count)], {}
        for row in rows:
            key = tuple(row[column] for column in shape.key)
            if key not in winners or not shape.event_time or row["ts"] >= winners[key]["ts"]:
                winners[key] = row
        target = f"t ({', '.join(shape.columns())})"
        if self.rng.random() < 0.4:
            self.subject.copy_in(target, [row.values() for row in rows])
        else:
            self.subject.run(f"INSERT INTO {target} VALUES {values(r.values() for r in rows)}")
        assignments = ", ".join(f"{column} = excluded.{column}" for column in shape.columns())
        # An upsert is an INSERT to triggers, so the twin's UPDATE triggers must not fire.
        with self.twin.settings(session_replication_role="replica"):
            self.twin.run(
                f"INSERT INTO {target} VALUES {values(r.values() for r in winners.values())} "
                f"ON CONFLICT ({', '.join(shape.key)}) DO UPDATE SET {assignments}"
                + " WHERE excluded.ts >= t.ts" * shape.event_time)

    def compact(self):
        for leaf in self.leaves():
            self.subject.compact(leaf)

    def merge_runs(self):
        self.subject.merge_runs("t")

    def assert_equal_and_sound(self):
        self.run("SELECT t::text FROM t")
        for leaf in self.leaves():
            self.subject.assert_sound(leaf)
            if not self.in_transaction:  # amcheck refuses an index newer than its snapshot
                self.subject.assert_indexes_sound(leaf)

    @property
    def in_transaction(self):
        return bool(self.saved_shapes)

    def open_level(self):
        """Begin a transaction, or within one a savepoint."""
        level = self.rng.choice(["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
        self.run("SAVEPOINT s" if self.in_transaction else f"BEGIN ISOLATION LEVEL {level}")
        self.saved_shapes.append(copy.deepcopy(self.shape))

    def keep_level(self):
        if self.in_transaction:
            self.saved_shapes.pop()
            self.run("RELEASE s" if self.in_transaction else "COMMIT")

    def undo_level(self):
        if self.in_transaction:
            self.shape = self.saved_shapes.pop()
            self.run("ROLLBACK TO s; RELEASE s" if self.in_transaction else "ROLLBACK")


def hashable(rows):
    return [tuple(map(str, row)) for row in rows]
