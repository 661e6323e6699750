"""A restart, clean or not, keeps what was committed and nothing else."""
import pytest

import ledger

TABLE = "TABLE t (id int PRIMARY KEY, who text) USING hudimerge WITH (auto_compact = 'off')"


def flush_wal(server):
    """Make what open transactions have written reach the disk, as any commit would."""
    server.session().run("CREATE TABLE flushed (); DROP TABLE flushed")


@pytest.mark.parametrize("wal_level", ["logical", "minimal"])
@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_committed_state_survives(start_server, mode, wal_level):
    server = start_server(wal_level=wal_level, max_wal_senders=0)
    ledger.create(db := server.session())
    ledger.fill(db)
    server.stop(mode).start()
    db = server.session()
    assert db.status("mor", "pending_records") > 0
    ledger.assert_intact(db)
    ledger.assert_rows(server.crash().session(), ledger.ROWS_AFTER_LATE)


@pytest.mark.parametrize("unfinished", [
    "INSERT INTO mor SELECT g, 99, 'lost' FROM generate_series(1, 5000) g",
    "SELECT hudimerge.compact('mor')",
    "UPDATE mor SET a = 'lost'",
    "TRUNCATE mor, cow",
    "ALTER TABLE mor ALTER ts TYPE bigint",
    "DROP TABLE mor",
])
def test_unfinished_work_is_lost_whole(server, unfinished):
    ledger.create(db := server.session())
    ledger.fill(db)
    db.run(f"BEGIN; {unfinished}")
    server.session().run("CHECKPOINT")
    ledger.assert_intact(server.crash().session())


def test_arrival_order_continues_after_a_crash(server):
    server.session().run(f"CREATE {TABLE}")
    for life in "abc":
        first, second = server.session(), server.session()
        second.run(f"BEGIN; INSERT INTO t VALUES (1, '{life} second')")
        for _ in range(40):
            first.run(f"INSERT INTO t VALUES (1, '{life} first')")
        second.run("COMMIT")
        assert first.rows("TABLE t") == [(1, f"{life} second")]
        assert server.crash().session().rows("TABLE t") == [(1, f"{life} second")]


@pytest.mark.parametrize("ending, winner", [("COMMIT", "prepared"), ("ROLLBACK", "before")])
def test_prepared_transaction_survives(server, ending, winner):
    db = server.session()
    db.run(f"CREATE {TABLE}; INSERT INTO t VALUES (1, 'before')")
    db.run("BEGIN; INSERT INTO t VALUES (1, 'prepared'); PREPARE TRANSACTION 'p'")
    db = server.crash().session()
    db.run("INSERT INTO t VALUES (2, 'other')")
    assert db.sqlstate("SELECT FROM t WHERE id = 1 FOR UPDATE NOWAIT") == "55P03"
    db.compact("t")
    assert db.rows("TABLE t ORDER BY id") == [(1, "before"), (2, "other")]
    db.run(f"{ending} PREPARED 'p'")
    assert db.rows("TABLE t ORDER BY id") == [(1, winner), (2, "other")]
    db.assert_sound("t")


def test_unlogged_table_loses_its_tombstones_with_its_rows(server):
    db = server.session()
    db.run("CREATE UNLOGGED TABLE t (id int PRIMARY KEY, ts int, _hoodie_is_deleted boolean) "
           "USING hudimerge WITH (ordering = 'ts')")
    db.run("INSERT INTO t VALUES (1, 10, false), (2, 10, true)")
    db = server.stop().start().session()
    db.run("INSERT INTO t VALUES (2, 5, false)")
    assert db.rows("SELECT id FROM t") == [(1,)]
    flush_wal(server)
    db = server.crash().session()
    assert db.rows("TABLE t") == []
    db.run("INSERT INTO t VALUES (1, 5, false), (2, 5, false)")
    assert db.rows("SELECT id, ts FROM t ORDER BY id") == [(1, 5), (2, 5)]
    db.assert_sound("t")


def test_table_filled_without_wal_survives(start_server):
    """Under wal_level = minimal, a base that is new in the transaction is synced, not logged."""
    server = start_server(wal_level="minimal", max_wal_senders=0, wal_skip_threshold=0)
    db = server.session()
    db.run("BEGIN")
    ledger.create(db)
    ledger.fill(db)
    db.run("COMMIT")
    ledger.assert_intact(server.crash().session())
