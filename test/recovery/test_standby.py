"""A hot standby reads merged rows without writing, and can take over."""
import pytest

import ledger
from chronicle import Chronicle
from support.consumer import Consumer
from support.session import wait_until


class Pair:
    def __init__(self, primary, standby):
        self.primary, self.standby = primary, standby
        self.writer, self.reader = primary.session(), standby.session()

    def catch_up(self):
        position = self.writer.value("SELECT pg_current_wal_flush_lsn()::text")
        with self.standby.session() as db:
            wait_until(lambda: db.value(f"SELECT pg_last_wal_replay_lsn() >= '{position}'"),
                       "the standby has caught up")

    def promote(self):
        self.primary.stop("immediate")
        self.reader.run("SELECT pg_promote(wait => false)")
        wait_until(lambda: not self.reader.value("SELECT pg_is_in_recovery()"), "it is promoted")


@pytest.fixture
def pair(start_server, new_server):
    primary = start_server(wal_keep_size="64MB", autovacuum="off")
    return Pair(primary, new_server().standby_of(primary).start())


def test_reads_follow_the_primary(pair):
    ledger.create(pair.writer)
    ledger.fill(pair.writer)
    pair.catch_up()
    ledger.assert_rows(pair.reader)
    assert pair.reader.status("mor", "pending_records") > 0
    ledger.assert_intact(pair.writer)
    pair.catch_up()
    ledger.assert_rows(pair.reader, ledger.ROWS_AFTER_LATE)
    pair.reader.assert_sound("mor")
    pair.writer.run("TRUNCATE mor; INSERT INTO mor VALUES (2, 1)")
    pair.catch_up()
    assert pair.reader.rows("SELECT id, ts FROM mor") == [(2, 1)]


def test_writes_are_refused(pair):
    ledger.create(pair.writer)
    ledger.fill(pair.writer)
    pair.catch_up()
    for statement in ["INSERT INTO mor VALUES (1, 99)", "SELECT hudimerge.compact('mor')",
                      """SELECT hudimerge.delete_event('mor', '{"id": 1, "ts": 99}')""",
                      "SELECT hudimerge.upsert('mor', 'cow')", "SELECT FROM mor FOR SHARE"]:
        assert pair.reader.sqlstate(statement) == "25006", statement


def test_snapshot_outlasts_a_compaction(pair):
    ledger.create(pair.writer)
    ledger.fill(pair.writer)
    pair.catch_up()
    # Without feedback, the primary prunes rows that this snapshot needs, as it would a heap's.
    pair.primary.session().run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    pair.reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    ledger.assert_intact(pair.writer)
    pair.catch_up()
    ledger.assert_rows(pair.reader)


def test_promotion_keeps_tombstones_and_column_versions(pair):
    ledger.create(pair.writer)
    ledger.fill(pair.writer)
    pair.writer.run("BEGIN; INSERT INTO mor SELECT g, 99 FROM generate_series(1, 5000) g")
    pair.catch_up()
    ledger.assert_rows(pair.reader)
    pair.promote()
    ledger.assert_intact(pair.reader)


def test_commit_order_holds_on_the_standby_and_after_promotion(pair):
    pair.writer.run("CREATE TABLE t (id int PRIMARY KEY, who text) "
                    "USING hudimerge WITH (auto_compact = 'off')")
    slow = pair.primary.session()
    slow.run("BEGIN; INSERT INTO t VALUES (1, 'slow'), (2, 'slow')")
    pair.writer.run("INSERT INTO t VALUES (1, 'quick'), (2, 'quick')")
    pair.catch_up()
    assert pair.reader.rows("SELECT who FROM t") == [("quick",)] * 2
    slow.run("COMMIT")
    pair.catch_up()
    assert pair.reader.rows("SELECT who FROM t") == [("slow",)] * 2
    pair.promote()
    pair.reader.run("INSERT INTO t VALUES (2, 'promoted')")
    for _ in range(2):
        assert pair.reader.rows("TABLE t ORDER BY id") == [(1, "slow"), (2, "promoted")]
        pair.reader.compact("t")


def test_history_is_read_on_the_standby_and_goes_on_after_promotion(pair):
    chronicle = Chronicle(pair.writer)
    pair.catch_up()
    chronicle.assert_same(pair.reader)
    for call in ["restore('kept_mor', 'middle')", "create_savepoint('kept_mor', 'new')",
                 "drop_savepoint('kept_mor', 'middle')"]:
        assert pair.reader.sqlstate(f"SELECT hudimerge.{call}") == "25006", call
    pair.promote()
    chronicle.assert_same(pair.reader)
    chronicle.assert_goes_on(pair.reader)


def test_slow_commit_holds_back_a_consumer_on_the_standby(pair):
    pair.writer.run("CREATE TABLE t (id int PRIMARY KEY) "
                    "USING hudimerge WITH (history_retention = '1 day')")
    consumer = Consumer("t")

    def new_keys():
        return [after["id"] for *_, after in consumer.poll(pair.reader)]

    def overtake(slow, fast):
        pair.writer.run(f"BEGIN; INSERT INTO t VALUES ({slow}); PREPARE TRANSACTION 'slow'")
        pair.writer.run(f"INSERT INTO t VALUES ({fast})")
        pair.catch_up()
        assert new_keys() == []

    overtake(1, 2)
    pair.writer.run("COMMIT PREPARED 'slow'")
    pair.catch_up()
    assert new_keys() == [1, 2]
    overtake(3, 4)
    pair.promote()
    assert new_keys() == []
    pair.reader.run("COMMIT PREPARED 'slow'")
    assert new_keys() == [3, 4]
