"""What VACUUM, rewrites and rollbacks do to the pages of runs."""
import pytest

from support.runs import ONLY_MERGES, Table
from support.session import wait_until
from support.waiting import old_snapshot

REWRITES = ["VACUUM FULL t", "CLUSTER t USING by_ts"]


@pytest.fixture
def table(database):
    return Table(database.server, database.session())


@pytest.fixture
def tablespace(db, database):
    with db.settings(allow_in_place_tablespaces="on"):
        db.run(f"CREATE TABLESPACE {database.name} LOCATION ''")
    return database.name


def test_vacuum_keeps_live_runs(table):
    table.fill().vacuum_until(table.has_only_live_runs)
    blocks = table.run_blocks()
    assert blocks[-1] == table.blocks() - 1
    for options in ["TRUNCATE", "FREEZE", "DISABLE_PAGE_SKIPPING", "INDEX_CLEANUP off", "ANALYZE",
                    "PARALLEL 2", "SKIP_LOCKED, FREEZE, DISABLE_PAGE_SKIPPING"]:
        table.db.run(f"VACUUM ({options}) t")
        assert table.run_blocks() == blocks, options
    table.db.run("UPDATE t SET v = v WHERE id BETWEEN 100 AND 290")  # the heap looks for room
    table.send(2000, 4000)
    assert set(table.run_blocks()) > set(blocks)
    table.check_to_the_end()


def test_vacuum_keeps_runs_that_are_uncommitted_or_still_seen(table, database):
    table.fill()
    reader, seen = old_snapshot(database.session()), dict(table.rows)
    table.db.compact("t")
    table.db.run("BEGIN; SAVEPOINT s")
    table.send(1, 3000)
    table.db.run("SELECT count(*) FROM t; RELEASE s")
    blocks = table.run_blocks()
    database.session().run("VACUUM (FREEZE, DISABLE_PAGE_SKIPPING, TRUNCATE false) t")
    table.db.run("COMMIT")
    assert table.run_blocks() == blocks
    table.check(reader, seen)
    reader.close()
    table.check_to_the_end()


def test_vacuum_truncates_an_empty_end(table):
    table.send(1, 500)
    table.db.compact("t")
    before = table.blocks()
    table.send(1, 500)  # into the pages of the first run, or after the heap's
    table.db.run(f"BEGIN; {table.batch(1, 5000)}; SELECT count(*) FROM t; ROLLBACK")
    grown = table.blocks()
    table.db.run("ALTER TABLE t SET (vacuum_truncate = off)")
    table.vacuum_until(table.has_only_live_runs, "FREEZE")
    assert table.blocks() == grown > 2 * before
    table.db.run("ALTER TABLE t RESET (vacuum_truncate)")
    table.db.run("VACUUM t")
    assert table.blocks() == max(before, table.run_blocks()[-1] + 1)
    table.send(400, 3000)
    table.check_to_the_end()


def test_runs_take_the_pages_that_vacuum_has_emptied(table):
    """Those are marked in the visibility map, where the search for lost pages does not look."""
    table.send(1, 5000)
    table.db.compact("t")
    table.db.run("VACUUM FULL t")
    table.db.run("DELETE FROM t")
    table.rows.clear()
    table.db.compact("t")
    table.db.run("VACUUM (FREEZE, INDEX_CLEANUP on, TRUNCATE false) t")
    free = table.blocks() - len(table.run_blocks())
    blocks = table.blocks()
    table.db.run(f"BEGIN; {table.batch(1, 40 * free)}; SELECT count(*) FROM t; ROLLBACK")
    assert table.blocks() == blocks
    table.send(1, 100)
    table.check_to_the_end()


@pytest.mark.parametrize("rewrite", REWRITES)
def test_rewrites_move_the_runs_of_every_snapshot(table, database, rewrite):
    table.fill()
    readers = []
    for start in 200, 900, 1600:
        readers.append((old_snapshot(database.session()), dict(table.rows)))
        if start == 900:
            table.db.compact("t")
        table.send(start, start + 500)
        table.db.run(rewrite)
        table.check()
    table.db.run("VACUUM t")
    for reader, seen in readers:
        table.check(reader, seen)
        reader.close()
    table.db.run(rewrite)
    table.vacuum_until(table.has_only_live_runs)
    table.check_to_the_end()


@pytest.mark.parametrize("change", ["CLUSTER t USING by_ts", "ALTER TABLE t SET TABLESPACE {}",
                                    "TRUNCATE t", "CLUSTER t USING by_ts; TRUNCATE t",
                                    "ALTER TABLE t ALTER ts TYPE bigint", "DROP TABLE t"])
