"""WHERE CURRENT OF finds the cursor's row after an UPDATE has given it another key."""
import pytest

SHIFT = "UPDATE t SET id = 9 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2"


@pytest.mark.parametrize("compacted", [False, True])
def test_a_row_is_followed_to_its_new_key(database, db, compacted):
    other = database.session()
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int) USING hudimerge WITH (auto_compact = off)")
    for mover, lock in (db, ""), (db, "FOR UPDATE"), (other, ""):
        db.run("TRUNCATE t; INSERT INTO t VALUES (1, 10), (2, 20)")
        if compacted:
            db.compact("t")
        db.run(f"BEGIN; DECLARE c CURSOR FOR SELECT * FROM t WHERE id = 1 {lock}; MOVE c")
        mover.run(SHIFT)
        assert db.rows("UPDATE t SET v = v + 1 WHERE CURRENT OF c RETURNING *") == [(9, 11)]
        db.run("DO $$ DECLARE name refcursor := 'c'; "
               "BEGIN DELETE FROM t WHERE CURRENT OF name; END $$; COMMIT")
        assert db.rows("TABLE t") == [(1, 20)]


def test_a_row_that_left_the_key_earlier_is_not_followed(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int) USING hudimerge WITH (auto_compact = off); "
           "INSERT INTO t VALUES (1, 10)")
    db.run("BEGIN; UPDATE t SET id = 9; INSERT INTO t VALUES (1, 20); "
           "DECLARE c CURSOR FOR SELECT * FROM t WHERE id = 1; MOVE c; "
           "SAVEPOINT s; UPDATE t SET id = 8 WHERE CURRENT OF c; ROLLBACK TO s")
    assert db.rows("DELETE FROM t WHERE CURRENT OF c RETURNING *") == [(1, 20)]
    db.run("COMMIT")
