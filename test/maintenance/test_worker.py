"""The worker gives way as autovacuum does."""
import pytest

from recovery import background
from support.session import wait_until

WORKERS = "SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'hudimerge%'"


def test_an_owner_drops_the_database_with_force(server):
    admin = server.session()
    admin.run("CREATE ROLE tenant LOGIN CREATEDB")
    admin.run("CREATE DATABASE doomed OWNER tenant")
    with server.session("doomed") as db:
        db.run("CREATE EXTENSION hudimerge")
    background.start_slow_compaction(server, "doomed").close()
    wait_until(lambda: admin.value("SELECT count(*) FROM pg_stat_activity "
                                   "WHERE datname = 'doomed'") == 1, "only the worker is left")
    server.session(user="tenant").run("DROP DATABASE doomed WITH (FORCE)")


def test_the_applications_timeouts_do_not_apply(server):
    db = background.client(server)
    for name in ["statement", "lock"] + ["transaction"] * (db.version >= 17):
        db.run(f"ALTER DATABASE postgres SET {name}_timeout = '20ms'")
    background.create(db, hook="IF id = 1 THEN PERFORM pg_sleep(0.1); END IF")
    background.send(db, 1000)
    background.wait_for_compaction(db)
    assert "timeout" not in server.log()


@pytest.mark.parametrize("slots, most", [(8, 2), (3, 1)])
def test_many_databases_share_a_few_slots(start_server, slots, most):
    server = start_server(max_worker_processes=slots)
    admin = server.session("template1")
    for number in range(4):
        admin.run(f"CREATE DATABASE tenant{number} TEMPLATE postgres")
    tenants = [background.client(server, f"tenant{number}") for number in range(4)]
    for db in tenants:
        background.create(db)
        background.send(db, 1000)

    def all_compacted():
        # One that is handing over may not have left yet.
        assert len(admin.rows(WORKERS)) <= most + 1
        return all(background.in_base(db) == 1000 for db in tenants)
    wait_until(all_compacted, "every database has had its turn")


def test_it_holds_no_advisory_lock(server):
    db = background.start_slow_compaction(server)
    assert db.rows("SELECT * FROM pg_locks WHERE locktype = 'advisory'") == []
    db.run("SELECT pg_advisory_unlock_all(); INSERT INTO t VALUES (1, 1)")
    assert len(db.rows(WORKERS)) == 1


def test_its_schedule_changes_beside_readers_and_writers(database, db):
    background.create(db, auto_compact="off")
    database.session().run("BEGIN; TABLE t; INSERT INTO t VALUES (1, 1)")
    change = database.start("ALTER TABLE t SET (compact_after = '5 min', auto_compact = on)")
    assert (change.waited, change.result()) == (False, "ALTER TABLE")
    assert db.status("t", "auto_compact") == "on"


@pytest.mark.parametrize("statements, each", [(1, 30000), (300, 300), (30000, 1)])
@pytest.mark.parametrize("ending", [["COMMIT"], ["PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'"]],
                         ids=["commit", "prepare"])
def test_a_writer_is_not_slowed_by_its_own_records(server, statements, each, ending):
    db = background.client(server)
    db.run("CREATE TABLE t (k int PRIMARY KEY) USING hudimerge WITH (compact_after_records = 1000)")
    db.run(f"""BEGIN; DO $$ BEGIN FOR n IN 1..{statements} LOOP
                   INSERT INTO t SELECT generate_series(n * {each} + 1, (n + 1) * {each});
               END LOOP; END $$""")
    for statement in ending:
        db.run(statement)
    assert db.status("t", "writers_slowed::text") == "00:00:00"
    assert db.value("SELECT count(*) FROM t") == statements * each
