"""A slice with more records than the worker's memory holds."""
import pytest

from support.session import assert_same_rows, wait_until

ROWS = 30000
SHUFFLED = f"g * 7919 % {ROWS + 11}"


@pytest.mark.parametrize("locked", [False, True])
def test_a_wide_slice_folds_as_a_heap_would(start_server, locked):
    server = start_server(**{"hudimerge.worker_mem": "1MB", "hudimerge.auto_compact": "off"})
    db = server.session()
    db.run(f"""CREATE TABLE t (id int PRIMARY KEY, ts int, v text, gone bool) USING hudimerge
               WITH (ordering = ts, delete_column = gone, compact_after_records = 1000);
               CREATE INDEX ON t (ts);
               CREATE TABLE sent AS
               SELECT {SHUFFLED} AS id, 5 AS ts, md5(g::text) AS v, false AS gone
               FROM generate_series(1, {ROWS}) g;
               INSERT INTO t TABLE sent""")
    db.compact("t")
    db.run("VACUUM FULL t")
    db.run("CLUSTER t USING t_ts_idx; UPDATE t SET ts = 4 WHERE id % 3 = 0")  # dead index entries
    db.run("UPDATE sent SET ts = 4 WHERE id % 3 = 0")

    # Updates, late records, deletes and new keys, some of each in two runs
    for ts, step in (3, 7), (6, 1), (7, 5):
        db.run(f"""WITH batch AS (INSERT INTO sent
                                  SELECT g, {ts}, repeat('x', g % 200), g % 11 = {ts}
                                  FROM generate_series(5000, {ROWS + 5000}, {step}) g RETURNING *)
                   INSERT INTO t TABLE batch""")
    locker = server.session()
    if locked:
        locker.run("BEGIN; SELECT FROM t WHERE id IN (6002, 34002) FOR UPDATE")
    db.run("ALTER SYSTEM SET hudimerge.auto_compact = on")
    db.run("SELECT pg_reload_conf()")
    wait_until(lambda: db.run("SELECT FROM t WHERE id = 1")
               and db.status("t", "pending_records") == 2 * locked, "all that can be is folded")
    locker.close()

    assert_same_rows(db.rows("TABLE t"), db.rows("""
        SELECT * FROM (SELECT DISTINCT ON (id) * FROM sent ORDER BY id, ts DESC) s WHERE NOT gone
        """), "the rows")
    db.assert_sound("t")
    db.assert_indexes_sound("t")
