"""History through crashes, background compaction and background clean-up."""
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from background import HOOK, client, create, in_base, send, wait_for_compaction
from chronicle import Chronicle
from support.consumer import Consumer
from support.session import wait_until


def test_crash_keeps_history_and_savepoints(server):
    chronicle = Chronicle(server.session())
    chronicle.assert_same(db := server.crash().session())
    chronicle.assert_goes_on(db)


def test_prepared_transaction_holds_consumers_back_across_a_crash(server):
    create(db := client(server), history_retention="1 day")
    db.run("BEGIN; INSERT INTO t VALUES (1, 1); PREPARE TRANSACTION 'slow'")
    db.run("INSERT INTO t VALUES (2, 2)")
    db, consumer = server.crash().session(), Consumer("t")
    db.run("INSERT INTO t VALUES (3, 3)")
    assert consumer.poll(db) == []
    db.run("COMMIT PREPARED 'slow'")
    assert [after["id"] for *_, after in consumer.check_at_rest(db)] == [1, 2, 3]


def test_commit_that_waits_for_a_standby_holds_consumers_back(start_server):
    server = start_server(synchronous_standby_names="absent", synchronous_commit="local")
    create(db := client(server), history_retention="1 day")
    slow, consumer = server.session(), Consumer("t")
    slow.run("SET synchronous_commit = on")
    with ThreadPoolExecutor(1) as pool:
        commit = pool.submit(slow.run, "INSERT INTO t VALUES (1, 1)")
        try:
            wait_until(lambda: db.rows("SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'"),
                       "the commit waits")
            db.run("INSERT INTO t VALUES (1, 2), (2, 2)")
            assert consumer.poll(db) == []
            newest = db.value("SELECT max(instant) FROM hudimerge.timeline('t')")
            assert db.sqlstate(f"SELECT hudimerge.cdc('t', 0, {newest})") == "55P03"
        finally:
            db.run(f"SELECT pg_cancel_backend({slow.pid})")
    commit.result()
    events = [(op, after["id"], after["ts"]) for _, op, _, after in consumer.check_at_rest(db)]
    assert events[0] == ("i", 1, 1) and sorted(events[1:]) == [("i", 2, 2), ("u", 1, 2)]


def test_cursor_stays_behind_what_a_synchronous_standby_may_lack(start_server):
    """The worker commits without it, so a failover could lose a compaction and its instant."""
    server = start_server(synchronous_standby_names="absent", synchronous_commit="local")
    create(db := client(server), history_retention="1 day")
    send(db, 1000)
    wait_for_compaction(db)
    instants = dict(db.rows("SELECT action, instant FROM hudimerge.timeline('t')"))
    assert db.value("SELECT hudimerge.current_instant('t')") == instants["write"]
    assert instants["write"] < instants["compaction"]


def test_half_done_compaction_changes_no_answer(server):
    count = 40_000
    create(db := client(server), history_retention="1 day", auto_compact="off",
           hook="IF id % 50 = 0 THEN PERFORM pg_sleep(0.03); END IF")
    instants = []
    for ts in 1, 2:
        send(db, count, ts)
        instants.append(db.value("SELECT hudimerge.current_instant('t')"))
    first, second = instants

    def assert_answers():
        assert db.rows("SELECT instant, op, count(*), count(DISTINCT after) "
                       f"FROM hudimerge.cdc('t', 0, {second}) GROUP BY 1, 2 ORDER BY 1"
                       ) == [(first, "i", count, count), (second, "u", count, count)]
        for call, ts in (f"as_of(NULL::t, {first})", 1), (f"changes(NULL::t, {first})", 2):
            assert db.rows(f"SELECT ts, count(*) FROM hudimerge.{call} GROUP BY 1") == [(ts, count)]

    db.run("ALTER TABLE t SET (auto_compact = 'on')")
    wait_until(lambda: db.value("SELECT count(*) FROM t") and in_base(db, ts=2),
               "a slice has committed")
    assert_answers()
    db = client(server.crash())
    assert 0 < in_base(db, ts=2) < count
    assert_answers()
    db.run(HOOK.format("NULL"))
    wait_for_compaction(db)
    assert_answers()
    db.assert_sound("t")


def commit_count(db):
    return db.value("SELECT count(*) FROM hudimerge.timeline('t') WHERE action = 'write'")


@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_background_clean_up_respects_savepoints(server, table_type):
    create(db := client(server), history_retention="0 seconds", table_type=table_type,
           auto_compact="off")
    instants = {}
    for ts in 1, 2, 3, 4:
        send(db, 200, ts)
        instants[ts] = db.value("SELECT hudimerge.current_instant('t')")
    db.run(f"SELECT hudimerge.create_savepoint('t', 'pin', {instants[3]})")

    def as_of(instant):
        return f"SELECT ts, count(*) FROM hudimerge.as_of(NULL::t, '{instant}') GROUP BY ts"

    db.run("ALTER TABLE t SET (auto_compact = 'on')")
    send(db, 200, 5)
    wait_until(lambda: db.sqlstate(as_of(instants[2])) == "55000", "the history is cleaned up")
    with pytest.raises(psycopg.Error, match=str(instants[3])):
        db.run(as_of(instants[1]))
    for instant, ts in ("pin", 3), ("earliest", 3), (instants[4], 4):
        assert db.rows(as_of(instant)) == [(ts, 200)]
    assert commit_count(db) <= 3
    db.assert_sound("t")


def test_timeline_stays_bounded_without_history(server):
    create(db := client(server), compact_after="1 second")
    for ts in range(50):
        send(db, 100, ts)
    wait_until(lambda: commit_count(db) == 0, "the timeline has no commits")
    assert db.rows("SELECT action FROM hudimerge.timeline('t')") == [("compaction",)]
