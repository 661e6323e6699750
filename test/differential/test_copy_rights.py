"""COPY needs the same rights as an upsert.  pgTAP checks the rest, but cannot send COPY data."""
import psycopg
import pytest


@pytest.mark.parametrize("partitioned", [False, True])
def test_copy_needs_update(script, partitioned):
    db = script.session()
    db.run("BEGIN; CREATE ROLE regress_loader")
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, n int) {'PARTITION BY LIST (id)' * partitioned} "
           "USING hudimerge")
    if partitioned:
        db.run("CREATE TABLE part PARTITION OF t DEFAULT")
    db.run("INSERT INTO t VALUES (1, 1); GRANT INSERT ON t TO regress_loader")
    db.run("SAVEPOINT s; SET ROLE regress_loader")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.copy_in("t", [(1, 2)])
    db.run("ROLLBACK TO s; GRANT UPDATE ON t TO regress_loader; SET ROLE regress_loader")
    db.copy_in("t", [(1, 3)])
    db.run("RESET ROLE")
    assert db.rows("TABLE t") == [(1, 3)]
    db.run("ROLLBACK")
