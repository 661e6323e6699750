"""A dump of some tables has their marks, and no others'."""
import pytest

import tables


def dump_and_restore(database, into, *arguments):
    folder = f"{database.name}.dump"
    database.server.run("pg_dump", "--no-sync", "--format=directory", f"--file={folder}",
                        "--extension=hudimerge", *arguments, database.name)
    database.server.run("pg_restore", "--exit-on-error", f"--dbname={into}", folder)
    return database.server.run("pg_restore", "--file=-", folder)


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("selection", ["--table=t", "--exclude-table=other"])
def test_one_table_goes_into_an_empty_database(database, db, selection, jobs):
    for table in "t", "other":
        tables.create(db, table)
        tables.fill(db, table=table)
    db.run(f"CREATE DATABASE {database.name}_copy")
    text = dump_and_restore(database, f"{database.name}_copy", selection, f"--jobs={jobs}")
    assert "\tpublic\tt\t" in text and "\tpublic\tother\t" not in text
    copy = database.server.session(f"{database.name}_copy")
    copy.run("CREATE EXTENSION IF NOT EXISTS amcheck")
    tables.assert_remembers(copy)


def run_dump(database, into, *arguments):
    script = f"{database.name}.sql"
    database.server.run("pg_dump", "--no-sync", f"--file={script}", *arguments, database.name)
    database.server.run("psql", "-Xq", "-vON_ERROR_STOP=1", f"--file={script}", into)


@pytest.mark.parametrize("schema", ["before_the_marks", "the_marks_come_first"])
def test_data_alone_goes_into_a_table_with_its_key(database, db, schema):
    table = f"{schema}.t"
    db.run(f"CREATE SCHEMA {schema}")
    tables.create(db, table)
    tables.fill(db, table=table)
    db.run(f"CREATE DATABASE {database.name}_copy")
    for part in "--schema-only", "--data-only":
        run_dump(database, f"{database.name}_copy", part)
    copy = database.server.session(f"{database.name}_copy")
    copy.assert_sound(table)
    copy.run("SET work_mem = '64kB'")  # so that a scan precombines the records of key 101
    for _ in range(200):
        tables.send(copy, 101, 101, "12, 'soon replaced', false", table=table)
    tables.send(copy, 102, 102, "15, 'late', false", table=table)
    assert copy.rows(f"SELECT a FROM {table} WHERE id IN (101, 102, 103) ORDER BY id") == [
        ("soon replaced",), ("late",), ("first",)]
    tables.assert_remembers(copy, table=table)


@pytest.mark.parametrize("persistence", ["", "UNLOGGED"])
@pytest.mark.parametrize("partial", ["none", "ignore_nulls"])
def test_a_row_that_won_a_tie_with_a_delete_event_comes_after_its_marks(db, persistence, partial):
    db.run(f"CREATE {persistence} TABLE t (id int PRIMARY KEY, ts int, a text, gone bool) "
           "USING hudimerge WITH (ordering = ts, on_tie = first, delete_column = gone, "
           f"partial_update = {partial}, auto_compact = off)")
    db.run("INSERT INTO t VALUES (1, 5, NULL, false), (1, 5, NULL, true), (2, 5, NULL, true)")
    db.run("CREATE TABLE saved AS SELECT * FROM hudimerge.marks_to_dump('t'); TRUNCATE t")
    db.run("INSERT INTO hudimerge.dumped_marks TABLE saved")
    db.run("INSERT INTO t VALUES (1, 5, NULL, false)")
    db.run("INSERT INTO t VALUES (1, 4, 'late', false), (2, 5, 'late', false)")
    for _ in "pending", "compacted":
        assert db.rows("SELECT id, ts, a FROM t") == [(1, 5, None)]
        db.assert_sound("t")
        db.compact("t")


def test_a_restored_row_that_is_deleted_while_pending_is_no_damage(db):
    tables.create(db)
    db.run("INSERT INTO t VALUES (1, 1, 'a', false), (1, 2, NULL, false)")
    db.run("CREATE TABLE saved AS SELECT * FROM hudimerge.marks_to_dump('t'); TRUNCATE t")
    db.run("INSERT INTO hudimerge.dumped_marks TABLE saved")
    db.run("INSERT INTO t VALUES (1, 2, 'a', false)")
    db.run("INSERT INTO t VALUES (1, 3, NULL, true)")
    db.assert_sound("t")


