"""Where one role's transaction does another's work, neither's code runs as the other."""
import pytest

SCHEMA = """
    CREATE ROLE keeper; CREATE ROLE guest LOGIN; CREATE SCHEMA guest AUTHORIZATION guest;
    CREATE FUNCTION folded(v text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        IF v = 'keepers' THEN RAISE NOTICE 'index as %', current_user; END IF;
        RETURN lower(v);
    END $$;
    CREATE TABLE t (id int PRIMARY KEY, v text) USING hudimerge WITH (auto_compact = off);
    CREATE INDEX ON t (folded(v));
    ALTER TABLE t OWNER TO keeper; GRANT SELECT, INSERT, UPDATE ON t TO guest;
    INSERT INTO t VALUES (1, 'keepers'), (2, 'keepers')
"""
IMPOSTOR = """
    CREATE FUNCTION guest.lower(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        IF current_user <> 'guest' THEN PERFORM nextval('guest.caught'); END IF;
        RETURN pg_catalog.lower($1);
    END $$;
    CREATE SEQUENCE guest.caught; GRANT ALL ON guest.caught TO PUBLIC;
    GRANT USAGE ON SCHEMA guest TO PUBLIC; SET search_path = guest, pg_catalog, public
"""


@pytest.fixture
def sessions(start_server):
    server = start_server(max_worker_processes=0)
    (db := server.session()).run(SCHEMA)
    (guest := server.session(user="guest")).run(IMPOSTOR)
    yield db, guest
    assert guest.value("SELECT is_called FROM guest.caught") is False
    assert guest.value("SHOW search_path") == "guest, pg_catalog, public"


def test_a_commit_that_folds(sessions):
    db, guest = sessions
    db.run("BEGIN; SELECT FROM t WHERE id = 1 FOR UPDATE")
    guest.run("INSERT INTO t VALUES (3, 'x')")
    assert guest.rows("SELECT id FROM hudimerge.read_optimized(NULL::t) WHERE id = 3") == [(3,)]


def test_a_commit_that_compacts(sessions):
    db, guest = sessions
    db.run("ALTER TABLE t SET (auto_compact = on, compact_after_records = 10)")
    heard = []
    guest.connection.add_notice_handler(lambda notice: heard.append(notice.message_primary))
    for _ in range(3):
        guest.run("INSERT INTO t SELECT g, 'x' FROM generate_series(3, 100) g")
    assert db.value("SELECT count(*) FROM hudimerge.read_optimized(NULL::t)") == 100
    assert not [message for message in heard if message.startswith("index as")]


@pytest.mark.parametrize("statement", [
    "SELECT id FROM t WHERE folded(v) = 'x'", "SELECT FROM t WHERE id = 1 FOR UPDATE",
    "UPDATE t SET v = 'x' WHERE id = 2"])
def test_a_statement_that_meets_pending_records(sessions, statement):
    _, guest = sessions
    guest.run(f"SET enable_seqscan = off; {statement}")
    assert guest.value("SELECT count(*) FROM t") == 2


def test_the_owners_code_does_not_run_as_a_superuser_who_compacts(sessions):
    db, _ = sessions
    heard = set()
    db.connection.add_notice_handler(lambda notice: heard.add(notice.message_primary))
    assert db.compact("t") == 2
    assert heard == {"index as keeper"}
