"""The pages of runs through crashes, full disks and pg_rewind."""
import resource

import psycopg
import pytest

from support.runs import ONLY_MERGES, PAGE, Table, set_worker
from support.session import wait_until

NO_WORKER_YET = {"hudimerge.auto_compact": "off", "hudimerge.merge_after_runs": 3}

# Stands still on an advisory lock at key 5000, by when a run has placed many pages.
PAUSE = """
    CREATE FUNCTION pause(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        IF id = 5000 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
        RETURN id;
    END $$;
    CREATE INDEX ON t (pause(id))
"""


def limit_files(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def assert_lost_pages_are_reused(table):
    table.check()
    lost = len(table.run_blocks()) - table.live_blocks()
    assert lost >= 32
    table.vacuum_until(table.has_only_live_runs)
    blocks = table.blocks()
    table.send(1, 35 * lost)
    assert table.blocks() == blocks
    table.check_to_the_end()


@pytest.mark.parametrize("checkpoint", [True, False])
def test_crash_in_a_write(server, checkpoint):
    table = Table(server).fill()
    table.db.run(f"BEGIN; {table.batch(1, 5000)}; SELECT count(*) FROM t")
    server.session().run("CHECKPOINT" if checkpoint else "CREATE TABLE flushed ()")
    table.crash()
    assert_lost_pages_are_reused(table)


def test_crash_in_a_merge(start_server):
    table = Table(start_server(**NO_WORKER_YET), **ONLY_MERGES)
    table.db.run(PAUSE)
    for start in 1, 1701, 3401:
        table.send(start, start + 1699)
    table.db.run("SELECT pg_advisory_lock(1)")
    set_worker(table.db, "on")
    wait_until(lambda: table.server.session().run("SELECT FROM t WHERE id = 1").connection.close()
               or table.db.rows("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"),
               "the worker is merging")
    table.db.run("VACUUM (SKIP_LOCKED) t")
    table.db.run("CHECKPOINT")
    table.server.stop("immediate")
    (table.server.data / "postgresql.auto.conf").write_text("")
    table.db = table.server.start().session()
    assert table.db.status("t", "runs") == 3
    assert_lost_pages_are_reused(table)


def test_torn_pages_are_restored(start_server):
    """Pages that were taken, released or taken again since the checkpoint are half written."""
    table = Table(start_server(shared_buffers="1MB")).fill()
    table.db.run("CHECKPOINT")
    file = table.file()
    before = file.read_bytes()
    table.db.compact("t")
    table.db.run("VACUUM t")
    table.send(1, 3000)
    table.db.run("CREATE TABLE evicts (); INSERT INTO evicts SELECT FROM generate_series(1, 50000)")
    table.server.stop("immediate")

    after, torn = bytearray(file.read_bytes()), 0
    for at in range(PAGE // 2, len(after), PAGE):
        old = before[at:at + PAGE // 2].ljust(PAGE // 2, b"\0")
        torn += after[at:at + PAGE // 2] != old
        after[at:at + PAGE // 2] = old
    assert torn > 50
    file.write_bytes(after)
    table.db = table.server.start().session()
    table.check_to_the_end()
    table.server.stop().run("pg_checksums", "--check", table.server.data)


def test_no_room_to_write_a_run(server):
    """No file may pass 2 MB, which WAL segments of 1 MB never reach."""
    table = Table(server).fill()
    table.db = server.stop().start(limit_files(2 << 20)).session()
    with pytest.raises(psycopg.Error, match="could not extend file"):
        table.db.run(table.batch(1, 20000))
    table.check()
    table.vacuum_until(table.has_only_live_runs)
    table.send(1, 5000)
    table.crash()
    table.check_to_the_end()


def test_no_room_to_merge(start_server):
    table = Table(server := start_server(**NO_WORKER_YET), **ONLY_MERGES)
    for start in 1, 3001, 6001:
        table.send(start, start + 2999)
    limit = (table.blocks() + 50) * PAGE
    table.db = server.stop().start(limit_files(limit)).session()
    set_worker(table.db, "on")
    table.check()
    assert "could not extend file" in wait_until(lambda: table.db.status("t", "last_error"),
                                                 "the merge has failed")
    table.check()
    set_worker(table.db, "off")
    table.db = server.stop().start().session()
    assert_lost_pages_are_reused(table)


@pytest.mark.parametrize("threshold", [0, "1GB"], ids=["synced", "logged_at_commit"])
def test_new_files_under_minimal_wal(start_server, threshold):
    server = start_server(wal_level="minimal", max_wal_senders=0, wal_skip_threshold=threshold)
    db = server.session()
    db.run("BEGIN")
    table = Table(server, db)
    for change in ["SELECT", "CLUSTER t USING by_ts", "ALTER TABLE t ALTER ts TYPE bigint",
                   "TRUNCATE t", "TRUNCATE t; INSERT INTO t SELECT generate_series(1, 900), 0; "
                   "SELECT count(*) FROM t; TRUNCATE t"]:
        table.send(1, 700)
        table.db.run(change)
        if "TRUNCATE" in change:
            table.rows.clear()
        table.send(500, 1200)
        table.db.run("COMMIT")
        table.crash()
        assert table.live_blocks() > 0
        table.check()
        table.db.run("BEGIN")
    table.db.run("COMMIT")
    table.db.run("VACUUM FULL t")
    table.crash()
    table.check_to_the_end()


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_prepared_transaction(server, ending):
    table = Table(server).fill()
    before = dict(table.rows)
    table.db.run("BEGIN; SAVEPOINT s")
    table.send(1200, 2500)
    table.db.run("SELECT count(*) FROM t; PREPARE TRANSACTION 'p'")
    table.crash()
    table.db.run("VACUUM (DISABLE_PAGE_SKIPPING, TRUNCATE false) t")
    table.check(rows=before)
    table.db.run(f"{ending} PREPARED 'p'")
    if ending == "ROLLBACK":
        table.rows = before
    table.check_to_the_end()


def test_rewind(start_server, new_server):
    """Both servers release the same pages, and put different runs in them."""
    old = start_server(wal_keep_size="64MB")
    table = Table(old).fill()
    new = new_server().standby_of(old).start()
    new.session().run("SELECT pg_promote(wait => false)")
    table.db.compact("t")
    table.db.run("VACUUM t")
    table.db.run(table.batch(1, 3000))
    old.stop()

    table.server, table.db = new, new.session()
    wait_until(lambda: not table.db.value("SELECT pg_is_in_recovery()"), "it is promoted")
    table.db.run("VACUUM t")
    table.send(2000, 2600)
    table.db.run("CHECKPOINT")
    old.run("pg_rewind", "--no-sync", "--target-pgdata", old.data, "--source-server",
            new.conninfo())
    (old.data / "postgresql.auto.conf").write_text("")
    table.server, table.db = old, old.start().session()
    table.check_to_the_end()
