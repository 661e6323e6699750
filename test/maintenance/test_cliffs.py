"""However its rows were sent, no kind of plan touches far more pages than it does on a heap."""
import itertools

import pytest

from support import plans
from support.session import wait_until

TIMES, MORE = 10, 500

COLUMNS = "id int PRIMARY KEY, v int, w int, x int, p point, tags int[]"
ROW = ("g, g, g::bigint * 7919 % 100003, nullif(g % 3, 0), point(g % 200, g / 200), "
       "ARRAY[g % 5000]")
BTREES = ["(v)", "(w)", "(x, id)", "((-v))"]
OTHERS = ["USING gist (p)", "USING gin (tags)", "USING spgist (p)", "USING hash (w)",
          "USING brin (v) WITH (pages_per_range = 8)"]

NESTED_LOOP = {**plans.INDEX, **plans.JOINS["nested_loop"]}
MERGE_JOIN = {**plans.INDEX, **plans.JOINS["merge_join"]}

# {old} is a key of the base, and {new} one that was sent last.
BY_BTREES = {
    "planning": ({}, "SELECT * FROM {t} WHERE v = {new} LIMIT 0"),
    "key": ({}, "SELECT * FROM {t} WHERE id = {new}"),
    "key range": ({}, "SELECT * FROM {t} WHERE id BETWEEN {new} AND {new} + 20"),
    "min and max": ({}, "SELECT min(id), max(id), min(v), max(v) FROM {t}"),
    "max past nulls": ({}, "SELECT max(x) FROM {t}"),
    "first keys": ({}, "SELECT * FROM {t} ORDER BY id LIMIT 10"),
    "last keys": ({}, "SELECT * FROM {t} ORDER BY id DESC LIMIT 10"),
    "equality": (plans.INDEX, "SELECT * FROM {t} WHERE v = {new}"),
    "range": (plans.INDEX, "SELECT * FROM {t} WHERE v BETWEEN {new} AND {new} + 20"),
    "range of the base": (plans.INDEX, "SELECT * FROM {t} WHERE v BETWEEN 1 AND 1000"),
    "list": (plans.INDEX, "SELECT * FROM {t} WHERE w IN (1, 7919, 50000, 100000)"),
    "expression": (plans.INDEX, "SELECT * FROM {t} WHERE -v = -{new}"),
    "null": (plans.INDEX, "SELECT * FROM {t} WHERE x IS NULL AND id > {new} LIMIT 10"),
    "next page": (plans.INDEX, "SELECT * FROM {t} WHERE (x, id) > (2, {new}) "
                               "ORDER BY x, id LIMIT 10"),
    "first values": ({}, "SELECT * FROM {t} ORDER BY w LIMIT 10"),
    "last values": ({}, "SELECT * FROM {t} ORDER BY v DESC LIMIT 10"),
    "index only": (plans.INDEX_ONLY, "SELECT v FROM {t} WHERE v BETWEEN {old} AND {old} + 20"),
    "loop by key": (NESTED_LOOP, "SELECT * FROM generate_series(1, {new}, {new} / 50) g "
                                 "JOIN {t} ON id = g"),
    "loop by value": (NESTED_LOOP, "SELECT * FROM generate_series(1, {new}, {new} / 50) g "
                                   "JOIN {t} ON v = g"),
    "merge join": (MERGE_JOIN, "SELECT * FROM {t} a JOIN {t} b ON a.id = b.v LIMIT 20"),
    "join": ({}, "SELECT count(*) FROM {t} a JOIN {t} b ON a.id = b.v"),
    "count": ({}, "SELECT count(*) FROM {t}"),
    "bitmap of keys": (plans.BITMAP, "SELECT * FROM {t} WHERE id IN ({old}, {new})"),
    "bitmap of a key range": (plans.BITMAP, "SELECT * FROM {t} "
                                            "WHERE id BETWEEN {new} AND {new} + 20"),
    "bitmap of a list": (plans.BITMAP, "SELECT * FROM {t} WHERE w IN (1, 7919, 50000, 100000)"),
    "bitmap of the base": (plans.BITMAP, "SELECT * FROM {t} WHERE v BETWEEN 1 AND 1000"),
    "bitmap or": (plans.BITMAP, "SELECT * FROM {t} WHERE v = {new} OR w = 7919 OR id < 9"),
    "bitmap of two conditions": (plans.BITMAP, "SELECT * FROM {t} WHERE v > {new} AND w < 300"),
    "loop of bitmaps": (plans.BITMAP, "SELECT (SELECT sum(w) FROM {t} WHERE v = g) "
                                      "FROM generate_series(1, {new}, {new} / 50) g"),
    "sequential": (plans.SEQUENTIAL, "SELECT count(*) FROM {t}"),
    "tid": ({}, "SELECT * FROM {t} WHERE ctid = '(1,1)'"),
}

