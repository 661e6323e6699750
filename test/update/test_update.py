"""ALTER EXTENSION UPDATE on what another build wrote.  scripts/test-update makes the builds."""
import difflib
import os
import re
import shutil
from pathlib import Path

import pytest

import past
from recovery import ledger
from support.server import Server

BINDIR = Path(shutil.which("pg_ctl")).parent
EARLIER = dict(pair.rsplit("=", 1) for pair in os.environ.get("HUDIMERGE_EARLIER", "").split())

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


def test_a_sound_update_passes():
    check_update(BINDIR, to="next", like="next")


@pytest.mark.parametrize("to, like, complaint", [
    ("incomplete", "next", "-COMMENT ON FUNCTION hudimerge.rehearsal"),
    (None, "next", "-CREATE FUNCTION hudimerge.rehearsal"),
    ("loses_marks", None, r"unexpected: \['2', '20', \"'late'\""),
    ("loses_pending", None, r"absent: \['11', '10'|verify"),
], ids=["incomplete", "not_updated", "loses_marks", "loses_pending"])
def test_a_broken_update_is_caught(to, like, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_update(BINDIR, to, like)
