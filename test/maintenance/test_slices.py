"""Slices of a round: with more records than memory holds, and with merges between them."""
import pytest

from support.server import heap_base_only
from support.session import assert_same_rows, wait_until

ROWS = 30000
SHUFFLED = f"g * 7919 % {ROWS + 11}"


@pytest.mark.parametrize("locked", [False, True])
@heap_base_only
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
    wait_until(lambda: db.run("SELECT pg_current_xact_id() FROM t WHERE id = 1")  # calls a worker
               and db.status("t", "pending_records") == 2 * locked, "all that can be is folded")
    locker.close()

    assert_same_rows(db.rows("TABLE t"), db.rows("""
        SELECT * FROM (SELECT DISTINCT ON (id) * FROM sent ORDER BY id, ts DESC) s WHERE NOT gone
        """), "the rows")
    db.assert_sound("t")
    db.assert_indexes_sound("t")


def test_a_slice_leaves_the_later_records_of_a_run_with_a_barrier(start_server):
    """With no worker, each commit of a record takes one step of compaction."""
    db = start_server(**{"hudimerge.max_workers": 0, "hudimerge.max_slice_keys": 4}).session()
    db.run("""CREATE TABLE t (id int PRIMARY KEY, n numeric) USING hudimerge
              WITH (column_merge = 'n: sum', compact_after_records = 10);
              INSERT INTO t SELECT g, 1 FROM generate_series(1, 40) g""")

    def step_until(condition):
        wait_until(lambda: db.run("INSERT INTO t VALUES (1, 0)") and db.value(
            f"SELECT count(*) > 0 FROM hudimerge.read_optimized(NULL::t) WHERE {condition}"),
            "compaction gets there")

    step_until("id = 1")
    db.run("UPDATE t SET n = 5 WHERE id = 40")
    db.run("INSERT INTO t VALUES (38, 10)")
    with db.settings(**{"hudimerge.pack_after_records": 1}):
        db.run("SELECT hudimerge.merge_runs('t')")
    step_until("id = 39")
    assert db.rows("SELECT * FROM t WHERE id >= 38 ORDER BY id") == [(38, 11), (39, 1), (40, 5)]