# These grow with the pending records and not with the heap's pages: at most so many pages for each.
BY_THE_RECORD = {
    "first row": (0.1, plans.SEQUENTIAL, "SELECT * FROM {t} LIMIT 1"),
    "tid range": (3, {}, "SELECT * FROM {t} WHERE ctid < '(1,1)'"),
    "all by key": (3, plans.INDEX, "SELECT * FROM {t} ORDER BY id"),
    "all by value": (10, plans.INDEX, "SELECT * FROM {t} ORDER BY v"),
    "all by bitmap": (4, plans.BITMAP, "SELECT * FROM {t} WHERE v > 0"),
    "all by parallel bitmap": (9, plans.PARALLEL_SCANS["parallel_bitmap"],
                               "SELECT * FROM {t} WHERE v > 0"),
}

BOX = "box(point({new} % 200, {new} / 200), point({new} % 200 + 2, {new} / 200 - 2))"
BY_OTHERS = {
    "box": (plans.INDEX, "SELECT * FROM {t} WHERE p <@ " + BOX),
    "box of the base": (plans.INDEX, "SELECT * FROM {t} WHERE p <@ box '(0,0),(200,4)'"),
    "box by bitmap": (plans.BITMAP, "SELECT * FROM {t} WHERE p <@ " + BOX),
    "box, index only": (plans.INDEX_ONLY, "SELECT p FROM {t} WHERE p <@ " + BOX),
    "nearest": (plans.INDEX, "SELECT * FROM {t} ORDER BY p <-> point(9, {new} / 200) LIMIT 10"),
    "gin": ({}, "SELECT * FROM {t} WHERE tags @> ARRAY[{new} % 5000]"),
    "hash": (plans.INDEX, "SELECT * FROM {t} WHERE w = 7919"),
    "hash list": (plans.BITMAP, "SELECT * FROM {t} WHERE w IN (1, 7919, 50000)"),
    "brin": (plans.BITMAP, "SELECT * FROM {t} WHERE v = {old}"),
    "loop of gin": (plans.BITMAP, "SELECT (SELECT count(*) FROM {t} WHERE tags @> ARRAY[g]) "
                                  "FROM generate_series(1, 50) g"),
}

BATCHES = {"single rows": 1, "tens": 10, "fifties": 50, "large batches": 5000, "copy": None}


