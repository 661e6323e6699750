"""A converted table outside the session that converted it."""

CONVERT = """SELECT hudimerge.convert('t', '{"primary_key": "id", "ordering": "ts",
                                             "delete_column": "gone"}')"""


def make_heap(db):
    db.run("""CREATE TABLE t (id int, ts int, gone boolean);
              INSERT INTO t VALUES (1, 20, false), (1, 10, false), (2, 20, true)""")


def assert_remembers(db):
    db.run("INSERT INTO t VALUES (1, 15, false), (2, 15, false)")
    assert db.rows("SELECT id, ts FROM t") == [(1, 20)]
    assert db.status("t", "base_layout") == "heap"
    db.assert_sound("t")


def test_statement_prepared_by_a_session_without_the_library(database, db):
    make_heap(db)
    other = database.session()
    other.run("PREPARE send AS INSERT INTO t VALUES (1, 5, false); EXECUTE send")
    db.run(CONVERT)
    other.run("EXECUTE send")
    assert_remembers(other)
    db.assert_indexes_sound("t")


def test_dump_and_restore(database, db, tmp_path):
    make_heap(db)
    db.run(CONVERT)
    copy = database.name + "_copy"
    db.run(f"CREATE DATABASE {copy} TEMPLATE template0")
    database.server.run("pg_dump", "-Fc", "-f", tmp_path / "dump", database.name)
    database.server.run("pg_restore", "--exit-on-error", "-d", copy, tmp_path / "dump")
    restored = database.server.session(copy)
    options = "SELECT hudimerge.options('t')"
    assert restored.value(options) == db.value(options)
    assert_remembers(restored)
