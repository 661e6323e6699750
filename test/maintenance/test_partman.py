"""pg_partman, which makes a partition with CREATE TABLE ... LIKE and ATTACH PARTITION."""
import pytest

RULE = "USING hudimerge WITH (ordering = ts, delete_column = gone)"


@pytest.fixture(params=["heap", "hudimerge"])
def partman(db, request):
    if db.sqlstate("CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman"):
        pytest.skip("needs pg_partman")
    db.run(f"SET default_table_access_method = {request.param}")
    return db


def create_parent(db, column, interval):
    before_5 = db.value("SELECT extversion < '5' FROM pg_extension WHERE extname = 'pg_partman'")
    native = "'native', " if before_5 else ""
    db.run(f"SELECT partman.create_parent('public.t', '{column}', {native}'{interval}')")


def assert_all_have_the_rule(db):
    assert db.rows("""
        SELECT relid::text FROM pg_partition_tree('t')
        WHERE hudimerge.options(relid) IS DISTINCT FROM hudimerge.options('t')""") == []
    db.assert_sound("t")


def placed(db):
    return db.rows("SELECT tableoid::regclass::text, id, ts FROM t ORDER BY id")


def test_partitions_by_id(partman):
    db = partman
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, ts int, gone bool) PARTITION BY RANGE (id) {RULE}")
    create_parent(db, "id", 10)

    # The next partitions are made ahead of the rows, and take their tombstones from the default.
    db.run("INSERT INTO t VALUES (1, 20, false), (2, 20, true), (45, 20, false), (55, 20, true)")
    db.run("SELECT partman.run_maintenance()")
    db.run("INSERT INTO t VALUES (1, 10), (2, 10), (55, 10), (56, 10)")
    assert placed(db) == [("t_p0", 1, 20), ("t_p40", 45, 20), ("t_p50", 56, 10)]

    db.run("INSERT INTO t VALUES (1000, 20, false), (1001, 20, true), (2000, 20, true)")
    assert db.value("SELECT partman.partition_data_id('public.t')") == 1
    db.run("INSERT INTO t VALUES (1000, 10), (1001, 10), (2000, 10)")
    assert placed(db)[3:] == [("t_p1000", 1000, 20)]
    assert_all_have_the_rule(db)

    db.run("UPDATE partman.part_config SET retention = '980'")
    db.run("SELECT partman.run_maintenance()")
    assert [row[1] for row in placed(db)] == [45, 56, 1000]
    db.run("INSERT INTO t_p0 VALUES (2, 10)")
    assert db.rows("SELECT id, ts FROM t_p0") == [(1, 20)]

    db.run("UPDATE partman.part_config SET retention = '100', retention_keep_table = false")
    db.run("SELECT partman.run_maintenance()")
    assert placed(db) == [("t_p1000", 1000, 20)]
    assert db.value("SELECT to_regclass('t_p40')") is None
    assert_all_have_the_rule(db)


def test_partitions_by_time(partman):
    db = partman
    db.run(f"""CREATE TABLE t (id int, day date, ts int, gone bool, PRIMARY KEY (id, day))
               PARTITION BY RANGE (day) {RULE}""")
    create_parent(db, "day", "1 day")
    db.run("INSERT INTO t VALUES (1, '2001-02-03', 20, false), (2, '2001-02-03', 20, true)")
    assert db.value("SELECT partman.partition_data_time('public.t')") == 1
    db.run("INSERT INTO t VALUES (1, '2001-02-03', 10), (2, '2001-02-03', 10)")
    [(partition, *row)] = placed(db)
    assert partition.startswith("t_p2001") and row == [1, 20]
    assert_all_have_the_rule(db)