def test_a_new_file_is_rolled_back(table, tablespace, change):
    table.fill().db.run("VACUUM FULL t")
    table.db.run("BEGIN")
    table.send(500, 700)
    table.db.run(f"SAVEPOINT s; {table.batch(1, 900)}; {change.format(tablespace)}")
    if "DROP" not in change:
        table.db.run(f"{table.batch(1, 900)}; SELECT count(*) FROM t")
    table.db.run("ROLLBACK TO s")
    table.check()
    table.db.run("COMMIT")
    table.check_to_the_end()


def test_runs_follow_the_table_to_a_tablespace_and_a_copy_of_the_database(table, database,
                                                                          tablespace):
    table.fill().db.run("VACUUM FULL t")
    table.send(1200, 2000)
    reader, seen = old_snapshot(database.session()), dict(table.rows)
    table.db.compact("t")
    table.send(1900, 2500)
    table.db.run(f"ALTER TABLE t SET TABLESPACE {tablespace}")
    table.check(reader, seen)
    database.server.close_sessions()
    database.server.session().run(f"CREATE DATABASE {database.name}_copy TEMPLATE {database.name}")
    table.db = database.server.session(f"{database.name}_copy")
    table.check_to_the_end()


@pytest.mark.parametrize("change", [
    "TRUNCATE t",
    "CLUSTER t USING by_ts; TRUNCATE t",
    "ALTER TABLE t SET TABLESPACE {}; TRUNCATE t",
    "ALTER TABLE t SET ACCESS METHOD heap; ALTER TABLE t SET ACCESS METHOD hudimerge",
    "ALTER TABLE t SET UNLOGGED; ALTER TABLE t SET LOGGED",
])
def test_an_older_snapshot_does_not_look_for_runs_that_went_with_the_file(table, database,
                                                                          tablespace, change):
    """As with a heap, it finds the table empty."""
    table.db.run("TRUNCATE t")
    table.fill()
    reader = old_snapshot(database.session())
    table.db.run(change.format(tablespace))
    assert reader.rows("TABLE t") == []


@pytest.mark.parametrize("change", ["TRUNCATE t", "DROP TABLE t",
                                    "ALTER TABLE t SET ACCESS METHOD heap"])
def test_nothing_is_left_in_the_delta(table, database, tablespace, change):
    table.fill()
    reader = old_snapshot(database.session())
    table.db.compact("t")
    table.send(1, 900)
    table.db.run("VACUUM FULL t")
    table.db.run(f"ALTER TABLE t SET TABLESPACE {tablespace}")
    reader.close()
    table.db.run(f"{table.batch(1, 900)}; {change}")

    # A table that is still there keeps its list of epochs.
    assert table.db.value("SELECT count(*) FROM hudimerge.delta") == ("TRUNCATE" in change)


def test_aborted_subtransactions(table):
    table.fill().db.run("BEGIN")
    for start in 1, 700, 1400:
        table.send(start, start + 400)
        table.db.run(f"SAVEPOINT s; {table.batch(1, 2000)}; SELECT count(*) FROM t; "
                     "SELECT hudimerge.compact('t'); ROLLBACK TO s")
        table.check()
    table.db.run("COMMIT")
    assert not table.has_only_live_runs()
    table.vacuum_until(table.has_only_live_runs)
    table.check_to_the_end()


def test_pages_are_released_after_a_reader_though_nobody_writes(start_server):
    table = Table(start_server(autovacuum="off"), **ONLY_MERGES)
    reader = old_snapshot(table.server.session())
    for _ in range(7):
        table.send(1, 1000)
    table.wait_for_merges()
    table.db.run("SELECT pg_sleep(0.6)")  # the worker looks once more
    assert not table.has_only_live_runs()
    reader.run("COMMIT")
    wait_until(table.has_only_live_runs, "the worker has released the pages")


def test_a_stream_reuses_its_pages_without_vacuum(start_server):
    table = Table(start_server(autovacuum="off"), **ONLY_MERGES)
    sizes = []
    for _ in range(8):
        for _ in range(7):
            table.send(1, 1000)
        table.wait_for_merges()
        sizes.append(table.blocks())

    # Merging keeps one record of a key, so the file need hold only some 8 of the 56 batches.
    table.send(1, 1000)
    batch = 1000 * 160 // 8192
    assert sizes[-1] <= 20 * batch, sizes
    table.check()
