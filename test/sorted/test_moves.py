"""Rows that go from a run to the heap, and back.  No statement may notice."""
import pytest

from sorted_table import create, in_heap, send, sorted_rows, take_back
from support.session import wait_until
from support.waiting import old_snapshot

SNAPSHOT_LEVELS = ["REPEATABLE READ", "SERIALIZABLE"]


@pytest.fixture
def db(db):
    create(db)
    db.run("UPDATE t SET v = -v WHERE id <= 10")
    assert in_heap(db) == 10
    return db


def test_xmin_outlasts_merges_and_the_way_back(db):
    send(db, 500, 600, ts=2)
    before = db.rows("SELECT id, xmin::text FROM t ORDER BY id")
    take_back(db)
    assert db.rows("SELECT id, xmin::text FROM t ORDER BY id") == before
    assert (sorted_rows(db), db.value("SELECT count(*) FROM t WHERE v < 0")) == (1000, 10)


def test_a_locked_row_stays(database, db):
    locker = database.session()
    locker.run("BEGIN; SELECT FROM t WHERE id = 3 FOR SHARE")
    db.run("SET lock_timeout = '5s'")
    db.compact("t")
    update = database.start("UPDATE t SET v = 0 WHERE id = 3 RETURNING id")
    assert update.waited
    locker.run("COMMIT")
    assert update.result() == [(3,)]


@pytest.mark.parametrize("level", SNAPSHOT_LEVELS)
@pytest.mark.parametrize("statement", ["UPDATE t SET v = v - 1 WHERE id = 3 RETURNING v + 1",
                                       "DELETE FROM t WHERE id = 3 RETURNING v",
                                       "SELECT v FROM t WHERE id = 3 FOR UPDATE"])
def test_an_older_snapshot_can_write_a_row_that_has_gone_back(database, db, level, statement):
    writer = database.session()
    writer.run(f"BEGIN ISOLATION LEVEL {level}; SELECT count(*) FROM t")
    take_back(db)
    assert writer.rows(statement) == [(-3,)]
    writer.run("COMMIT")
    want = {"U": [(-4,)], "D": [], "S": [(-3,)]}[statement[0]]
    assert db.rows("SELECT v FROM t WHERE id = 3") == want
    take_back(db)
    assert db.rows("SELECT v FROM t WHERE id = 3") == want
    db.assert_sound("t")


@pytest.mark.parametrize("change", ["UPDATE t SET v = 9 WHERE id = 3", "DELETE FROM t WHERE id = 3",
                                    "INSERT INTO t VALUES (3, 2, 9)"])
def test_but_not_one_that_has_changed_since(database, db, change):
    writer = old_snapshot(database.session())
    take_back(db)
    db.run(change)
    db.compact("t")
    assert writer.sqlstate("UPDATE t SET v = 0 WHERE id = 3") == "40001"


def test_a_statement_finds_the_rows_that_go_back_while_it_waits(database, db):
    holder = database.session()
    holder.run("SELECT pg_advisory_lock(1)")
    update = database.start("UPDATE t SET v = v * 2 WHERE id <= 10 "
                            "AND pg_advisory_lock_shared(1)::text = '' RETURNING v")
    assert update.waited
    db.run("SET lock_timeout = '5s'")
    db.compact("t")
    holder.close()
    want = [(-2 * key,) for key in range(10, 0, -1)]
    assert update.result() == want == db.rows("SELECT v FROM t WHERE v < 0 ORDER BY v")


def test_a_cursor_goes_on(database, db):
    reader = database.session()
    reader.run("BEGIN; DECLARE c SCROLL CURSOR FOR SELECT id, v FROM t WHERE id <= 20")
    rows = reader.rows("FETCH 5 FROM c")
    take_back(db)
    db.run("VACUUM (TRUNCATE false) t")
    rows += reader.rows("FETCH ALL FROM c")
    assert sorted(rows) == [(key, -key if key <= 10 else key) for key in range(1, 21)]
    assert reader.rows("FETCH BACKWARD ALL FROM c") == rows[::-1]


def test_nothing_goes_back_while_a_slot_could_decode_it(db):
    db.run("SELECT pg_create_logical_replication_slot('watching', 'test_decoding')")
    try:
        db.compact("t")
        assert in_heap(db) == 10
        assert db.rows("SELECT FROM pg_logical_slot_get_changes('watching', NULL, NULL) "
                       "WHERE data LIKE 'table public.t: DELETE%'") == []
    finally:
        db.run("SELECT pg_drop_replication_slot('watching')")
    take_back(db)


def test_the_worker_takes_back_rows_and_tombstones(db):
    db.run("DELETE FROM t WHERE id = 20; INSERT INTO t VALUES (5, 9, 0, true)")
    db.run("ALTER TABLE t SET (auto_compact = on, compact_after = '1 second')")
    wait_until(lambda: in_heap(db) == 0 and sorted_rows(db) == 998, "the worker is done")
    assert db.value("SELECT count(*) FROM hudimerge.marks") == 0
    send(db, 5, 20, ts=2)
    assert db.rows("SELECT id FROM t WHERE id IN (5, 20)") == [(20,)]
    db.assert_sound("t")
