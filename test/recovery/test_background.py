"""Background compaction, on servers that preload nothing."""
import pytest

from background import (EAGER, HOOK, SLOW_COUNT, client, create, in_base, send,
                        start_slow_compaction, wait_for_compaction)
from support.session import wait_until, with_clause


def test_starts_by_itself(server):
    with client(server) as db:
        assert db.value("SHOW shared_preload_libraries") == ""
        create(db)
        create(db, "manual", auto_compact="off")
        send(db, 1000, table="manual")
        send(db, 1000)
    db = client(server)
    wait_for_compaction(db)
    assert in_base(db) == 1000
    wait_until(lambda: db.status("t", "last_compaction"), "the compaction is noted")
    assert (db.status("t", "pending_bytes"), db.status("t", "last_error")) == (0, None)
    assert db.status("manual", "pending_records") == 1000
    db.assert_sound("t")


def test_takes_a_few_records_when_they_are_old(server):
    create(db := client(server), compact_after="1 second")
    send(db, 1)
    wait_for_compaction(db)
    assert in_base(db) == 1


def test_serves_partitions_and_several_databases(server):
    admin = client(server)
    admin.run("CREATE DATABASE other")
    other = client(server, "other")
    other.run("CREATE EXTENSION hudimerge")
    for db in admin, other:
        db.run("CREATE TABLE p (id int PRIMARY KEY, ts int) PARTITION BY LIST (id) "
               f"USING hudimerge {with_clause(EAGER)}; CREATE TABLE t PARTITION OF p DEFAULT")
        send(db, 1000, table="p")
    for db in admin, other:
        wait_for_compaction(db)
        assert in_base(db) == 1000


@pytest.mark.parametrize("statement", ["SELECT count(*) FROM t", "INSERT INTO t VALUES (1, 1)"])
def test_resumes_after_a_restart(server, statement):
    """Nothing runs until the library is loaded, which any use of the table does."""
    start_slow_compaction(server)
    server.crash()
    db = client(server)
    db.run(HOOK.format("NULL"))
    db.run(statement)
    wait_until(lambda: in_base(db) == SLOW_COUNT, "the base has every key")
    db.assert_sound("t")


def test_blocks_neither_readers_nor_upserts(server):
    db = start_slow_compaction(server)
    db.run("SET lock_timeout = '1ms'")
    send(db, 500, ts=2)
    assert db.rows("SELECT count(*), sum(ts) FROM t") == [(SLOW_COUNT, SLOW_COUNT + 500)]
    assert in_base(db) < SLOW_COUNT - 500


def test_writers_help_when_no_worker_slot_is_free(start_server):
    server = start_server(max_worker_processes=0)
    create(db := client(server))
    most = 0
    for ts in range(100):
        send(db, 200, ts)
        most = max(most, db.status("t", "pending_records"))
    assert most < 100 * 200 / 2
    assert "max_worker_processes" in server.log() and "WARNING" in server.log()
    assert db.rows("SELECT count(*), min(ts) FROM t") == [(200, 99)]
    db.assert_sound("t")


def test_failure_shows_in_last_error(server):
    """The error also shows that the worker runs the owner's code with the owner's rights."""
    client(server).run("CREATE ROLE owner LOGIN; GRANT CREATE ON SCHEMA public TO owner")
    create(db := client(server, user="owner"), hook="RAISE 'failed as %', current_user")
    create(db, "healthy")
    send(client(server), 1000)
    send(db, 1000, table="healthy")
    assert "failed as owner" in wait_until(lambda: db.status("t", "last_error"), "it has failed")
    wait_for_compaction(db, "healthy")
    assert db.value("SELECT count(*) FROM t") == db.status("t", "pending_records") == 1000
    db.compact("t")
    assert db.status("t", "last_error") is None


def test_owners_code_cannot_take_the_workers_rights(server):
    client(server).run("CREATE ROLE owner LOGIN; GRANT CREATE ON SCHEMA public TO owner")
    create(db := client(server, user="owner"),
           hook="PERFORM set_config('role', 'none', true); RAISE 'now %', current_user")
    send(db, 1000)
    assert "cannot set" in wait_until(lambda: db.status("t", "last_error"), "it has failed")


def test_expires_the_tombstones_of_a_table_that_merges_on_write(server):
    db = client(server)
    create(db, table_type="cow", tombstone_retention="0 seconds")
    db.run("""SELECT hudimerge.delete_event('t', '{"id": 1, "ts": 5}')""")
    wait_until(lambda: db.status("t", "tombstones") == 0, "the tombstone has expired")
