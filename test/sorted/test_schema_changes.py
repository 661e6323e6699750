"""Commands that PostgreSQL carries out on the heap alone, while the rows are outside it."""
import pytest

from sorted_table import create, send, sorted_rows
from support.waiting import old_snapshot


@pytest.fixture
def tablespace(db, database):
    with db.settings(allow_in_place_tablespaces="on"):
        db.run(f"CREATE TABLESPACE {database.name} LOCATION ''")
    return database.name


def fill(db, definition, options=""):
    db.run(f"CREATE TABLE t (id int NOT NULL, {definition}) USING hudimerge "
           f"WITH (base_layout = sorted, auto_compact = off {options})")
    db.run("INSERT INTO t SELECT generate_series(1, 100)")
    db.compact("t")
    assert sorted_rows(db) == 100


@pytest.mark.parametrize("key", ["(twice)", "(n) INCLUDE (twice)"])
def test_rows_outlast_a_key_that_goes_with_a_generated_column(db, key):
    fill(db, f"n serial, twice int GENERATED ALWAYS AS (id * 2) STORED, PRIMARY KEY {key}")
    db.run("ALTER TABLE t DROP id CASCADE")
    assert db.value("SELECT sum(n) FROM t") == 5050


def test_cascade_does_not_take_the_constraint_of_a_merge_key(db):
    db.run("CREATE DOMAIN extra AS int")
    fill(db, "x extra, UNIQUE (id) INCLUDE (x)", ", merge_key = id, report = record")
    assert db.sqlstate("DROP DOMAIN extra CASCADE") == "2BP01"
    db.run("ALTER TABLE t ADD UNIQUE (id); DROP DOMAIN extra CASCADE")
    assert db.value("SELECT sum(id) FROM t") == 5050


@pytest.mark.parametrize("layout, definition, error", [
    ("sorted", "UNIQUE INDEX CONCURRENTLY i ON t (v)", "23505"),
    ("heap", "UNIQUE INDEX CONCURRENTLY i ON t (v)", "23505"),
    ("sorted", "INDEX CONCURRENTLY i ON t ((1 / (2000 - id)))", "22012"),
])
def test_reindex_fails_as_the_concurrent_build_did(db, layout, definition, error):
    create(db, rows=100, base_layout=layout)
    db.run("INSERT INTO t VALUES (2000, 1, 7)")
    if layout == "sorted":
        db.compact("t")
    assert db.sqlstate(f"CREATE {definition}") == error
    assert db.sqlstate("REINDEX INDEX i") == error
    db.run("BEGIN; REINDEX TABLE t; SAVEPOINT s")
    assert db.sqlstate("SELECT") == error
    assert db.sqlstate("ROLLBACK TO s; COMMIT") == error
    assert db.sqlstate("VACUUM FULL t") == (None if error == "23505" else error)
    assert not db.value("SELECT indisvalid FROM pg_index WHERE indexrelid = 'i'::regclass")

    db.run("DELETE FROM t WHERE id = 2000")
    db.run("REINDEX INDEX i")
    assert db.value("SELECT count(*) FROM t") == 100
    db.assert_indexes_sound("t")


def test_an_older_snapshot_does_not_read_runs_under_a_new_collation(database, db):
    fill(db, 'name text COLLATE "C" GENERATED ALWAYS AS (id::text) STORED PRIMARY KEY')
    old = old_snapshot(database.session())
    db.run('ALTER TABLE t ALTER name TYPE text COLLATE "POSIX"')
    assert old.sqlstate("SELECT count(*) FROM t") == "40001"
    assert db.value("SELECT count(*) FROM t") == 100


@pytest.mark.parametrize("table", ["t", "p"])
def test_two_index_builds_take_turns(database, db, table):
    create(db, rows=100)
    if table == "p":
        db.run("CREATE TABLE p (id int, ts int, v int, gone bool) PARTITION BY RANGE (id)")
        db.run("ALTER TABLE p ATTACH PARTITION t DEFAULT")
    db.run("BEGIN; LOCK t")
    builds = [database.start(f"CREATE UNIQUE INDEX by_{column} ON {table} ({column}, id)")
              for column in ["v", "ts"]]
    db.run("COMMIT")
    assert [build.result() for build in builds] == ["CREATE INDEX"] * 2
    db.assert_indexes_sound("t")


def test_a_long_value_can_be_written_after_its_storage_becomes_plain(db):
    fill(db, "body text, PRIMARY KEY (id)")
    db.run("INSERT INTO t SELECT 1, string_agg(md5(g::text), '') FROM generate_series(1, 500) g")
    db.compact("t")
    db.run("ALTER TABLE t ALTER body SET STORAGE PLAIN")
    db.compact("t")
    assert db.rows("DELETE FROM t WHERE id = 1 RETURNING length(body)") == [(16000,)]


@pytest.mark.parametrize("fold", ["ALTER TABLE t SET (base_layout = heap)",
                                  "SELECT hudimerge.compact('t')"])
@pytest.mark.parametrize("begin, undo", [("BEGIN", "ROLLBACK"),
                                         ("BEGIN; REINDEX TABLE t; SAVEPOINT s",
                                          "ROLLBACK TO s; COMMIT")])
def test_a_fold_is_rolled_back_with_a_new_tablespace(db, tablespace, fold, begin, undo):
    create(db, rows=0, base_layout="heap" if "compact" in fold else "sorted")
    send(db, 1, 100)
    db.run(f"{begin}; ALTER TABLE t SET TABLESPACE {tablespace}; {fold}; {undo}")
    db.run("UPDATE t SET v = 0 WHERE id = 100; SET enable_seqscan = off")
    assert db.rows("SELECT id, v FROM t WHERE id IN (1, 100) ORDER BY id") == [(1, 1), (100, 0)]
    db.assert_indexes_sound("t")


def test_a_first_query_waits_for_a_reindex_that_comes_to_the_key_last(database, db):
    db.run("CREATE FUNCTION pause(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql "
           "AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN n; END'")
    db.run("CREATE TABLE t (id int) USING hudimerge; CREATE INDEX ON t (pause(id))")
    db.run("INSERT INTO t VALUES (1); ALTER TABLE t ADD PRIMARY KEY (id)")
    db.run("SELECT pg_advisory_lock(1)")
    reindex, query = database.start("REINDEX TABLE t"), database.start("TABLE t")
    assert reindex.waited and query.waited
    db.run("SELECT pg_advisory_unlock(1)")
    assert (reindex.result(), query.result()) == ("REINDEX", [(1,)])


def test_a_table_with_a_merge_key_takes_its_parents_primary_key(db):
    fill(db, "n serial, UNIQUE (id)", ", merge_key = id, report = record")
    db.run("CREATE TABLE p (id int, n int PRIMARY KEY) PARTITION BY RANGE (n)")
    db.run("ALTER TABLE p ATTACH PARTITION t DEFAULT")
    assert db.value("SELECT sum(id) FROM p") == 5050
    db.assert_indexes_sound("t")
