"""Scans that merge only some keys must return what a sequential scan does, under every rule."""
import itertools
import random

import pytest

from support import plans
from support.seeds import seeds
from support.session import assert_same_rows

RULES = {
    "whole_records": "delete_column = gone",
    "ignore_nulls": "partial_update = ignore_nulls",
    "late_deletes": "partial_update = ignore_nulls, delete_column = gone",
    "ignore_defaults": "partial_update = ignore_defaults, delete_column = gone",
    "column_merge": "column_merge = 'a: max, b: min, h: first'",
}

# Each has one column, since a table would merge on write if merging could mix two of an index's.
INDEXES = ["(a, id)", "(b DESC NULLS LAST, id DESC)", "((c % 50)) WHERE c > 20", "USING hash (h)",
           "USING brin (r) WITH (pages_per_range = 1)", "USING gin (tags)", "USING gin (doc)",
           "USING gist (p)", "USING spgist (word)"]

CONDITIONS = [
    "id = {id}", "id IN ({id}, {n}, {m})", "id BETWEEN {id} AND {id} + 30", "a = {n}", "a < {n}",
    "a IN ({n}, {m}, {n}, 199, NULL)", "a IS NULL AND id < {id}", "(a, id) > (195, {id})",
    "a IN ({n}, {m}) AND id BETWEEN {id} AND {id} + 900", "b IN ({n}, {m}, 0)", "b > 190",
    "(b, id) <= (3, {id})", "b IS NULL AND id IN ({id}, {n})", "c % 50 = {n} / 4 AND c > 20",
    "h = {n}", "h IN ({n}, NULL, {m})", "h = ANY ((SELECT '{{}}')::int[])", "r = {n}",
    "tags && '{{{n},{m}}}'",
    "doc @@ '$.n == {n}'", "doc @@ '$.n'", "p <@ box '({n},0),({n},200)'", "word ^@ 'w{n}'"]

# Loose enough for a row to meet two of them, each by another record.
BROAD = ["a < 20", "b < 20", "h IN (1, 2, 3, 4, 5, 6, 7, 8)", "p << point '(20,0)'", "id < 300"]
BITMAP_AND = {**plans.BITMAP, "cpu_tuple_cost": 0, "random_page_cost": 1}


def send(db, count, keys=2000):
    def sometimes(value):
        return f"CASE WHEN random() < 0.6 THEN {value} END"
    n = "(random() * 200)::int"
    payload = [n] * 5 + [f"ARRAY[{n}]", f"jsonb_build_object('n', {n})", f"point({n}, {n})",
                         f"'w' || {n}"]
    db.run(f"""INSERT INTO t SELECT random() * {keys}, random() * 100, random() < 0.03,
                                    {", ".join(map(sometimes, payload))}
               FROM generate_series(1, {count})""")


def create(db, rule, seed):
    db.run(f"""DROP TABLE IF EXISTS t; SELECT setseed({random.Random(seed).random()});
               CREATE TABLE t (id int PRIMARY KEY, ts int, gone bool, a int, b int DEFAULT 7, c int,
                               h int, r int, tags int[], doc jsonb, p point, word text)
               USING hudimerge WITH (ordering = ts, auto_compact = off, {rule})""")
    for index in INDEXES:
        db.run(f"CREATE INDEX ON t {index}")
    send(db, 3000)
    db.compact("t")
    db.run("VACUUM ANALYZE t")
    for count in 900, 300, 100, 5, 1:
        send(db, count, keys=2200)
    db.run("UPDATE t SET a = a + 1 WHERE id % 97 = 0")
    assert db.status("t", "pending_records") > 1000


