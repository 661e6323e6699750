"""Dropping the extension, which needs a database of its own."""
from support.session import Session


def test_cascade_takes_a_partitioned_table_with_history(scratch_database):
    with Session(dbname=scratch_database) as db:
        db.run("""CREATE TABLE p (k int PRIMARY KEY) PARTITION BY LIST (k) USING hudimerge
                      WITH (history_retention = '1 day');
                  CREATE TABLE p0 PARTITION OF p DEFAULT;
                  INSERT INTO p VALUES (1)""")
        db.run("DROP EXTENSION hudimerge CASCADE")
        assert db.value("SELECT to_regclass('p0')") is None