class Twins:
    """A table t with its heap twin h.  Rows go to h all at once, which leaves the same pages."""

    def __init__(self, database, indexes, rows):
        self.database, self.db, self.count = database, database.session(), rows
        self.db.run(f"CREATE TABLE t ({COLUMNS}) USING hudimerge WITH (autovacuum_enabled = off);"
                    f"CREATE TABLE h ({COLUMNS}) WITH (autovacuum_enabled = off)")
        for table in "th":
            self.db.run(f"INSERT INTO {table} SELECT {ROW} FROM generate_series(1, {rows}) g")
        self.db.compact("t")
        for table, index in itertools.product("th", indexes):
            self.db.run(f"CREATE INDEX ON {table} {index}")
        self.db.run("VACUUM ANALYZE t, h")

    def send(self, count, batch):
        first, last = self.count + 1, self.count + count
        rows = f"SELECT {ROW} FROM generate_series({first}, {last}) g"
        self.db.run(f"INSERT INTO h {rows}")
        if batch is None:
            self.db.copy_in("t", self.db.copy_out(f"({rows})"))
        else:
            self.db.run(f"""DO $$ BEGIN FOR b IN {first}..{last} BY {batch} LOOP
                                INSERT INTO t SELECT {ROW}
                                FROM generate_series(b, least(b + {batch - 1}, {last})) g;
                                COMMIT;
                            END LOOP; END $$""")
        self.count = last
        wait_until(lambda: not self.db.value("SELECT hudimerge.compaction_due('t')"),
                   "the worker is at rest")
        assert self.db.status("t", "pending_records") > 0

    def pages(self, db, table, settings, query):
        db.run("SELECT pg_current_xact_id()")  # A new snapshot gains nothing from the last query.
        query = query.format(t=table, old=777, new=self.count - 40)
        with db.settings(**settings):
            [plan] = db.value(f"EXPLAIN (ANALYZE, BUFFERS, TIMING off, FORMAT json) {query}")
        return sum(plan[phase][f"Shared {how} Blocks"]
                   for phase in ("Planning", "Plan") for how in ("Hit", "Read"))

    def cliffs(self, queries):
        """The pages of t and h, for each query that takes too many on a new connection."""
        found = {}
        with self.database.session() as db:
            db.run("SET max_parallel_workers_per_gather = 0")
            for name, query in queries.items():
                heap, subject = (self.pages(db, table, *query) for table in "ht")
                if subject > TIMES * heap + MORE:
                    found[name] = subject, heap
        return found


def hold_a_snapshot(database):
    database.session().run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")


CASES = [*((way, False) for way in BATCHES), ("tens", True)]


@pytest.mark.parametrize("way, old_snapshot", CASES)
def test_btrees_and_table_scans(database, way, old_snapshot):
    twins = Twins(database, BTREES, 5_000)
    if old_snapshot:
        hold_a_snapshot(database)
    found = {}
    for count in 1_000, 5_000:
        twins.send(count, BATCHES[way])
        found[count] = twins.cliffs(BY_BTREES)
    assert found == {1_000: {}, 5_000: {}}


@pytest.mark.parametrize("way, old_snapshot", CASES)
def test_other_indexes(database, way, old_snapshot):
    """The worker folds such a table once 2,000 records are pending, so send fewer."""
    twins = Twins(database, OTHERS, 2_000)
    if old_snapshot:
        hold_a_snapshot(database)
    found = {}
    for count in 400, 1_550:
        twins.send(count, BATCHES[way])
        found[count] = twins.cliffs(BY_OTHERS)
    assert found == {400: {}, 1_550: {}}


def test_what_merges_every_record_does_so_once(database):
    twins = Twins(database, BTREES[:1], 5_000)
    for pending in 3_000, 6_000:
        twins.send(3_000, 50)
        for name, (each, *query) in BY_THE_RECORD.items():
            heap, subject = (twins.pages(twins.db, table, *query) for table in "ht")
            assert subject <= heap + each * pending + MORE, name


def test_a_transaction_that_reads_between_small_batches_keeps_few_runs(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int) USING hudimerge WITH (auto_compact = off)")
    db.run("""DO $$ BEGIN
                FOR batch IN 0..499 LOOP
                  INSERT INTO t SELECT g, batch FROM generate_series(batch * 30, batch * 30 + 39) g;
                  ASSERT (SELECT v FROM t WHERE id = batch * 30) = batch;
                END LOOP;
              END $$""")
    assert db.status("t", "runs") < 150
    assert db.rows("SELECT count(*), sum((v = id / 30)::int) FROM t") == [(15010, 15000)]
    db.assert_sound("t")
