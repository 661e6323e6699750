"""ANALYZE, auto-analyze and the planner's estimate, with records pending."""
import pytest
from pytest import approx

from support.server import IS_SORTED, heap_base_only
from support.session import wait_until

OPTIONS = "delete_column = 'gone', auto_compact = off"
COLUMNS = "id int PRIMARY KEY, v int, gone bool"
MANUAL = f"USING hudimerge WITH ({OPTIONS}, autovacuum_enabled = off)"
COMPACT = "SELECT hudimerge.compact('t')"


def create(db, table="t"):
    db.run(f"CREATE TABLE {table} ({COLUMNS}) {MANUAL}")


def send(db, first, last, v, table="t", gone=False):
    db.run(f"INSERT INTO {table} SELECT g, {v}, {gone} FROM generate_series({first}, {last}) g")


def reltuples(db, table="t"):
    return db.value(f"SELECT reltuples FROM pg_class WHERE oid = '{table}'::regclass")


def estimate(db, query="TABLE t"):
    return db.value(f"EXPLAIN (FORMAT json) {query}")[0]["Plan"]["Plan Rows"]


def statistic(db, what, table="t", column="v", inherited=False):
    return db.value(f"""SELECT {what} FROM pg_stats
                        WHERE (tablename, attname, inherited) = ('{table}', '{column}', {inherited})
                     """)


def shares(db, **where):
    return dict(zip(statistic(db, "most_common_vals::text::int[]", **where),
                    statistic(db, "most_common_freqs", **where)))


def activity(db, columns):
    db.run("SELECT pg_stat_force_next_flush()")
    return db.rows(f"SELECT {columns} FROM pg_stat_user_tables WHERE relname = 't'")[0]


def mix(db, unit):
    """Leaves 4, 2 and 4 units of rows with v = 1, 2 and 3: in the base, updated, and new."""
    send(db, 1, 7 * unit, 1)
    db.compact("t")
    send(db, 1, 2 * unit, 2)
    send(db, 2 * unit + 1, 3 * unit, 8, gone=True)
    send(db, 7 * unit + 1, 11 * unit, 9)
    send(db, 7 * unit + 1, 11 * unit, 3)


@pytest.mark.parametrize("command", ["ANALYZE", "VACUUM ANALYZE"])
@pytest.mark.parametrize("count", [10, 5000])
def test_a_table_with_no_base_is_sampled(db, command, count):
    create(db)
    send(db, 1, count, "g % 2")
    db.run(f"{command} t")
    assert reltuples(db) == estimate(db) == count
    assert shares(db) == approx({0: 0.5, 1: 0.5})
    assert statistic(db, "n_distinct", column="id") == -1
    assert statistic(db, "correlation", column="id") == approx(1)


def test_only_merged_rows_are_sampled(db):
    create(db)
    mix(db, 1000)
    db.run("ANALYZE t")
    assert reltuples(db) == reltuples(db, "t_pkey") == estimate(db) == 10000
    assert shares(db) == approx({1: 0.4, 2: 0.2, 3: 0.4})


def test_a_table_whose_rows_are_all_deleted_is_empty(db):
    create(db)
    send(db, 1, 1000, 1)
    db.compact("t")
    send(db, 1, 1000, 1, gone=True)
    db.run("ANALYZE t")
    assert (reltuples(db), estimate(db)) == (0, 1)


def test_a_transaction_samples_its_own_records_and_the_latest_of_others(database, db):
    create(db)
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    send(database.session(), 1, 90, 1)
    send(db, 91, 100, 2)
    db.run("ANALYZE t; ANALYZE t")
    assert reltuples(db) == estimate(db) == 100
    assert shares(db) == approx({1: 0.9, 2: 0.1})


def test_a_compaction_under_way_changes_nothing(database, db):
    create(db)
    mix(db, 1000)
    database.session().run(f"BEGIN; {COMPACT}")
    db.run("ANALYZE t")
    assert reltuples(db) == 10000
    assert shares(db) == approx({1: 0.4, 2: 0.2, 3: 0.4})


def test_a_sample_of_some_blocks_is_in_proportion(db):
    create(db)
    mix(db, 20000)
    db.run("SET default_statistics_target = 2; SET work_mem = '64kB'; ANALYZE t")
    assert reltuples(db) == approx(200000, rel=0.1)
    assert estimate(db) == reltuples(db)
    assert shares(db) == approx({1: 0.4, 3: 0.4}, abs=0.12)


@heap_base_only
def test_pages_without_rows_do_not_skew_the_sample(db):
    db.run(f"CREATE TABLE t ({COLUMNS}) {MANUAL}; ALTER TABLE t SET (fillfactor = 10)")
    send(db, 1, 200000, 1)
    db.compact("t")
    db.run("DELETE FROM t WHERE (ctid::text::point)[0]::int % 10 <> 0")
    db.run("VACUUM (TRUNCATE off) t")
    base = db.value("SELECT count(*) FROM t")
    send(db, 200001, 200000 + base, 2)
    db.run("SET default_statistics_target = 20; ANALYZE t")
    assert reltuples(db) == estimate(db) == approx(2 * base, rel=0.1)
    assert shares(db) == approx({1: 0.5, 2: 0.5}, abs=0.07)


