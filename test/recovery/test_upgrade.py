"""pg_upgrade to the server in HUDIMERGE_NEW_BINDIR, which must have the extension installed."""
import os

import pytest

import ledger
from chronicle import Chronicle
from support.runs import Table

NEW_BINDIR = os.environ.get("HUDIMERGE_NEW_BINDIR")


@pytest.mark.skipif(not NEW_BINDIR, reason="HUDIMERGE_NEW_BINDIR is not set")
def test_upgrade_keeps_pending_records_and_history(server, new_server):
    ledger.create(db := server.session())
    ledger.fill(db)
    chronicle = Chronicle(db)
    db.run("CREATE TABLE emptied (id int PRIMARY KEY, who text) "
           "USING hudimerge WITH (auto_compact = 'off')")
    db.run("INSERT INTO emptied VALUES (1, 'truncated'), (3, 'truncated'); TRUNCATE emptied")
    for _ in range(50):
        db.run("INSERT INTO emptied VALUES (1, 'old'), (2, 'old')")

    # Runs that a rewrite has moved, one that it has not, and pages that no run owns
    table = Table(server).fill()
    db.run("VACUUM FULL t")
    table.send(1200, 2000)
    db.run(f"BEGIN; {table.batch(1, 900)}; SELECT count(*) FROM t; ROLLBACK")

    # Debian's 15.20 gives every column of every table an option that other builds refuse.
    db.run("UPDATE pg_attribute SET attoptions = NULL "
           "WHERE attoptions::text ~ '^{pg_attver=\\d+}$'")
    server.stop()

    new = new_server(NEW_BINDIR).initdb()
    try:
        new.run("pg_upgrade", "--no-sync", "--socketdir", new.home,
                "--old-bindir", server.bindir, "--old-datadir", server.data,
                "--new-bindir", new.bindir, "--new-datadir", new.data)
    finally:
        for log in new.data.glob("pg_upgrade_output.d/*/log/pg_upgrade_dump_*.log"):
            print(log.read_text()[-1500:])
    db = new.start().session()
    assert db.status("mor", "pending_records") > 0
    table.server, table.db = new, db
    assert db.status("t", "runs") == 4 and not table.has_only_live_runs()
    table.vacuum_until(table.has_only_live_runs)
    table.check_to_the_end()
    ledger.assert_intact(db)
    chronicle.assert_same(db)
    chronicle.assert_goes_on(db)
    db.run("INSERT INTO emptied VALUES (2, 'new')")
    assert db.rows("TABLE emptied ORDER BY id") == [(1, "old"), (2, "new")]
    for leaf in ledger.LEAVES:
        db.assert_indexes_sound(leaf)
