"""Dropping the extension, which needs a database of its own."""
import pytest

from support.session import Session
from support.waiting import Started


@pytest.fixture(autouse=True)
def extension(scratch_database):
    with Session(dbname=scratch_database) as db:
        db.run("CREATE EXTENSION IF NOT EXISTS hudimerge")


def test_cascade_takes_a_partitioned_table_with_history(scratch_database):
    with Session(dbname=scratch_database) as db:
        db.run("""CREATE TABLE p (k int PRIMARY KEY) PARTITION BY LIST (k) USING hudimerge
                      WITH (history_retention = '1 day');
                  CREATE TABLE p0 PARTITION OF p DEFAULT;
                  INSERT INTO p VALUES (1)""")
        db.run("DROP EXTENSION hudimerge CASCADE")
        assert db.value("SELECT to_regclass('p0')") is None


def test_cascade_locks_the_tables_before_their_side_tables(scratch_database):
    with Session(dbname=scratch_database) as db, Session(dbname=scratch_database) as writer:
        db.run("CREATE TABLE t (k int PRIMARY KEY) USING hudimerge")
        writer.run("BEGIN; LOCK TABLE t IN ROW EXCLUSIVE MODE")
        dropping = Started(writer, db, "DROP EXTENSION hudimerge CASCADE")
        writer.run("INSERT INTO t VALUES (1); COMMIT")
        assert dropping.waited and dropping.result() == "DROP EXTENSION"
