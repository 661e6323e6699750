"""ALTER EXTENSION UPDATE on what another build wrote.  scripts/test-update makes the builds."""
import difflib
import os
import re
import shutil
from pathlib import Path

import psycopg
import pytest

import past
from maintenance import tables
from recovery import background, ledger
from support.runs import ONLY_MERGES, Table, set_worker
from support.server import Server
from support.session import wait_until
from support.waiting import Started, old_snapshot

BINDIR = Path(shutil.which("pg_ctl")).parent
EARLIER = dict(pair.rsplit("=", 1) for pair in os.environ.get("HUDIMERGE_EARLIER", "").split())
RELEASE_1_0 = "f2d5e5d43fb081059a72b047e9a6d923af7d6745"

# The lines of a dump that hold OIDs, transaction ids or a random key.
INCIDENTAL = re.compile(
    r"binary_upgrade_(set_next|create_empty)|relfrozenxid|^WHERE oid = |^\\(un)?restrict|^--")


def objects(server, database):
    """The extension's members in full, which pg_dump gives only to pg_upgrade."""
    dump = server.run("pg_dump", "--binary-upgrade", "--schema-only", database)
    dumped_tables = server.session(database).value("""
        SELECT (extconfig::regclass[], extcondition)::text
        FROM pg_extension WHERE extname = 'hudimerge'""")
    return [line for line in dump.splitlines() if not INCIDENTAL.search(line)] + [dumped_tables]


def new_database(server, name, version=None):
    server.session().run(f"CREATE DATABASE {name}")
    db = server.session(name)
    db.run("CREATE EXTENSION hudimerge" + (f" VERSION '{version}'" if version else ""))
    return db


def check_update(earlier_bindir, to=None, like=None):
    """Update to a version, and compare with a new installation of one.  None is the default."""
    with Server(earlier_bindir) as server:
        db = new_database(server.initdb().start(), "updated")
        ledger.create(db)
        ledger.fill(db)
        history = past.write(db)
        assert db.status("mor", "pending_records") > 0 and db.status("mor", "tombstones") > 0
        server.run("pg_dump", "--no-sync", "--format=custom", "--file=earlier.dump", "updated")

        server.stop().bindir = BINDIR
        db = server.start().session("updated")
        db.run("ALTER EXTENSION hudimerge UPDATE" + (f" TO '{to}'" if to else ""))
        assert db.rows("SELECT hudimerge.verify(table_name) FROM hudimerge.tables") == []
        ledger.assert_intact(db)
        if history:
            past.assert_kept(db, history)
            db.compact(past.TABLE)
        assert db.rows("SELECT FROM hudimerge.blocks") == []

        db.run("DROP TABLE IF EXISTS " + ", ".join([*ledger.TABLES, past.TABLE]))
        new_database(server, "new", like)
        difference = "\n".join(difflib.unified_diff(
            objects(server, "new"), objects(server, "updated"), "new", "updated", lineterm=""))
        assert not difference, f"the objects differ from a new installation's:\n{difference}"

        db.run("CREATE DATABASE restored")
        server.run("pg_restore", "--exit-on-error", "--dbname=restored", "earlier.dump")
        ledger.assert_intact(restored := server.session("restored"))
        if history:
            past.assert_restored(restored, history)


@pytest.mark.parametrize("commit", EARLIER)
def test_update_from(commit):
    check_update(EARLIER[commit])


