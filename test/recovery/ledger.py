"""Tables with every kind of state that must survive, and records that reveal whether it did.

Of each table's keys, 1 to 4 have been compacted and 11 to 14 are the same but pending:

    1  an ordinary row              3  a newer row that lies over a tombstone
    2  a tombstone                  4  a row whose column a is older than the row

Keys from 100 up fill several pages, in the base and in the delta.
"""
from support.session import assert_same_rows, values, with_clause

RULE = {"ordering": "ts", "partial_update": "ignore_nulls", "delete_column": "gone",
        "auto_compact": "off"}
TABLES = ["mor", "cow", "parted"]
LEAVES = ["mor", "cow", "parted_0", "parted_1"]

HISTORY = [(1, 10, "a10", "b10", None), (1, 5, "a5", "b5", None),
           (2, 10, "a10", "b10", None), (2, 30, None, None, True),
           (3, 30, None, None, True), (3, 40, None, "b40", None),
           (4, 10, "a10", "b10", None), (4, 30, None, "b30", None)]
ROWS = [(1, 10, "a10", "b10"), (3, 40, None, "b40"), (4, 30, "a10", "b30")]

LATE = [(1, 7, "late", "late", None), (2, 20, "late", "late", None), (3, 20, "late", "late", None),
        (4, 20, "a20", "late", None), (4, 15, "late", "late", None)]
ROWS_AFTER_LATE = [(1, 10, "a10", "b10"), (3, 40, None, "b40"), (4, 30, "a20", "b30")]

LONG = "(SELECT string_agg(md5(g::text), '') FROM generate_series(1, 300) g)"


def shifted(rows, by):
    return [(key + by, *rest) for key, *rest in rows]


def create(db):
    # The dropped column and the rename make a restored table's layout differ from this one's.
    columns = "(junk int, id int PRIMARY KEY, stamp int, a text, b text, gone boolean)"
    for table in TABLES:
        options = {**RULE, "ordering": "stamp", "table_type": "cow" if table == "cow" else "mor"}
        partitioning = "PARTITION BY HASH (id)" * (table == "parted")
        db.run(f"CREATE TABLE {table} {columns} {partitioning} "
               f"USING hudimerge {with_clause(options)}")
        db.run(f"ALTER TABLE {table} DROP junk; ALTER TABLE {table} RENAME stamp TO ts")
        db.run(f"CREATE INDEX ON {table} (ts)")
    for n in 0, 1:
        db.run(f"CREATE TABLE parted_{n} PARTITION OF parted "
               f"FOR VALUES WITH (MODULUS 2, REMAINDER {n})")


def send(db, records):
    for table in TABLES:
        db.run(f"INSERT INTO {table} VALUES {values(records)}")


def compact(db):
    for leaf in LEAVES:
        db.compact(leaf)


def fill(db):
    send(db, HISTORY + [(key, 1, "old", "old", None) for key in range(100, 700)])
    compact(db)
    for record in shifted(HISTORY, 10):
        send(db, [record])
    send(db, [(key, 2, "new", None, None) for key in range(400, 1000)])
    send(db, [(99, 1, db.value(f"SELECT {LONG}"), None, None)])


def assert_rows(db, rows=ROWS):
    want = rows + shifted(rows, 10) + [(99, 1, db.value(f"SELECT {LONG}"), None)]
    want += [(key, 1, "old", "old") for key in range(100, 400)]
    want += [(key, 2, "new", "old" if key < 700 else None) for key in range(400, 1000)]
    for table in TABLES:
        query = f"SELECT id, ts, a, b FROM {table}"
        assert_same_rows(db.rows(query), want, table)
        with db.settings(enable_seqscan="off"):
            assert_same_rows(db.rows(f"{query} ORDER BY id"), want, table, ordered=True)
            oldest = [row for row in want if row[1] == 1]
            assert_same_rows(db.rows(f"{query} WHERE ts = 1"), oldest, table)


def assert_intact(db):
    """The rows are there, and late records show that the rule and what it remembers are too."""
    assert_rows(db)
    send(db, LATE + shifted(LATE, 10))
    assert_rows(db, ROWS_AFTER_LATE)
    compact(db)
    assert_rows(db, ROWS_AFTER_LATE)
    for leaf in LEAVES:
        db.assert_sound(leaf)
