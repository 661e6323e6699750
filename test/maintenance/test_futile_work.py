"""Neither the worker nor a writer keeps at what cannot succeed yet."""
from datetime import timedelta

import pytest

from recovery import background
from support.session import wait_until

AT_FIRST = {"base_layout": "heap", "auto_compact": "off"}


@pytest.fixture
def server(start_server):
    """With one worker, as each remembers only its own rounds."""
    return start_server(**{"hudimerge.max_workers": 1})


def assert_rests(db, pause):
    """Let the worker at t, and see that its first round is not followed by another too soon."""
    before = db.status("t", "last_compaction")
    background.create(db, "other")
    db.run("ALTER TABLE t SET (auto_compact = on)")
    background.send(db, 100, table="other")
    wait_until(lambda: db.status("t", "last_compaction") != before, "a round has run")
    first = db.status("t", "last_compaction")
    for ts in 2, 3:
        background.send(db, 100, ts, "other")
        background.wait_for_compaction(db, "other")
    assert not first < db.status("t", "last_compaction") < first + pause


def test_locked_keys_do_not_keep_a_table_due(server):
    background.create(db := server.session(), **AT_FIRST)
    background.send(db, 150)
    server.session().run("BEGIN; SELECT FROM t FOR UPDATE")
    assert_rests(db, timedelta(seconds=1))
    assert db.status("t", "pending_records") == 150


def test_nor_does_a_tombstone_that_cannot_be_dropped(server):
    db = server.session()
    background.create(db, **AT_FIRST, table_type="cow", tombstone_retention="0 seconds")
    db.run("""SELECT hudimerge.delete_event('t', '{"id": 1, "ts": 5}')""")
    server.session().run("BEGIN; INSERT INTO t VALUES (1, 6)")
    assert_rests(db, timedelta(minutes=1))
    assert db.status("t", "tombstones") == 1


def test_a_writer_does_not_wait_for_its_own_compaction_lock(database, db):
    background.create(db)
    db.run("BEGIN; SELECT hudimerge.compact('t')")
    background.send(database.session(), 2500)
    background.send(db, 1000, ts=2)
    db.run("COMMIT")
    assert db.status("t", "writers_slowed::text") == "00:00:00"