@pytest.mark.parametrize("commit", EARLIER)
def test_the_new_library_under_the_old_catalog(commit):
    """The standby gets the library first, and the database is never updated."""
    with Server(EARLIER[commit]) as primary, Server(BINDIR) as standby:
        db = new_database(primary.initdb().start(), "waiting")
        db.run("CREATE EXTENSION amcheck")
        ledger.create(db)
        ledger.fill(db)
        history = past.write(db)
        tables.create(db)
        tables.fill(db)
        rows = db.rows("TABLE t ORDER BY id")
        replica = standby.standby_of(primary).start().session("waiting")
        assert replica.rows("TABLE t ORDER BY id") == rows and past.read(replica) == history
        replica.assert_sound("t")

        primary.stop().bindir = BINDIR
        db = primary.start().session("waiting")
        assert db.status("t", "pending_records") == 800
        primary.run("pg_dump", "--no-sync", "--format=custom", "--file=old.dump", "waiting")
        assert db.rows("SELECT id FROM t WHERE id = 500 FOR KEY SHARE") == [(500,)]
        tables.assert_remembers(db)
        ledger.assert_intact(db)
        past.assert_kept(db, history)
        wait_until(lambda: replica.rows("TABLE t ORDER BY id") == db.rows("TABLE t ORDER BY id"),
                   "the standby has caught up")

        db.run("CREATE DATABASE restored")
        primary.run("pg_restore", "--exit-on-error", "--dbname=restored", "old.dump")
        tables.assert_remembers(primary.session("restored"))


@pytest.mark.skipif(RELEASE_1_0 not in EARLIER, reason="needs release 1.0")
def test_a_standby_on_1_0_refuses_pending_records_of_the_new_library():
    """It must not pass over them.  Once they are folded, it reads the table again."""
    with Server(EARLIER[RELEASE_1_0]) as primary, Server(EARLIER[RELEASE_1_0]) as standby:
        new_database(primary.initdb().configure(wal_keep_size="64MB").start(), "mixed")
        replica = standby.standby_of(primary).start().session("mixed")
        primary.stop().bindir = BINDIR
        table = Table(primary, primary.start().session("mixed"))

        def catch_up():
            position = table.db.value("SELECT pg_current_wal_flush_lsn()")
            wait_until(lambda: replica.value(f"SELECT pg_last_wal_replay_lsn() >= '{position}'"),
                       "the standby has caught up")

        for last in 1, 1000:  # a loose record, and a run
            table.send(1, last)
            catch_up()
            for query in "TABLE t", "SELECT * FROM t WHERE id = 1":
                with pytest.raises(psycopg.errors.FeatureNotSupported, match="in format 2"):
                    replica.rows(query)
            table.db.compact("t")
            catch_up()
            assert replica.rows("TABLE t ORDER BY id") == sorted(table.rows.values())


@pytest.mark.skipif(RELEASE_1_0 not in EARLIER, reason="needs release 1.0")
@pytest.mark.parametrize("relation", ["delta", "marks"])
def test_repair_of_what_1_0_lost_to_a_concurrent_reindex(relation):
    with Server(EARLIER[RELEASE_1_0]) as server:
        db = new_database(server.initdb().start(), "damaged")
        db.run("CREATE EXTENSION amcheck")
        tables.create(db)
        holder = old_snapshot(server.session("damaged"))
        reindex = Started(db, server.session("damaged"),
                          f"REINDEX TABLE CONCURRENTLY hudimerge.{relation}")
        tables.fill(db)
        holder.close()
        assert reindex.result() == "REINDEX"

        server.stop().bindir = BINDIR
        db = server.start().session("damaged")
        assert f"hudimerge.{relation} are missing" in db.value(
            "SELECT problem FROM hudimerge.verify('t')")
        db.run("ALTER EXTENSION hudimerge UPDATE")
        keys = db.value("SELECT count(DISTINCT key) FROM hudimerge.repair('t')")
        assert keys == {"delta": 800, "marks": 200}[relation]
        tables.assert_remembers(db)


def update(server, dbname):
    """Start on the new library with no worker, and update the extension."""
    server.stop().bindir = BINDIR
    server.configure(**{"hudimerge.auto_compact": "off"}).start()
    db = background.client(server, dbname)
    db.run("ALTER EXTENSION hudimerge UPDATE")
    return db


