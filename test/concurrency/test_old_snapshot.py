"""A transaction that compacts keeps to its snapshot."""
import pytest


@pytest.mark.parametrize("function", ["compact", "merge_runs"])
def test_compacting_shows_no_later_run(database, db, function):
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int) USING hudimerge WITH (auto_compact = off)")
    db.run("INSERT INTO t SELECT g, 1 FROM generate_series(1, 100) g")
    old = database.session()
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    db.run("INSERT INTO t SELECT g, 2 FROM generate_series(1, 100) g")
    old.run(f"SELECT hudimerge.{function}('t')")
    assert old.value("SELECT sum(n) FROM t") == 100
    old.run("COMMIT")
    assert old.value("SELECT sum(n) FROM t") == 200
    db.assert_sound("t")
