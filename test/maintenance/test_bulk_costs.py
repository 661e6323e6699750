"""Statements on many pending rows: the pages that they touch and what they do, beside a heap."""
import pytest
from support.fixtures import Database
from support.server import IS_SORTED
from support.waiting import outcome

STATEMENTS = {
    "delete": "DELETE FROM {table} WHERE {condition}",
    "update": "UPDATE {table} SET v = v + 1 WHERE {condition}",
    "lock": "SELECT * FROM {table} WHERE {condition} FOR UPDATE",
}


@pytest.fixture(scope="module")
def database(cluster):
    """One for all these tests, as making it takes longer than most of them."""
    yield Database(cluster)
    cluster.close_sessions()


@pytest.fixture
def db(database):
    with database.session() as session:
        yield session


def pages(db, query):
    plan = db.value(f"EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) {query}")[0]
    return sum(part[f"{kind} Blocks"] for part in (plan["Plan"], plan["Planning"])
               for kind in ("Shared Hit", "Shared Read", "Temp Read"))


def send(db, first, last, value):
    rows = f"SELECT g, {value} FROM generate_series({first}, {last}) g"
    db.run(f"INSERT INTO t {rows}; INSERT INTO h {rows} ON CONFLICT (id) DO UPDATE SET v = {value}")


def twins(db, base, kind="int"):
    db.run(f"DROP TABLE IF EXISTS t, h; CREATE TABLE h (id int PRIMARY KEY, v {kind}); "
           f"CREATE TABLE t (LIKE h INCLUDING ALL) USING hudimerge WITH (auto_compact = off)")
    send(db, 1, base, 0)
    db.compact("t")
    db.run("ANALYZE t, h")


def assert_same(db):
    assert db.rows("TABLE t ORDER BY id") == db.rows("TABLE h ORDER BY id")


@pytest.mark.parametrize("rows", [500, 2000])
def test_upsert_does_not_reread_its_earlier_batches(db, rows):
    twins(db, 0, "text")
    db.run(f"CREATE TEMP TABLE source AS SELECT g AS id, repeat('x', 1000) AS v "
           f"FROM generate_series(1, {rows}) g; SET work_mem = '256kB'")
    cost = {table: pages(db, f"SELECT hudimerge.upsert('{table}', 'source', '{{}}')")
            for table in "ht"}
    assert cost["t"] <= 2 * cost["h"] + 1000
    assert_same(db)


# A version in the base costs a page for the scan, and another to find it again.
@pytest.mark.parametrize("rows", [500, 2000])
@pytest.mark.parametrize("state, times", [("new", 5), ("replaced", 7), ("own", 10),
                                          ("compacted", 15)])
def test_many_pending_rows_cost_a_few_times_a_heaps(database, db, state, times, rows):
    times += IS_SORTED * 2
    first = 1 if state == "replaced" else rows + 1
    for name, statement in STATEMENTS.items():
        twins(db, rows)
        if state != "own":
            send(db, first, first + rows - 1, 1)
        db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        if state == "own":
            send(db, first, first + rows - 1, 1)
        if state == "compacted":
            database.watcher.compact("t")
        cost = {table: pages(db, statement.format(table=table, condition=f"id >= {first}"))
                for table in "ht"}
        assert cost["t"] <= (3 if name == "update" else times) * cost["h"] + 1000, name
        assert_same(db)
        db.run("COMMIT")
        assert_same(db)


def half_pending(db):
    """Keys 51 to 100 have a row and a record, and 101 to 200 only a record."""
    twins(db, 100)
    send(db, 51, 200, 1)


@pytest.mark.parametrize("statement", [*STATEMENTS.values(),
                                       "SELECT FROM {table} WHERE {condition} FOR SHARE",
                                       STATEMENTS["update"] + "; " + STATEMENTS["lock"]])
def test_a_bulk_statement_locks_its_rows_as_on_a_heap(database, db, statement):
    half_pending(db)
    db.run("BEGIN")
    for table in "ht":
        db.run(statement.format(table=table, condition="id % 3 <> 0"))
    database.watcher.compact("t")

    # Heap's FOR KEY SHARE waits on a row that was updated and then locked, despite SKIP LOCKED.
    for mode in "KEY SHARE", "SHARE", "UPDATE":
        query = f"SELECT * FROM {{}} WHERE id > 50 ORDER BY id FOR {mode} SKIP LOCKED"
        if mode == "KEY SHARE" and ";" in statement:
            assert database.watcher.rows(query.format("t")) == [(i, 1) for i in range(51, 201, 3)]
            continue
        free = [database.watcher.rows(query.format(table)) for table in "ht"]
        assert free[0] == free[1], mode
    db.run("COMMIT")
    assert_same(db)
    db.assert_sound("t")


@pytest.mark.parametrize("statement", STATEMENTS)
@pytest.mark.parametrize("steps", [
    ["UPDATE {table} SET v = 7 WHERE id IN (90, 190)"],
    ["DELETE FROM {table} WHERE id IN (90, 190)"],
    ["UPDATE {table} SET id = -id WHERE id IN (90, 190)"],
    ["INSERT INTO {table} VALUES (90, 7), (190, 7) {upsert}"],
    ["SELECT hudimerge.compact('t')"],
    ["SELECT hudimerge.compact('t')", "UPDATE {table} SET v = 7 WHERE id IN (90, 190)"],
    ["DELETE FROM {table} WHERE id IN (90, 190)", "SELECT hudimerge.compact('t')"],
])
def test_a_bulk_statement_meets_what_others_do_while_it_runs(database, db, statement, steps):
    """It stops at key 80, by when it has found itself alone in the table."""
    half_pending(db)
    other = database.watcher
    db.run("SET enable_seqscan = off; SET enable_bitmapscan = off")
    condition = ("id > 0 AND CASE WHEN id = 80 THEN pg_advisory_xact_lock(1) IS NOT NULL "
                 "ELSE true END")
    results = []
    for table, upsert in ("h", "ON CONFLICT (id) DO UPDATE SET v = 7"), ("t", ""):
        other.run("SELECT pg_advisory_lock(1)")
        started = database.start(STATEMENTS[statement].format(table=table, condition=condition), db)
        assert started.waited
        for step in steps:
            if table == "t" or "compact" not in step:
                other.run(step.format(table=table, upsert=upsert))
        other.run("SELECT pg_advisory_unlock(1)")
        results.append(started.result())
    assert results[0] == results[1]
    assert_same(db)


@pytest.mark.parametrize("statement", [
    "DELETE FROM {table} x USING generate_series(1, 400) g WHERE x.id = g / 2 RETURNING id",
    "UPDATE {table} x SET v = v + 1 FROM generate_series(1, 400) g WHERE x.id = g / 2 RETURNING id",
    "UPDATE {table} SET id = -id RETURNING *",
])
def test_a_bulk_statement_writes_each_row_once(db, statement):
    half_pending(db)
    heap = outcome(db, statement.format(table="h"))
    assert len(heap) == 200
    assert outcome(db, statement.format(table="t")) == heap
    assert_same(db)
    db.compact("t")
    assert_same(db)
