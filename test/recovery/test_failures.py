"""A cancelled query or a full disk gives an error, and leaves the table as it was."""
import resource
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import ledger
from support.session import wait_until

FLOOD = "INSERT INTO {} SELECT generate_series(1, {}), 99, repeat(md5(random()::text), 8)"

# Stands still on an advisory lock when it is called for key 600.
PAUSE = """
    CREATE FUNCTION pause(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        IF id = 600 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
        RETURN id;
    END $$
"""


@pytest.fixture
def db(server):
    ledger.create(db := server.session())
    return db


def interrupt(server, db, statement, how):
    other = server.session()
    other.run("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(db.run, statement)
        try:
            wait_until(lambda: running.done() or other.value(
                f"SELECT pg_blocking_pids({db.pid}) <> '{{}}'"), "the statement is under way")
            other.run(f"SELECT pg_{how}_backend({db.pid})")
            return running.exception(timeout=60)
        finally:
            other.close()


@pytest.mark.parametrize("how", ["cancel", "terminate"])
def test_interrupted_statements(server, db, how):
    db.run(PAUSE)
    db.run("CREATE INDEX ON mor (pause(id))")
    ledger.fill(db)
    for statement in [
        "INSERT INTO mor SELECT pause(g), 99, repeat('x', 500) FROM generate_series(1, 2000) g",
        "INSERT INTO cow SELECT pause(g), 99, repeat('x', 500) FROM generate_series(1, 2000) g",
        "SELECT hudimerge.compact('mor')",
        "UPDATE mor SET a = pause(id)",
        "SELECT sum(pause(id)) FROM mor",
        "CREATE INDEX ON mor (pause(id), ts)",
        "VACUUM FULL mor",
    ]:
        db.run("SET work_mem = '64kB'")
        error = interrupt(server, db, statement, how)
        assert isinstance(error, psycopg.OperationalError), statement
        db = server.session() if how == "terminate" else db
        ledger.assert_rows(db)
    ledger.assert_intact(db)


def test_statement_timeout_ends_a_long_upsert(db):
    ledger.fill(db)
    for table in ledger.TABLES:
        with db.settings(statement_timeout="100ms", work_mem="64kB"):
            endless = f"INSERT INTO {table} SELECT generate_series(1, 2000000000) % 5000, 99"
            assert db.sqlstate(endless) == "57014"
    ledger.assert_intact(db)


def test_no_room_for_temporary_files(db):
    """Each statement either needs no such file, or fails for the lack of one."""
    db.run("INSERT INTO mor SELECT g, 1, repeat(md5(g::text), 8) FROM generate_series(1, 20000) g")
    db.run("CREATE TABLE staging AS TABLE mor")
    totals = "SELECT count(*), sum(ts), sum(length(a)) FROM mor"
    db.run("SET work_mem = '64kB'; SET maintenance_work_mem = '1MB'; SET temp_file_limit = 0")
    precombine = """SELECT hudimerge.precombine(NULL::staging, '{"primary_key": "id"}')"""
    assert db.sqlstate(precombine) == "53400"
    for statement in [totals, "SELECT * FROM mor ORDER BY ts", "SELECT hudimerge.compact('mor')",
                      "INSERT INTO mor TABLE staging", "SELECT hudimerge.upsert('mor', 'staging')",
                      "UPDATE mor SET b = a"]:
        assert db.sqlstate(statement) in (None, "53400"), statement
    db.run("RESET temp_file_limit")
    assert db.rows(totals) == [(20000, 20000, 20000 * 256)]
    db.assert_sound("mor")


def test_no_room_for_a_relation_to_grow(server, db):
    """No file may pass 3 MB, which WAL segments of 1 MB never reach."""
    ledger.fill(db)
    limit = 3 << 20
    server.stop().start(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    db = server.session()
    for table in "mor", "cow":
        with pytest.raises(psycopg.Error, match="could not extend file"):
            db.run(FLOOD.format(table, 30000))
        ledger.assert_rows(db)
    ledger.assert_intact(server.crash().session())


def test_no_room_to_compact(server, db):
    db.run(FLOOD.format("mor", 11000))
    db.compact("mor")
    db.run("VACUUM FULL")
    db.run("INSERT INTO mor SELECT -g, 99, (SELECT string_agg(md5(g || ' ' || n), '') "
           "FROM generate_series(1, 8) n) FROM generate_series(1, 5000) g")
    limit = db.value("SELECT pg_relation_size('mor')") + (256 << 10)
    server.stop().start(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    db = server.session()
    with pytest.raises(psycopg.Error, match="could not extend file"):
        db.compact("mor")
    assert db.value("SELECT count(*) FROM mor") == 16000
    db = server.stop().start().session()
    assert db.compact("mor") == 5000
    assert db.value("SELECT count(*) FROM mor") == 16000
    db.assert_sound("mor")
    db.assert_indexes_sound("mor")
