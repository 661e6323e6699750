"""Nothing is preloaded, so any statement can be the one that loads the library."""
import pytest

from support.server import Server

SCHEMA = """
    DROP TABLE IF EXISTS t CASCADE;
    CREATE TABLE t (id int PRIMARY KEY, ts int, n int) {partitioning}
        USING hudimerge WITH (ordering = 'ts', auto_compact = 'off', table_type = '{table_type}');
    CREATE INDEX ON t (n);
    CREATE VIEW v AS TABLE t
"""

BEFORE = [(1, 10, 1), (2, 10, 2)]
UPSERTED = [(1, 20, 9), (2, 10, 2), (3, 5, 9)]
RECORDS = "(1, 20, 9), (2, 5, 9), (3, 5, 9)"


@pytest.fixture(scope="module")
def running(template):
    with Server() as server:
        server.copy_of(template).start().session().run("CREATE ROLE inserter LOGIN")
        yield server


@pytest.fixture(params=["mor", "cow", "partitioned"])
def server(running, request):
    """Has a table t, with key 1 in the base and key 2 pending."""
    with running.session() as db:
        partitioned = request.param == "partitioned"
        db.run(SCHEMA.format(partitioning="PARTITION BY LIST (id)" * partitioned,
                             table_type="cow" if request.param == "cow" else "mor"))
        if partitioned:
            db.run("CREATE TABLE part PARTITION OF t DEFAULT")
        db.run("INSERT INTO t VALUES (1, 10, 1), (2, 1, 0); GRANT INSERT ON t TO inserter")
        db.compact("part" if partitioned else "t")
        db.run("VACUUM t")
        db.run("INSERT INTO t VALUES (2, 10, 2)")
    return running


def assert_rows(server, rows):
    with server.session() as db:
        assert db.rows("TABLE t ORDER BY id") == rows
        assert db.rows("SELECT hudimerge.verify(oid) FROM pg_class "
                       "WHERE relname IN ('t', 'part') AND relkind = 'r'") == []


@pytest.mark.parametrize("statement, rows", [
    (f"INSERT INTO t VALUES {RECORDS}", UPSERTED),
    (f"INSERT INTO v VALUES {RECORDS}", UPSERTED),
    (f"WITH w AS (INSERT INTO t VALUES {RECORDS}) SELECT", UPSERTED),
    (f"DO 'BEGIN INSERT INTO t VALUES {RECORDS}; END'", UPSERTED),
    ("UPDATE t SET n = n + 10", [(1, 10, 11), (2, 10, 12)]),
    ("DELETE FROM t WHERE n = 2", [(1, 10, 1)]),
    ("INSERT INTO t VALUES (2, 0, 0), (3, 0, 0) ON CONFLICT (id) DO UPDATE SET n = t.n + 10",
     [(1, 10, 1), (2, 10, 12), (3, 0, 0)]),
    ("INSERT INTO t VALUES (2, 99, 0) ON CONFLICT DO NOTHING", BEFORE),
    ("MERGE INTO t USING (VALUES (2), (3)) s (k) ON id = k WHEN MATCHED THEN DELETE "
     "WHEN NOT MATCHED THEN INSERT VALUES (k, 0, 0)", [(1, 10, 1), (3, 0, 0)]),
    ("TRUNCATE t", []),
    ("VACUUM FULL t", BEFORE),
    ("CLUSTER t USING t_pkey", BEFORE),
    ("REINDEX TABLE t", BEFORE),
    ("ALTER TABLE t ADD x float8 DEFAULT random(); ALTER TABLE t DROP x", BEFORE),
    ("CREATE UNIQUE INDEX ON t (id, n)", BEFORE),
], ids=lambda value: value[:24] if isinstance(value, str) else "")
def test_write(server, statement, rows):
    with server.session() as db:
        db.run(statement)
    assert_rows(server, rows)


def test_copy_from(server):
    with server.session() as db:
        db.copy_in("t", [(1, 20, 9), (2, 5, 9), (3, 5, 9)])
    assert_rows(server, UPSERTED)


def test_own_records_are_read_by_the_second_statement(server):
    with server.session() as db:
        db.run(f"BEGIN; INSERT INTO t VALUES {RECORDS}")
        assert db.rows("TABLE t ORDER BY id") == UPSERTED
    assert_rows(server, BEFORE)


def test_upsert_needs_update(server):
    with server.session(user="inserter") as db:
        assert db.sqlstate(f"INSERT INTO t VALUES {RECORDS}") == "42501"
    assert_rows(server, BEFORE)


@pytest.mark.parametrize("query, rows", [
    ("TABLE t", BEFORE), ("TABLE v", BEFORE), ("SELECT n FROM t WHERE n >= 0", [(1,), (2,)]),
    ("SELECT min(n) FROM t", [(1,)]), ("SELECT * FROM t WHERE id = 2 FOR UPDATE", BEFORE[1:]),
])
def test_read(server, query, rows):
    with server.session() as db:
        db.run("SET enable_seqscan = off")
        assert sorted(db.rows(query)) == rows
