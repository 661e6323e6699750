"""Constraints hold for the values that merging gives a row, and that no record had."""
import pytest

SCHEMA = """
    CREATE TABLE parent (id int PRIMARY KEY, other int, UNIQUE (other, id));
    INSERT INTO parent VALUES (1, 1), (2, 1);
    CREATE DOMAIN required AS int NOT NULL;
    CREATE DOMAIN small AS int CHECK (VALUE < 5)
"""


@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_the_defaults_of_a_group_that_is_left_out(db, table_type):
    db.run(SCHEMA)
    for column, state in [
            ("int DEFAULT 9 REFERENCES parent", "23503"),
            ("int DEFAULT 9 REFERENCES parent INITIALLY DEFERRED", "23503"),
            ("int, FOREIGN KEY (id, p) REFERENCES parent (other, id) MATCH FULL", "23503"),
            ("required", "23502"), ("small DEFAULT 9", "23514")]:
        db.run(f"CREATE TABLE t (id int PRIMARY KEY, at int, p {column}) USING hudimerge "
               f"WITH (column_groups = 'at: p', table_type = {table_type})")
        assert db.sqlstate("INSERT INTO t VALUES (1, NULL, 1)") == state, column
        db.run("INSERT INTO t VALUES (1, 5, 2)")
        db.run("INSERT INTO t VALUES (1, NULL, 1)")
        assert db.rows("TABLE t") == [(1, 5, 2)]
        db.run("DROP TABLE t")


def test_a_foreign_key_on_a_column_that_is_generated_from_several_records(db):
    db.run(SCHEMA + """;
        CREATE TABLE t (id int PRIMARY KEY, a int, b int,
            p int GENERATED ALWAYS AS (coalesce(a, 0) + coalesce(b, 0)) STORED REFERENCES parent)
            USING hudimerge WITH (partial_update = ignore_nulls)""")
    db.run("INSERT INTO t VALUES (1, 1, NULL)")
    assert db.sqlstate("INSERT INTO t VALUES (1, NULL, 2)") == "23503"
    db.run("INSERT INTO t VALUES (1, NULL, 1)")
    assert db.rows("TABLE t") == [(1, 1, 1, 2)]


@pytest.mark.parametrize("rule", ["ordering = at", "column_groups = 'at: p'"])
def test_an_update_does_not_keep_a_reference_that_an_open_record_gave_up(database, db, rule):
    db.run(SCHEMA + "; CREATE TABLE t (id int PRIMARY KEY, at int, p int REFERENCES parent) "
           f"USING hudimerge WITH ({rule}, auto_compact = off)")
    db.run("INSERT INTO t VALUES (1, 1, 1) ON CONFLICT DO NOTHING")  # into the heap
    db.run("BEGIN; INSERT INTO t VALUES (1, 5, 2); DELETE FROM parent WHERE id = 1")
    assert database.session().sqlstate("SET lock_timeout = 1; UPDATE t SET at = 9") == "55P03"
    db.run("COMMIT")
    db.run("UPDATE t SET at = 9")
    assert db.rows("TABLE t") == [(1, 9, 2)]


@pytest.mark.parametrize("action", ["NO ACTION", "CASCADE", "SET NULL"])
@pytest.mark.parametrize("count", [1, 500])
def test_a_record_that_lost_does_not_outlive_the_row_that_it_refers_to(database, db, action, count):
    db.run(SCHEMA + "; CREATE TABLE t (id int PRIMARY KEY, at int, "
           f"p int REFERENCES parent ON DELETE {action}) USING hudimerge WITH (ordering = at)")
    db.run(f"INSERT INTO t SELECT generate_series(1, {count}), 1, 1")
    db.run(f"BEGIN; INSERT INTO t SELECT generate_series(1, {count}), 0, 2")
    db.run("SAVEPOINT s; DELETE FROM parent WHERE id = 2; ROLLBACK TO s")
    db.run("DELETE FROM parent WHERE id = 2")
    db.run("INSERT INTO parent VALUES (3, 1); INSERT INTO t VALUES (1, 0, 3), (0, 0, 1)")
    db.run("DELETE FROM parent WHERE id = 3")
    other = database.start("DELETE FROM t")
    db.run("COMMIT")
    assert other.result() == f"DELETE {count}"
    assert db.rows("TABLE t") == [(0, 0, 1)]
    db.assert_sound("t")


