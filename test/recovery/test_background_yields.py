"""The worker gives way to DDL and to DROP DATABASE, however slow its work is."""
import pytest

from background import (SLOW_COUNT, client, create, in_base, send, start_slow_compaction,
                        wait_for_compaction)


def test_yields_to_ddl(server):
    db = start_slow_compaction(server)
    db.run("BEGIN; LOCK t")
    assert in_base(db) < SLOW_COUNT
    db.run("ALTER TABLE t ADD n int DEFAULT 1; COMMIT")
    assert db.value("SELECT sum(n) FROM t") == SLOW_COUNT
    db.run("DROP TABLE t")
    create(db)
    send(db, 1000)
    wait_for_compaction(db)


@pytest.mark.parametrize("busy", [True, False])
def test_yields_to_drop_database(server, busy):
    admin = client(server)
    admin.run("CREATE DATABASE doomed")
    with client(server, "doomed") as db:
        db.run("CREATE EXTENSION hudimerge")
        if busy:
            start_slow_compaction(server, "doomed").close()
        else:
            create(db)
            send(db, 1000)
            wait_for_compaction(db)
            send(db, 1)
    admin.run("DROP DATABASE doomed")
    assert admin.rows("SELECT FROM pg_database WHERE datname = 'doomed'") == []
