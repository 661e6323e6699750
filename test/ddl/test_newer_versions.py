"""DDL that only some versions of PostgreSQL have, which pg_regress cannot share."""
import psycopg
import pytest

from support.session import Session


@pytest.fixture
def since(scratch_database):
    """Gives a session in a transaction that is never committed, or skips an older server."""
    with Session(dbname=scratch_database) as db:
        def session(version):
            if db.version < version:
                pytest.skip(f"needs PostgreSQL {version}")
            db.run("BEGIN")
            return db
        yield session


def test_default_access_method_converts_either_way(since):
    db = since(17)
    db.run("CREATE TABLE t (id int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = ts)")
    db.run("ALTER TABLE t SET ACCESS METHOD DEFAULT")
    assert db.value("SELECT hudimerge.options('t')") is None
    db.run("SET default_table_access_method = hudimerge")
    db.run("ALTER TABLE t SET ACCESS METHOD DEFAULT, SET (ordering = ts)")
    assert db.value("SELECT hudimerge.options('t')")["ordering"] == "ts"


def test_rule_overrides_the_access_method_of_a_parent(since):
    db = since(17)
    db.run("CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id) USING heap")
    db.run("ALTER TABLE p SET ACCESS METHOD hudimerge")
    db.run("CREATE TABLE p1 PARTITION OF p DEFAULT")
    db.run("INSERT INTO p VALUES (1), (1)")
    assert db.rows("TABLE p") == [(1,)]


def test_new_expression_for_an_ordering_column_drops_tombstones(since):
    db = since(17)
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int, gone bool, "
           "ts int GENERATED ALWAYS AS (n) STORED) "
           "USING hudimerge WITH (ordering = ts, delete_column = gone)")
    db.run("INSERT INTO t VALUES (1, 5, true)")
    notices = []
    db.connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    db.run("ALTER TABLE t ALTER ts SET EXPRESSION AS (-n)")
    assert 'dropping the tombstones and column versions of table "t"' in notices
    db.run("INSERT INTO t VALUES (1, 1, false)")
    assert db.rows("SELECT id, ts FROM t") == [(1, -1)]


@pytest.mark.parametrize("definition", [
    "(id int PRIMARY KEY, n int, ts int GENERATED ALWAYS AS (n) VIRTUAL) "
    "USING hudimerge WITH (ordering = ts)",
    "(id int PRIMARY KEY, n int, _hoodie_is_deleted bool GENERATED ALWAYS AS (n > 0) VIRTUAL) "
    "USING hudimerge",
    "(id int4range, during int4range, PRIMARY KEY (id, during WITHOUT OVERLAPS)) USING hudimerge",
], ids=["virtual ordering", "virtual delete flag", "temporal key"])
def test_refused(since, definition):
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        since(18).run(f"CREATE TABLE t {definition}")


def test_ordering_column_keeps_its_named_not_null(since):
    db = since(18)
    db.run("CREATE TABLE t (id int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = ts)")
    with pytest.raises(psycopg.errors.InvalidTableDefinition):
        db.run("ALTER TABLE t DROP CONSTRAINT t_ts_not_null")


def test_virtual_columns_are_computed_for_functions_and_policies(since):
    db = since(18)
    db.run("""CREATE TABLE t (k int PRIMARY KEY, v int, g int GENERATED ALWAYS AS (v * 2) VIRTUAL)
              USING hudimerge WITH (type = cow);
              INSERT INTO t VALUES (1, 1), (2, 50)""")
    assert db.rows("SELECT * FROM hudimerge.read_optimized(NULL::t)") == [(1, 1, 2), (2, 50, 100)]
    assert db.value("""SELECT record FROM hudimerge.versions('t', '{"k": 1}')""")["g"] == 2

    db.run("""CREATE ROLE virtual_reader;
              GRANT ALL ON t TO virtual_reader;
              ALTER TABLE t ENABLE ROW LEVEL SECURITY;
              CREATE POLICY small ON t USING (g IS DISTINCT FROM 100);
              SET ROLE virtual_reader""")
    assert db.rows("SELECT k FROM hudimerge.read_optimized(NULL::t)") == [(1,)]
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.run("INSERT INTO t VALUES (2, 3)")


@pytest.mark.parametrize("column, error", [
    ("GENERATED ALWAYS AS (a + b) VIRTUAL CHECK (g < 10)", psycopg.errors.CheckViolation),
    ("GENERATED ALWAYS AS (nullif(coalesce(a, 0) + coalesce(b, 0), 12)) VIRTUAL NOT NULL",
     psycopg.errors.NotNullViolation),
], ids=["check", "not null"])
def test_merged_row_obeys_the_constraints_of_a_virtual_column(since, column, error):
    db = since(18)
    db.run(f"""CREATE TABLE t (k int PRIMARY KEY, a int, b int, g int {column})
               USING hudimerge WITH (partial_update = ignore_nulls);
               INSERT INTO t VALUES (1, 6, NULL)""")
    with pytest.raises(error):
        db.run("INSERT INTO t VALUES (1, NULL, 6)")
        db.run("SELECT * FROM t")