@heap_base_only
def test_little_of_a_large_base_is_read(db):
    db.run(f"CREATE TABLE t ({COLUMNS}) {MANUAL}; ALTER TABLE t SET (fillfactor = 10)")
    send(db, 1, 100000, 1)
    db.compact("t")
    db.run("VACUUM FULL t")
    send(db, 99951, 100050, 2)
    db.run("BEGIN; SET LOCAL default_statistics_target = 1")
    fetched = "SELECT pg_stat_get_xact_blocks_fetched('t'::regclass)"
    before = db.value(fetched)
    db.run("ANALYZE t")
    assert db.value(fetched) - before < 400 < db.value("SELECT pg_relation_size('t') / 8192 / 10")
    assert reltuples(db) == approx(100050, rel=0.03)


def test_expression_indexes_and_extended_statistics_see_pending_rows(db):
    create(db)
    db.run("CREATE INDEX negated ON t ((-v)); CREATE STATISTICS s (mcv) ON v, (id % 4) FROM t")
    send(db, 1, 4000, "g % 4")
    db.run("ANALYZE t")
    assert shares(db, table="negated", column="expr") == approx({-v: 0.25 for v in range(4)})
    assert estimate(db, "SELECT FROM t WHERE v = 1 AND id % 4 = 1") == 1000


@pytest.mark.parametrize("partitioned", [True, False])
def test_a_parent_weighs_its_children_by_their_merged_rows(db, partitioned):
    """One child is compacted, one has no base, one is updated throughout, and one is empty."""
    db.run(f"CREATE TABLE p ({COLUMNS})" + " PARTITION BY RANGE (id)" * partitioned)
    for v, table in enumerate("abcd"):
        create(db, table)
        db.run(f"ALTER TABLE p ATTACH PARTITION {table} FOR VALUES FROM ({v}e5) TO ({v + 1}e5)"
               if partitioned else f"ALTER TABLE {table} INHERIT p")
    send(db, 1, 10000, 1, "a")
    send(db, 200001, 220000, 9, "c")
    db.compact("a")
    db.compact("c")
    send(db, 100001, 120000, 2, "b")
    send(db, 200001, 220000, 3, "c")
    db.run("ANALYZE p")
    assert shares(db, table="p", inherited=True) == approx({1: 0.2, 2: 0.4, 3: 0.4}, abs=0.02)
    if partitioned:
        assert reltuples(db, "p") == estimate(db, "TABLE p") - 1 == 50000


def test_a_child_too_small_for_a_share_of_the_sample_is_released(db):
    """Its merged rows are in a temporary file, and the session fails on a warning of a leak."""
    db.run(f"CREATE TABLE p ({COLUMNS})")
    db.run("CREATE TABLE large () INHERITS (p) USING heap WITH (fillfactor = 10)")
    create(db)
    db.run("ALTER TABLE t INHERIT p; ALTER TABLE t ADD wide text")
    send(db, 1, 400000, 1, "large")
    db.run("INSERT INTO t SELECT g, 2, false, repeat('x', 1000) FROM generate_series(1, 150) g")
    db.run("SET default_statistics_target = 1; SET work_mem = '64kB'; ANALYZE p")
    assert shares(db, table="p", inherited=True) == {1: 1}
    assert db.value("SELECT count(*) FROM pg_ls_tmpdir()") == 0


def test_a_parent_with_rows_is_sampled_alone_and_with_its_children(db):
    create(db)
    db.run("CREATE TABLE child () INHERITS (t)")
    send(db, 1, 1000, 1)
    send(db, 1, 3000, 2, "child")
    db.run("ANALYZE t")
    assert shares(db) == {1: 1}
    assert shares(db, inherited=True) == approx({1: 0.25, 2: 0.75})
    db.compact("t")
    assert estimate(db, "TABLE ONLY t") == 1000
    assert activity(db, "n_live_tup") == (1000,)


@pytest.mark.parametrize("base", [0, 20000])
@pytest.mark.parametrize("steps", [
    ["ANALYZE t", COMPACT, "VACUUM t", "VACUUM t", "ANALYZE t"],
    ["ANALYZE t", "VACUUM t", "VACUUM t", COMPACT, "VACUUM t"],
    ["ANALYZE t", "REINDEX TABLE t", COMPACT],
    ["ANALYZE t", "CREATE INDEX ON t (v)", "VACUUM ANALYZE t", COMPACT],
    ["VACUUM ANALYZE t", "VACUUM FULL t", COMPACT],
    ["VACUUM t", "ANALYZE t", COMPACT, "ANALYZE t"],
], ids=lambda steps: ", ".join(steps))
def test_the_estimate_counts_a_new_key_once(db, base, steps):
    create(db)
    send(db, 1, base, 1)
    db.compact("t")
    db.run("VACUUM t")
    send(db, base + 1, base + 30000, 2)
    assert estimate(db) == approx(base + 30000, rel=0.02)
    for step in steps:
        db.run(step)
        assert estimate(db) == approx(base + 30000, rel=0.1), step
    send(db, 100001, 110000, 3)
    assert estimate(db) == approx(base + 40000, rel=0.1)
    db.compact("t")
    assert estimate(db) == approx(base + 40000, rel=0.1)


