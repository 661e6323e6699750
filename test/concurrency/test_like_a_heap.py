"""Two transactions meet on one row.  Who waits, and what each gets, is as on a heap.

The row may be in the base, pending, or both.  A compaction may come while the second waits.
"""
import pytest

LOCKS = [f"SELECT * FROM t WHERE id = 1 FOR {mode}"
         for mode in ("KEY SHARE", "SHARE", "NO KEY UPDATE", "UPDATE")]
UPDATE = "UPDATE t SET v = v + 1 WHERE id = 1"
REKEY = "UPDATE t SET id = 3 WHERE id = 1"
DELETE = "DELETE FROM t WHERE id = 1"
INSERT = "INSERT INTO t VALUES (1, 50) ON CONFLICT DO NOTHING"

FIRST = [*LOCKS, UPDATE, REKEY, DELETE, f"{UPDATE}; {DELETE}", f"{DELETE}; {INSERT}",
         f"{REKEY}; {INSERT}", f"{LOCKS[0]}; {UPDATE}", f"SAVEPOINT s; {LOCKS[3]}; ROLLBACK TO s"]
SECOND = [*LOCKS, f"{LOCKS[1]} NOWAIT", f"{LOCKS[2]} SKIP LOCKED", "UPDATE t SET v = v + 100",
          "UPDATE t SET id = 4 WHERE id = 1", DELETE, INSERT,
          "INSERT INTO t VALUES (1, 0) ON CONFLICT (id) DO UPDATE SET v = t.v + 100"]


def reset(db, state):
    db.run("DELETE FROM t")
    if state != "heap":
        db.compact("t")
    if state == "both":
        db.run("INSERT INTO t VALUES (1, 0), (2, 0)")
        db.compact("t")
    db.run("INSERT INTO t VALUES (1, 10), (2, 20)")


def meet(database, sessions, state, first, second, end, level):
    db, a, b = sessions
    reset(db, state)
    a.run(f"BEGIN; {first}")
    b.run(f"BEGIN ISOLATION LEVEL {level}")
    started = database.start(second, b)
    if state == "compacted meanwhile":
        db.compact("t")
    a.run(end)
    result = started.result()
    b.run("COMMIT")
    return started.waited, result, db.rows("TABLE t ORDER BY id")


@pytest.mark.parametrize("end, level, states", [
    ("COMMIT", "READ COMMITTED", ["pending", "both", "compacted meanwhile"]),
    ("COMMIT", "REPEATABLE READ", ["pending", "both"]),
    ("ROLLBACK", "READ COMMITTED", ["pending"])])
def test_every_pair_of_statements(database, end, level, states):
    def all_pairs(state):
        sessions[0].run("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, v int) "
                        + "USING hudimerge WITH (auto_compact = off)" * (state != "heap"))
        return {(first, second): meet(database, sessions, state, first, second, end, level)
                for first in FIRST for second in SECOND}

    sessions = [database.session() for _ in range(3)]
    on_heap = all_pairs("heap")
    differences = [f"{state}: {pair}: {got}, but on a heap {on_heap[pair]}"
                   for state in states for pair, got in all_pairs(state).items()
                   if got != on_heap[pair]]
    assert not differences, "\n".join(differences)
    sessions[0].assert_sound("t")


def test_ddl_that_folds_goes_past_a_row_lock(database, db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int) USING hudimerge WITH (auto_compact = off)")
    reset(db, "both")
    (locker := database.session()).run(f"BEGIN; {LOCKS[3]}")
    create = database.start("CREATE TABLE child (id int REFERENCES t)")
    assert (create.waited, create.result()) == (False, "CREATE TABLE")
    update = database.start(UPDATE)
    assert update.waited
    locker.run(f"{UPDATE}; COMMIT")
    assert update.result() == "UPDATE 1"
    assert db.rows("TABLE t ORDER BY id") == [(1, 12), (2, 20)]