def compare(db, query, scans=(plans.BITMAP, plans.INDEX_ONLY), ordered=False):
    with db.settings(**plans.SEQUENTIAL):
        want = db.rows(query)
    for settings in scans:
        db.run("SELECT pg_current_xact_id()")  # so that no overlay is left from the last query
        with db.settings(**settings):
            assert_same_rows(db.rows(query), want, query, ordered)


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("rule", RULES)
def test_conditions_and_their_combinations(script, rule, seed):
    db, rng = script.session(), random.Random(seed)
    create(db, RULES[rule], seed)

    def fill(condition):
        return condition.format(id=rng.randrange(2200), n=rng.randrange(200), m=rng.randrange(200))

    for condition in CONDITIONS:
        compare(db, f"SELECT t::text FROM t WHERE {fill(condition)}")
        either = f"{fill(condition)} OR {fill(rng.choice(CONDITIONS))}"
        compare(db, f"SELECT t::text FROM t WHERE {either}", [plans.SCANS["lossy_bitmap"]])
    for first, second in itertools.combinations(BROAD, 2):
        query = f"SELECT t::text FROM t WHERE {first} AND {second}"
        compare(db, query, [BITMAP_AND])
    with db.settings(**BITMAP_AND):
        assert "BitmapAnd" in str(db.rows("EXPLAIN SELECT * FROM t WHERE a < 20 AND b < 20"))
    for order in "a, id", "a DESC, id DESC":
        compare(db, f"SELECT a, id FROM t WHERE a IN (3, 90, 91, 170) ORDER BY {order}",
                ordered=True)
    compare(db, "SELECT p::text FROM t WHERE p <@ box '(0,0),(40,40)'")
    for where, limit in ("true", 20), ("p >> point '(100,0)'", 20), ("true", "ALL"):
        compare(db, f"SELECT p <-> '(90,90)' FROM t WHERE {where} ORDER BY 1 LIMIT {limit}",
                [plans.INDEX, plans.INDEX_ONLY], ordered=True)

    # Enough passes for the scan to go over to the whole overlay.
    for where in "a = g", "a = g OR id IN (g, 7)", "h = g", "a < 20 AND b = g":
        compare(db, f"SELECT g, (SELECT sum(id) FROM t WHERE {where}) "
                    "FROM generate_series(0, 199) g")
    compare(db, "SELECT t::text FROM t WHERE a < 50 OR h = 7",
            [plans.PARALLEL_SCANS["parallel_bitmap"]])


@pytest.mark.parametrize("rule", ["whole_records", "ignore_nulls"])
def test_a_hash_scan_that_turns_back_meets_the_same_rows(script, rule):
    db = script.session()
    create(db, RULES[rule], 1)
    db.run("INSERT INTO t (id, ts) SELECT id, 1000 FROM t WHERE h = 7 AND id % 2 = 0")
    with db.settings(**plans.INDEX):
        db.run("BEGIN; DECLARE c SCROLL CURSOR FOR SELECT t::text FROM t WHERE h = 7")
        there = db.rows("FETCH ALL c")
        assert there and db.rows("FETCH BACKWARD ALL c") == there[::-1]
        db.run("COMMIT")


def test_an_expression_is_not_tried_on_records_from_before_its_index(script):
    db, old = script.session(), script.session("old")
    db.run("""DROP TABLE IF EXISTS t;
              CREATE TABLE t (id int PRIMARY KEY, v int)
              USING hudimerge WITH (auto_compact = off)""")
    db.run("INSERT INTO t SELECT g, g % 2 FROM generate_series(1, 100) g")
    db.run("INSERT INTO t SELECT g, 5 FROM generate_series(2, 50, 2) g")
    db.run("UPDATE t SET v = 2 WHERE v = 0")
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.run("CREATE INDEX ON t ((10 / v)); CREATE INDEX ON t USING hash ((20 / v))")
    db.run("INSERT INTO t VALUES (101, 5)")
    for session, count in (db, 26), (old, 25):
        for settings in plans.BITMAP, plans.INDEX:
            with session.settings(**settings):
                for where in "10 / v = 2", "20 / v = 4":
                    db.run("SELECT pg_current_xact_id()")
                    assert session.value(f"SELECT count(*) FROM t WHERE {where}") == count


@pytest.mark.parametrize("scan", ["bitmap", "index"])
@pytest.mark.parametrize("fillfactor", [50, 100])
def test_a_row_written_under_an_old_snapshot_is_returned_once(script, fillfactor, scan):
    """The snapshot sees the version from before a compaction as well as its own."""
    db, old = script.session(), script.session("old")
    db.run(f"""DROP TABLE IF EXISTS t;
               CREATE TABLE t (id int PRIMARY KEY, a int, h int, v int)
               USING hudimerge WITH (auto_compact = off, fillfactor = {fillfactor});
               CREATE INDEX ON t (a); CREATE INDEX ON t USING hash (h)""")
    db.run("INSERT INTO t SELECT g, g, g, 0 FROM generate_series(1, 1000) g")
    db.compact("t")
    db.run("INSERT INTO t VALUES (500, 500, 500, 1)")
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.compact("t")
    old.run("UPDATE t SET v = v + 1 WHERE id = 500")
    with old.settings(**plans.SCANS[scan]):
        for column in "id", "a", "h":
            assert old.rows(f"SELECT v FROM t WHERE {column} = 500") == [(2,)]
        assert old.rows("SELECT count(*), sum(v) FROM t WHERE a > 0") == [(1000, 2)]