@pytest.mark.parametrize("base", [0, 20000])
def test_a_compacted_table_that_was_never_analyzed_is_estimated_as_well_as_a_heap(db, base):
    create(db)
    db.run(f"CREATE TABLE twin ({COLUMNS}) USING heap WITH (autovacuum_enabled = off)")
    for table in "t", "twin":
        send(db, 1, base, 1, table)
    db.compact("t")
    db.run("VACUUM t, twin")
    for table in "t", "twin":
        send(db, base + 1, base + 30000, 2, table)
    db.compact("t")
    rows = base + 30000
    assert estimate(db) == approx(rows, abs=abs(estimate(db, "TABLE twin") - rows) + rows * 0.02)


@pytest.mark.parametrize("base", [0, 100])
def test_an_analyze_that_is_rolled_back_does_not_inflate_the_estimate(db, base):
    create(db)
    send(db, 1, base, 1)
    db.compact("t")
    send(db, base + 1, 30000, 2)
    db.run("BEGIN; ANALYZE t; ROLLBACK")
    assert reltuples(db) == 30000
    assert estimate(db) == approx(30000, rel=0.02)
    db.compact("t")
    assert estimate(db) == approx(30000, rel=0.1)


def test_the_estimate_does_not_take_analyzed_updates_for_new_keys(database, db):
    create(db)
    mix(db, 2000)
    for step in "ANALYZE t", "VACUUM t":
        db.run(step)
        assert estimate(db) == estimate(database.session()) == 20000, step
    send(db, 100001, 101000, 4)
    assert estimate(db) == 21000
    db.run("TRUNCATE t")
    send(db, 1, 5000, 1)
    assert estimate(db) == 5000


def test_nothing_is_left_in_the_catalog(db):
    def extra_rows():
        return db.value("SELECT count(*) FROM pg_statistic WHERE staattnum < 0")

    create(db)
    for ending in [COMPACT, "VACUUM FULL ANALYZE t"], ["DROP TABLE t"]:
        send(db, 1, 100, 1)
        db.run("ANALYZE t")
        assert extra_rows() == 1
        assert db.value("SELECT count(*) FROM pg_stats WHERE tablename = 't'") == 3
        for step in ending:
            db.run(step)
        assert extra_rows() == (IS_SORTED and COMPACT in ending)  # its rows are still counted


def test_a_record_counts_as_one_change_when_it_is_sent(db):
    def counts():
        return activity(db, "n_mod_since_analyze, n_live_tup")

    create(db)
    send(db, 1, 1000, 1)
    db.run("BEGIN; SAVEPOINT s")
    send(db, 1, 5000, 2)
    db.run("ROLLBACK TO s; INSERT INTO t VALUES (1, 2), (1, 3); RELEASE s; COMMIT")
    assert counts() == (1002, 0)
    db.run("ANALYZE t")
    assert counts() == (0, 0)
    db.compact("t")
    assert counts() == (0, 1000)

    send(db, 1, 100, 4, gone=True)
    send(db, 901, 1300, 4)
    db.run("UPDATE t SET v = 5 WHERE id = 1300")
    assert counts() == (501, 1001)
    db.run("ANALYZE t")
    db.run(f"BEGIN; {COMPACT}; ROLLBACK")
    db.compact("t")
    assert counts() == (0, 1200)

    db.run("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO t VALUES (2000, 1); COMMIT")
    db.run("BEGIN; INSERT INTO t VALUES (2001, 1); PREPARE TRANSACTION 'analyze'")
    db.run("COMMIT PREPARED 'analyze'")
    assert counts() == (2, 1201)
    db.compact("t")
    assert counts() == (2, 1202)


def test_auto_analyze_follows_a_load(start_server):
    db = start_server(autovacuum="on", autovacuum_naptime=1).session()
    db.run(f"CREATE TABLE t ({COLUMNS}) USING hudimerge WITH ({OPTIONS})")
    send(db, 1, 5000, "g % 2")
    wait_until(lambda: activity(db, "autoanalyze_count") == (1,), "auto-analyze")
    wait_until(lambda: statistic(db, "count(*)") == 1, "its commit")
    assert shares(db) == approx({0: 0.5, 1: 0.5})
    db.compact("t")
    if not IS_SORTED:
        wait_until(lambda: activity(db, "autovacuum_count") == (1,), "autovacuum of the new rows")
    assert activity(db, "autoanalyze_count, n_mod_since_analyze") == (1, 0)
    assert reltuples(db) == estimate(db) == 5000