@pytest.mark.parametrize("action, rows", [("CASCADE", [(2, 1, 1)]),
                                          ("SET NULL", [(1, 5, None), (2, 1, 1), (3, 0, None)])])
def test_a_foreign_keys_action_reaches_own_records_that_won(db, action, rows):
    db.run(SCHEMA + "; CREATE TABLE t (id int PRIMARY KEY, at int, "
           f"p int REFERENCES parent ON DELETE {action}) USING hudimerge WITH (ordering = at)")
    db.run("INSERT INTO t VALUES (1, 1, 1), (2, 1, 1)")
    db.run("BEGIN; INSERT INTO t VALUES (1, 5, 2), (2, 0, 2), (3, 0, 2)")
    db.run("DELETE FROM parent WHERE id = 2; COMMIT")
    assert db.rows("TABLE t ORDER BY id") == rows


KEEP_OLDER_VALUES = ["insert_only = p", "column_merge = 'p: max'",
                     "partial_update = ignore_defaults"]


def make_referencing_table(db, rule):
    db.run(SCHEMA + "; CREATE TABLE t (id int PRIMARY KEY, at int, p int DEFAULT 1 "
           f"REFERENCES parent) USING hudimerge WITH ({rule}, auto_compact = off)")


@pytest.mark.parametrize("rule", KEEP_OLDER_VALUES + ["on_tie = first"])
def test_a_reference_that_the_row_did_not_take_under_commit_time(database, db, rule):
    make_referencing_table(db, rule)
    db.run("INSERT INTO t VALUES (1, 1, 2)")
    db.run("BEGIN; INSERT INTO t VALUES (1, 2, 1); DELETE FROM parent WHERE id = 1")
    assert database.session().sqlstate("SET lock_timeout = 1; DELETE FROM t") == "55P03"
    db.run("COMMIT")
    assert db.rows("SELECT p FROM t") == [(2,)]


@pytest.mark.parametrize("rule", KEEP_OLDER_VALUES)
def test_a_prepared_delete_event_does_not_bring_out_a_later_reference(db, rule):
    make_referencing_table(db, rule)
    db.run("INSERT INTO t VALUES (1, 1, 2)")
    db.run("""BEGIN; SELECT hudimerge.delete_event('t', '{"id": 1}')""")
    db.run("PREPARE TRANSACTION 'delete event'")
    refusal = db.sqlstate("SET lock_timeout = 1; INSERT INTO t VALUES (1, 2, 1)")
    db.run("COMMIT PREPARED 'delete event'")
    assert refusal == "55P03"
    assert db.rows("TABLE t") == []


@pytest.mark.parametrize("table_type", ["mor", "cow"])
@pytest.mark.parametrize("call", ["""delete_event('t', '{"id": 1, "at": 5}')""",
                                  """truncate_event('t', '{"at": 5}')"""])
def test_a_late_delete_event_does_not_bring_back_a_default_that_refers_to_no_row(db, table_type,
                                                                                 call):
    make_referencing_table(
        db, f"ordering = at, partial_update = ignore_defaults, table_type = {table_type}")
    db.run("INSERT INTO t VALUES (1, 0, 1) ON CONFLICT DO NOTHING")  # into the heap
    db.run("INSERT INTO t VALUES (1, 1, 2), (1, 9, 1)")
    db.run("DELETE FROM parent WHERE id = 1")
    assert db.sqlstate(f"SELECT hudimerge.{call}") == "23503"
    db.run(f"INSERT INTO parent VALUES (1, 1); SELECT hudimerge.{call}")
    assert db.rows("TABLE t") == [(1, 9, 1)]
    db.assert_sound("t")


def test_a_groups_default_is_checked_though_the_base_row_has_it(db):
    make_referencing_table(db, "column_groups = 'at: p'")
    db.run("INSERT INTO t VALUES (1, 1, 1) ON CONFLICT DO NOTHING")  # into the heap
    db.run("""SELECT hudimerge.delete_event('t', '{"id": 1}')""")
    db.run("DELETE FROM parent WHERE id = 1")
    assert db.sqlstate("INSERT INTO t VALUES (1, NULL, 2)") == "23503"
    assert db.rows("TABLE t") == []