@pytest.mark.skipif(RELEASE_1_0 not in EARLIER, reason="needs release 1.0")
def test_the_runs_of_1_0_are_merged_into_pages():
    with Server(EARLIER[RELEASE_1_0]) as server:
        db = new_database(server.initdb().start(), "levels")
        db.run("CREATE EXTENSION amcheck")
        table = Table(server, db, **{**ONLY_MERGES, "auto_compact": "off"}).fill()
        table.db = db = update(server, "levels")
        table.check()
        assert db.rows("SELECT FROM hudimerge.blocks") and not table.run_blocks()
        table.send(1300, 1800)
        db.run("VACUUM FULL t")
        table.check()

        reader, seen = old_snapshot(server.session("levels")), dict(table.rows)
        db.run("ALTER TABLE t SET (auto_compact = on)")
        set_worker(db, "on")
        table.wait_for_merges()
        assert db.rows("SELECT FROM hudimerge.blocks") == []
        assert background.in_base(db) == 600 and db.status("t", "last_error") is None
        table.send(1, 100)
        table.check(reader, seen)
        reader.close()
        table.check_to_the_end()


@pytest.mark.skipif(RELEASE_1_0 not in EARLIER, reason="needs release 1.0")
def test_a_long_round_of_1_0_is_finished():
    with Server(EARLIER[RELEASE_1_0]) as server:
        new_database(server.initdb().start(), "round")
        db = background.client(server, "round")
        background.create(db, hook="IF id = 9000 THEN PERFORM pg_advisory_xact_lock(1); END IF")
        db.run("SELECT pg_advisory_lock(1)")
        background.send(db, 12000)
        wait_until(lambda: db.rows("SELECT FROM pg_locks WHERE NOT granted AND objid = 1"),
                   "the worker is in a later slice")
        db.run("INSERT INTO t VALUES (1, 2), (11000, 2), (2, 0)")

        db = update(server.stop("immediate"), "round")
        assert 0 < background.in_base(db) < 9000
        db.run("INSERT INTO t SELECT g, 3 FROM generate_series(100, 12000, 100) g WHERE g <> 11000")
        counts = "SELECT ts, count(*) FROM t GROUP BY 1 ORDER BY 1"
        assert db.rows(counts) == [(1, 11879), (2, 2), (3, 119)]
        db.assert_sound("t")
        set_worker(db, "on")
        wait_until(lambda: db.rows(counts) == [(1, 11879), (2, 2), (3, 119)]
                   and db.status("t", "pending_records") == 0, "all is folded")
        assert background.in_base(db) == 11879
        assert db.rows("SELECT FROM hudimerge.blocks") == []
        db.assert_sound("t")


@pytest.mark.skipif(RELEASE_1_0 not in EARLIER, reason="needs release 1.0")
def test_a_table_of_1_0_keeps_its_heap_base_and_its_old_dump_gets_the_default():
    with Server(EARLIER[RELEASE_1_0]) as server:
        server.initdb().configure(wal_level="replica", **{"hudimerge.assume_layout": "none"})
        new_database(server.start(), "layouts").run(
            "CREATE TABLE t (id int PRIMARY KEY) USING hudimerge; INSERT INTO t VALUES (1)")
        server.run("pg_dump", "--no-sync", "--format=custom", "--file=old", "layouts")
        db = update(server, "layouts")
        assert db.status("t", "base_layout") == "heap"
        server.run("pg_dump", "--no-sync", "--format=custom", "--file=new", "layouts")
        for dump, layout in ("old", "sorted"), ("new", "heap"):
            db.run(f'CREATE DATABASE "{dump}"')
            server.run("pg_restore", "--exit-on-error", f"--dbname={dump}", dump)
            assert server.session(dump).status("t", "base_layout") == layout


def test_a_sound_update_passes():
    check_update(BINDIR, to="next", like="next")


@pytest.mark.parametrize("to, like, complaint", [
    ("incomplete", "next", "-COMMENT ON FUNCTION hudimerge.rehearsal"),
    (None, "next", "-CREATE FUNCTION hudimerge.rehearsal"),
    ("loses_marks", None, r"unexpected: \['2', '20', \"'late'\""),
    ("loses_pending", None, "Pages of committed runs belong to none"),
], ids=["incomplete", "not_updated", "loses_marks", "loses_pending"])
def test_a_broken_update_is_caught(to, like, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_update(BINDIR, to, like)
