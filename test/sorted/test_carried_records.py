"""compact() may run a second round for the rows that it takes back."""
from sorted_table import in_heap


def test_records_that_the_first_round_carried_forward_count_once(database, db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v numeric) USING hudimerge "
           "WITH (column_merge = 'v:sum', base_layout = sorted, auto_compact = off)")
    db.run("INSERT INTO t SELECT g, g FROM generate_series(1, 10) g")
    db.compact("t")
    db.run("""CREATE FUNCTION pause_at_7(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
              BEGIN
                  IF id = 7 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
                  RETURN id;
              END $$;
              CREATE INDEX ON t (pause_at_7(id))""")

    # Row 7 is cold and in the heap, so only taking it back computes its index entry.
    db.run("UPDATE t SET v = -7 WHERE id = 7")
    db.run("BEGIN; SELECT hudimerge.compact('t'); COMMIT")
    assert in_heap(db) == 1

    # The first round carries key 3 forward, and its prepared record commits right after that.
    db.run("INSERT INTO t VALUES (3, 100)")
    db.run("BEGIN; INSERT INTO t VALUES (3, 1000); PREPARE TRANSACTION 'late'")
    db.run("SELECT pg_advisory_lock(1)")
    compaction = database.start("SELECT hudimerge.compact('t')")
    db.run("COMMIT PREPARED 'late'")
    db.run("SELECT pg_advisory_unlock(1)")
    assert compaction.waited and isinstance(compaction.result(), list)

    for _ in "pending", "compacted":
        assert db.rows("SELECT id, v FROM t WHERE id IN (3, 7) ORDER BY id") == [(3, 1103), (7, -7)]
        db.assert_sound("t")
        db.compact("t")
