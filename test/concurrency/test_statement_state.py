"""An INSERT is an upsert and a moved row is not, whatever ran around them or did not."""
import pytest

SCHEMA = """
    CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY LIST (id);
    CREATE TABLE plain PARTITION OF p FOR VALUES IN (1);
    CREATE TABLE merged PARTITION OF p FOR VALUES IN (2, 3) USING hudimerge;
    CREATE TABLE other (LIKE p INCLUDING ALL) USING hudimerge;
    INSERT INTO p VALUES (1, 'one'), (2, 'two');
    INSERT INTO other VALUES (1, 'old');
    CREATE FUNCTION send(k int) RETURNS int LANGUAGE sql
        AS $$ INSERT INTO merged VALUES (k, 'sent'); SELECT k $$
"""


@pytest.fixture(params=["first statement", "later statement"])
def session(database, db, request):
    db.run(SCHEMA)
    return db if request.param == "later statement" else database.session()


@pytest.mark.parametrize("wrap", ["{}", "DO $$ BEGIN {}; END $$"])
def test_a_row_does_not_move_onto_a_key(session, wrap):
    assert session.sqlstate(wrap.format("UPDATE p SET id = 2 WHERE id = 1")) == "23505"


def test_a_write_inside_a_move_is_an_upsert(session):
    session.run("UPDATE p SET id = send(2) + 1 WHERE id = 1")
    assert session.rows("TABLE p ORDER BY id") == [(2, "sent"), (3, "one")]


def test_a_cancelled_move_is_forgotten(db):
    db.run(SCHEMA + """;
        CREATE FUNCTION cancel() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER cancel BEFORE INSERT ON plain FOR EACH ROW EXECUTE FUNCTION cancel()""")
    db.run("WITH moved AS (UPDATE p SET id = 1 WHERE id = 2 RETURNING id) "
           "INSERT INTO other SELECT 1, count(*) FROM moved")
    assert db.rows("TABLE other") == [(1, "0")]


def test_a_nested_insert_has_the_rights_of_its_view(database, db):
    db.run(SCHEMA + "; CREATE VIEW front AS TABLE p; CREATE ROLE clerk LOGIN;"
           "GRANT INSERT, UPDATE ON front TO clerk")
    database.session("clerk").run("DO $$ BEGIN INSERT INTO front VALUES (2, 'new'); END $$")
    assert db.rows("TABLE merged") == [(2, "new")]


def test_xmin_is_the_subtransaction_that_sent_the_record(session):
    session.run("BEGIN; SAVEPOINT s; INSERT INTO other VALUES (2); RELEASE s")
    session.run("INSERT INTO other VALUES (3)")
    assert session.rows("SELECT id FROM other WHERE xmin = pg_current_xact_id()::xid") == [(3,)]


def test_an_index_function_that_catches_an_error_does_not_make_an_update_an_insert(db):
    db.run("""
        CREATE FUNCTION number(v text) RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN v::int; EXCEPTION WHEN OTHERS THEN RETURN NULL; END';
        CREATE TABLE t (id int, v text) USING hudimerge;
        CREATE INDEX ON t (number(v));
        ALTER TABLE t ADD PRIMARY KEY (id), SET (history_retention = '1 day')""")
    db.run("INSERT INTO t VALUES (1, '1')")
    db.run("SELECT hudimerge.create_savepoint('t', 'before')")
    db.run("UPDATE t SET v = 'none'")
    assert db.value("SELECT count(*) FROM hudimerge.cdc('t', 'before')") == 1
    assert db.rows("SELECT * FROM hudimerge.as_of(NULL::t, 'before')") == [(1, "1")]


def test_a_before_trigger_writes_the_pending_row_that_it_fires_for(db):
    db.run("""
        CREATE TABLE t (id int PRIMARY KEY, ts int, v int) USING hudimerge WITH (ordering = ts);
        CREATE FUNCTION run() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN EXECUTE current_setting('test.query'); RETURN coalesce(NEW, OLD); END $$;
        CREATE TRIGGER run BEFORE UPDATE OR DELETE ON t
            FOR EACH ROW WHEN (pg_trigger_depth() = 0) EXECUTE FUNCTION run()""")
    db.run("INSERT INTO t VALUES (1, 5, 0)")
    for query in "UPDATE t SET v = 7", "DELETE FROM t":
        db.run(f"SET test.query = '{query}'")
        assert db.sqlstate("UPDATE t SET v = v + 1") == db.sqlstate("DELETE FROM t") == "27000"

    # A record that loses is no change, even once it is folded.
    db.run("SET test.query = 'INSERT INTO t VALUES (1, 0, 7); "
           "INSERT INTO t VALUES (1, 0, 7) ON CONFLICT (id) DO UPDATE SET v = 7 WHERE false'")
    assert db.rows("UPDATE t SET v = v + 1 RETURNING *") == db.rows("TABLE t") == [(1, 5, 1)]
