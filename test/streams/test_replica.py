"""Random DML on a heap, decoded by wal2json and applied: the replica must equal the source."""
import json
import random

import pytest

from support.seeds import seeds, steps, weighted
from support.session import assert_same_rows, literal, with_clause

TEXTS = ["", " padded ", "null", "back\\slash\\n", "\"quoted\" 'twice'", "line\nfeed\r\ttab\x01",
         "é漢😀", "{a,b}", "__debezium_unavailable_value", "\\x41"]

# The plugin prints NaN and infinite numbers as null, so none is here.
SMALL_VALUES = {
    "smallint": [0, -32768, 32767],
    "bigint": [1, -9223372036854775808, 9007199254740993],
    "numeric": ["0", "1.500", "-0.000000000000000000001", "1" + "0" * 40 + ".1"],
    "numeric(8, 2)": ["0.10", "-999999.99"],
    "real": ["0.1", "-3.4028235e38", "1e-45"],
    "float8": ["0.1", "1.7976931348623157e308", "5e-324", "-1.0000000000000002"],
    "boolean": ["t", "f"],
    "text": TEXTS,
    "varchar(40)": TEXTS,
    "char(5)": ["a", " b"],
    "bytea": ["", "\\x00ff5c", "\\x5c7834"],
    "date": ["2030-02-28", "0044-03-15 BC", "infinity"],
    "time": ["00:00", "23:59:59.999999", "24:00"],
    "timetz": ["12:00:00.5+05:45"],
    "timestamp": ["1969-12-31 23:59:59.999999", "12000-01-01", "-infinity"],
    "timestamptz": ["2030-06-01 12:00:00.000001+02", "1800-01-01 00:00+00"],
    "interval": ["1 year -2 mons 3 days -04:05:06.789", "0"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "json": ['{"b": 1,  "b": [2.50]}', "null", '"text"', "1e3"],
    "jsonb": ['{"a": {"b": [1, "\\""]}}', "null", '"text"', "1.50", "[]"],
    "int[]": ["{}", "{1,NULL}", "{{1,2},{3,4}}", "[0:1]={5,6}"],
    "text[]": ['{"a,b",NULL,"NULL","\\\\"}', '{""}'],
    "inet": ["10.0.0.1/8", "::1"],
    "varbit": ["", "0010"],
    "int4range": ["empty", "[1,)"],
    "point": ["(1.5,-2)"],
    "mood": ["sad", "so so"],
    "pair": ['(1,"a b")', "(,)"],
    "positive": [7],
}
TYPES = """CREATE TYPE mood AS ENUM ('sad', 'so so'); CREATE TYPE pair AS (n int, s text);
           CREATE DOMAIN positive AS int CHECK (VALUE > 0)"""

# Each is stored out of line, so the plugin leaves it out of an update that does not set it.
LARGE_VALUES = {
    "text": lambda rng: rng.choice(TEXTS) + "x" * rng.randint(2500, 9000),
    "bytea": lambda rng: "\\x" + rng.randbytes(2500).hex(),
    "jsonb": lambda rng: json.dumps([rng.random() for _ in range(250)]),
    "int[]": lambda rng: "{" + ",".join(str(rng.randrange(99)) for _ in range(700)) + "}",
}

SMALL = {f'"Small {number}"': type_name for number, type_name in enumerate(SMALL_VALUES)}
LARGE = {f"large_{number}": type_name for number, type_name in enumerate(LARGE_VALUES)}
COLUMNS = {"id": "int", "region": "text", **SMALL, **LARGE}
DEFINITION = ", ".join(map(" ".join, COLUMNS.items()))
REGIONS = ["north", "it's"]
IDS = 8


class Source:
    """The table s, and its messages."""

    def __init__(self, db, slot, rng):
        self.db, self.slot, self.rng = db, slot, rng
        self.key = rng.choice(["id", "region, id"])
        db.run(f"""{TYPES}; CREATE TABLE other (id int PRIMARY KEY);
                   CREATE TABLE s ({DEFINITION}, PRIMARY KEY ({self.key}));
                   ALTER TABLE s REPLICA IDENTITY {rng.choice(["DEFAULT", "FULL"])}""")
        for column in LARGE:
            db.run(f"ALTER TABLE s ALTER {column} SET STORAGE external")

    def value(self, column):
        if self.rng.random() < 0.15:
            return "NULL"
        if column in LARGE:
            return literal(LARGE_VALUES[LARGE[column]](self.rng))
        return literal(self.rng.choice(SMALL_VALUES[SMALL[column]]))

    def assignments(self, columns):
        return [f"{column} = {self.value(column)}" for column in columns]

    def some_columns(self):
        return self.rng.sample([*SMALL, *LARGE], self.rng.randint(1, 6))

    def statement(self, key_changes_are_whole):
        rng = self.rng
        some_id = rng.randrange(IDS)
        kind = weighted(rng, {"insert": 30, "update": 30, "move": 15, "delete": 8, "truncate": 2,
                              "other": 3})
        if kind == "insert":
            row = [str(some_id), literal(rng.choice(REGIONS)), *map(self.value, [*SMALL, *LARGE])]
            return f"INSERT INTO s VALUES ({', '.join(row)}) ON CONFLICT DO NOTHING"
        if kind == "update":
            return (f"UPDATE s SET {', '.join(self.assignments(self.some_columns()))} "
                    f"WHERE id {rng.choice(['=', '=', '<'])} {some_id}")
        if kind == "move":
            new_id = rng.randrange(IDS)
            columns = LARGE if key_changes_are_whole else self.some_columns()[1:]
            return (f"UPDATE s SET {', '.join([f'id = {new_id}', *self.assignments(columns)])} "
                    f"WHERE id = {some_id} AND NOT EXISTS (SELECT FROM s WHERE id = {new_id})")
        return {"delete": f"DELETE FROM s WHERE id = {some_id}",
                "truncate": rng.choice(["TRUNCATE s", "TRUNCATE other, s"]),
                "other": f"TRUNCATE other; INSERT INTO other VALUES ({some_id})"}[kind]

    def change(self, transactions, key_changes_are_whole):
        """Run random transactions, and return their messages."""
        for _ in range(transactions):
            statements = [self.statement(key_changes_are_whole)
                          for _ in range(self.rng.randint(1, 4))]
            if self.rng.random() < 0.1:
                statements[0] = f"SAVEPOINT p; {statements[0]}; ROLLBACK TO p"
            end = weighted(self.rng, {"COMMIT": 9, "ROLLBACK": 1})
            self.db.run("; ".join(["BEGIN", *statements, end]))
        return [data for data, in self.db.rows(
            f"""SELECT data FROM pg_logical_slot_get_changes(
                    '{self.slot}', NULL, NULL, 'format-version', '2', 'include-lsn', 'on')""")]


class Replica:
    def __init__(self, source, name, by_position=True):
        self.db, self.rng, self.name = source.db, source.rng, name
        rng = self.rng
        options = {"table_type": rng.choice(["mor", "mor", "cow"]), "auto_compact": "off",
                   "history_retention": "1 day", **({"ordering": "lsn"} if by_position else {})}
        position = f", lsn {rng.choice(['pg_lsn', 'bigint', 'numeric'])}" if by_position else ""
        is_partitioned = rng.random() < 0.3
        self.db.run(f"""CREATE TABLE {name} ({DEFINITION}{position}, PRIMARY KEY ({source.key}))
                        {"PARTITION BY HASH (id)" if is_partitioned else ""}
                        USING hudimerge {with_clause(options)}""")
        for number in range(2 if is_partitioned else 0):
            self.db.run(f"""CREATE TABLE {name}_{number} PARTITION OF {name}
                            FOR VALUES WITH (MODULUS 2, REMAINDER {number})""")

    def apply_batch(self, messages):
        options = literal(json.dumps({"format": "wal2json", "source_table": "public.s"}))
        way = self.rng.choice(["text", "json", "jsonb", "array"])
        if way == "array":
            array = literal(f"[{', '.join(messages)}]")
            return self.db.rows(
                f"SELECT * FROM hudimerge.apply_messages('{self.name}', {array}, {options})")
        self.db.run(f"CREATE TEMP TABLE landed (message {way})")
        with self.db.connection.cursor().copy("COPY landed FROM STDIN") as copy:
            for message in messages:
                copy.write_row([message])
        counts = self.db.rows(
            f"SELECT * FROM hudimerge.apply_changes('{self.name}', 'landed', {options})")
        self.db.run("DROP TABLE landed")
        return counts

    def apply(self, messages):
        """In batches of any size, which need not end with a transaction of the source."""
        while messages:
            size = self.rng.choice([1, 5, 30, len(messages)])
            batch, messages = messages[:size], messages[size:]
            about_s = sum(json.loads(message).get("table") == "s" for message in batch)
            assert self.apply_batch(batch) == [(about_s, len(batch) - about_s, 0)]
            if self.rng.random() < 0.2:
                self.db.compact(self.name)

    def instant(self):
        return self.db.value(f"SELECT hudimerge.current_instant('{self.name}')")

    def assert_equals_source(self):
        texts = ", ".join(f"{column}::text" for column in COLUMNS)
        want = self.db.rows(f"SELECT {texts} FROM s")
        latest = f"""(SELECT (version).* FROM hudimerge.row_history(NULL::{self.name})
                      WHERE valid_to IS NULL) AS latest"""
        for rows in self.name, latest:
            assert_same_rows(self.db.rows(f"SELECT {texts} FROM {rows}"), want, rows)
        self.db.assert_sound(self.name)


@pytest.fixture
def source(database, slot, seed):
    return Source(database.session(), slot, random.Random(seed))


@pytest.mark.parametrize("seed", seeds(3))
def test_in_order_and_twice(source, seed):
    replicas = Replica(source, "by_position"), Replica(source, "by_commit", by_position=False)
    so_far = []
    for _ in range(3):
        messages = source.change(steps(15), key_changes_are_whole=False)
        so_far += messages
        for replica in replicas:
            replica.apply(messages)
            replica.assert_equals_source()

    instant = replicas[0].instant()
    replicas[0].apply(so_far)
    replicas[0].assert_equals_source()
    assert source.db.rows(f"SELECT * FROM hudimerge.cdc('by_position', {instant})") == []


@pytest.mark.parametrize("seed", seeds(3))
def test_shuffled(source, seed):
    replica = Replica(source, "shuffled")
    so_far = []
    for _ in range(3):
        messages = source.change(steps(15), key_changes_are_whole=True)
        so_far += messages
        messages += source.rng.sample(so_far, len(so_far) // 4)
        source.rng.shuffle(messages)
        replica.apply(messages)
        replica.assert_equals_source()