def test_a_tombstone_need_not_meet_a_later_constraint_of_its_domain(db):
    db.run("CREATE DOMAIN code AS int")
    tables.create(db, key="code")
    db.run("INSERT INTO t VALUES (-1, 20, NULL, true), (1, 20, NULL, true)")
    db.run("ALTER DOMAIN code ADD CHECK (VALUE > 0)")
    db.run("CREATE TABLE saved AS SELECT * FROM hudimerge.marks_to_dump('t'); TRUNCATE t")
    db.run("INSERT INTO hudimerge.dumped_marks TABLE saved")
    assert db.value("SELECT count(*) FROM hudimerge.tombstones('t')") == 2


def test_versions_do_not_outlive_rows_that_a_dump_left_out(database, db):
    tables.create(db)
    tables.fill(db)
    db.run(f"CREATE DATABASE {database.name}_copy")
    run_dump(database, f"{database.name}_copy", "--exclude-table-data=t")
    copy = database.server.session(f"{database.name}_copy")
    copy.assert_sound("t")
    tables.send(copy, 101, 101, "30, 'new', false")
    tables.send(copy, 101, 101, "15, 'late', false")
    assert copy.rows("SELECT id, a FROM t") == [(101, "new")]


@pytest.mark.parametrize("clean", ["ONLY t", "t"])
def test_a_partitioned_table_loses_its_key_as_a_clean_restore_asks(db, clean):
    tables.create(db, partitioning="PARTITION BY RANGE (id)")
    db.run("CREATE TABLE part PARTITION OF t DEFAULT")
    tables.send(db, 1, 100, "1, 'pending', false")
    db.run(f"ALTER TABLE {clean} DROP CONSTRAINT t_pkey")
    tables.send(db, 1, 100, "2, 'appended', false")
    assert db.value("SELECT count(*) FROM t") == 200


def test_marks_by_themselves_are_those_of_all_tables(database, db):
    tables.create(db)
    tables.fill(db)
    text = database.server.run("pg_dump", "--data-only", "--table=hudimerge.dumped_marks",
                               database.name)
    assert text.count("\tpublic\tt\t") == 200


def test_old_marks_do_not_roll_a_table_back(db):
    tables.create(db)
    db.run("INSERT INTO t VALUES (1, 10, NULL, true), (2, 10, NULL, true), (3, 1, 'a', false)")
    db.run("INSERT INTO t VALUES (3, 50, NULL, false)")
    db.run("CREATE TABLE saved AS SELECT * FROM hudimerge.marks_to_dump('t'); TRUNCATE t")
    db.run("INSERT INTO t VALUES (1, 30, NULL, true), (2, 5, 'b', false), (3, 30, 'b', false)")
    db.run("INSERT INTO t VALUES (3, 50, NULL, false)")
    db.compact("t")
    db.run("INSERT INTO hudimerge.dumped_marks TABLE saved")
    db.run("INSERT INTO t VALUES (1, 20, 'late', false), (3, 20, 'late', false)")
    assert db.rows("SELECT id, a FROM t ORDER BY id") == [(2, "b"), (3, "b")]
    db.assert_sound("t")


@pytest.mark.parametrize("before, clause", [
    ("", ""), ("CREATE SCHEMA hudimerge", "SCHEMA hudimerge"),
    ("SET search_path = ''", "SCHEMA pg_catalog"),
    ("CREATE TABLE pg_extension (); SET search_path = public, pg_catalog", "")])
def test_the_extension_is_the_same_wherever_it_is_created(db, before, clause):
    db.run("DROP SCHEMA hudimerge CASCADE")
    db.run(f"{before}; CREATE EXTENSION hudimerge {clause}; RESET ALL")
    assert db.value("SELECT extnamespace::regnamespace::text FROM pg_extension "
                    "WHERE extname = 'hudimerge'") == "pg_catalog"
    db.run("DROP EXTENSION amcheck; DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    tables.create(db)
    assert db.sqlstate("DROP SCHEMA hudimerge") == "2BP01"
