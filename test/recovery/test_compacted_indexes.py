"""Compaction keeps indexes of every shape right, and so does replaying what it logged."""
from support.session import wait_until

SCHEMA = """
    CREATE TABLE t (region text, id int, ts int, n int, label text, tags int[],
                    PRIMARY KEY (region, id) INCLUDE (ts))
        USING hudimerge WITH (ordering = 'ts', auto_compact = off);
    CREATE INDEX ON t (n DESC NULLS LAST, label NULLS FIRST);
    CREATE INDEX ON t (n);
    CREATE INDEX ON t (lower(label)) INCLUDE (n) WHERE n % 2 = 0;
    CREATE INDEX ON t USING gin (tags);
    CREATE INDEX ON t USING brin (ts);
    CREATE TABLE sent (LIKE t)
"""
SEND = """
    WITH records AS (
        INSERT INTO sent
        SELECT 'r' || i % 3, i, {ts}, nullif((i + {ts}) % 7, 0),
               CASE WHEN i % 997 = 0 THEN repeat('long', 550)
                    WHEN i % 5 > 0 THEN 'L' || i * {ts} % 1000 END,
               ARRAY[{ts}, i % 10]
        FROM generate_series({ts}, 12000 + {ts} * 1000, {every}) i RETURNING *)
    INSERT INTO t TABLE records
"""
NEWEST = "SELECT DISTINCT ON (region, id) * FROM sent ORDER BY region, id, ts DESC"


def assert_right(db):
    base = "SELECT * FROM hudimerge.read_optimized(NULL::t) ORDER BY region, id"
    assert db.rows(base) == db.rows(NEWEST)
    assert db.value("""
        SELECT count(bt_index_check(indexrelid, heapallindexed => true))
        FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
        WHERE indrelid = 't'::regclass AND amname = 'btree'""") == 4
    db.run("SET enable_seqscan = off")
    for condition in ["tags @> '{4}'", "ts = 3"]:
        assert (db.value(f"SELECT count(*) FROM t WHERE {condition}")
                == db.value(f"SELECT count(*) FROM ({NEWEST}) newest WHERE {condition}") > 0)


def test_on_primary_and_standby(start_server, new_server):
    primary = start_server(wal_keep_size="256MB", autovacuum="off", maintenance_work_mem="1MB")
    standby = new_server().standby_of(primary).start()
    db, reader = primary.session(), standby.session()
    db.run(SCHEMA)

    # Into empty indexes, then densely, sparsely, and into space that VACUUM has freed.
    for ts, every in enumerate([2, 1, 701, 3], start=1):
        db.run("VACUUM t")
        db.run(SEND.format(ts=ts, every=every))
        db.compact("t")
    position = db.value("SELECT pg_current_wal_flush_lsn()::text")
    wait_until(lambda: reader.value(f"SELECT pg_last_wal_replay_lsn() >= '{position}'"),
               "the standby has caught up")
    assert_right(db)
    assert_right(reader)
