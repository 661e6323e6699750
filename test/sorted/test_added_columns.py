"""Runs are not written again for a new column, so its default must outlast every rewrite."""
import pytest

from sorted_table import create, send, sorted_rows

COUNTS = "SELECT a, b, c, count(*) FROM t GROUP BY 1, 2, 3 ORDER BY 4"


@pytest.mark.parametrize("rewrite", ["VACUUM FULL t", "CLUSTER t USING t_pkey"])
def test_defaults_outlast_a_rewrite(db, rewrite):
    create(db)
    db.run("ALTER TABLE t ADD a text NOT NULL DEFAULT 'first', ADD b int, ADD x int DEFAULT 3")
    db.run("ALTER TABLE t ALTER a SET DEFAULT 'second', ALTER b SET DEFAULT 2")
    db.run("CREATE INDEX ON t (a)")
    db.run(rewrite)
    db.run("ALTER TABLE t DROP x, ADD c numeric DEFAULT 1.5")
    send(db, 1001, 1010)
    want = [("second", 2, 1.5, 10), ("first", None, 1.5, 1000)]
    for command in [rewrite, rewrite, "SELECT hudimerge.compact('t')",
                    "ALTER TABLE t ALTER b TYPE bigint"]:
        db.run(command)
        assert db.rows(COUNTS) == want
        with db.settings(enable_seqscan="off"):
            assert db.value("SELECT count(*) FROM t WHERE a = 'first'") == 1000
    db.assert_sound("t")


def test_cluster_keeps_them_within_its_transaction(db):
    create(db)
    db.run("BEGIN; ALTER TABLE t ADD a int DEFAULT 1; CLUSTER t USING t_pkey")
    assert db.value("SELECT sum(a) FROM t") == 1000
    db.run("ROLLBACK; ALTER TABLE t ADD a int DEFAULT 2")
    assert db.value("SELECT sum(a) FROM t") == 2000 == 2 * sorted_rows(db)


@pytest.mark.parametrize("pending", [0, 1, 100])
def test_an_older_snapshot_gets_the_default_or_fails(database, db, pending):
    create(db)
    send(db, 1, pending, ts=2)
    old = database.session()
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.run("ALTER TABLE t ADD a int DEFAULT 1")
    db.run("VACUUM FULL t")
    if pending:
        assert old.sqlstate("SELECT sum(a) FROM t") == "40001"
    else:
        assert old.value("SELECT sum(a) FROM t") == 1000
    assert db.value("SELECT sum(a) FROM t") == 1000
