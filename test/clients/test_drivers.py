"""psycopg, JDBC and node-postgres."""
import sys

import psycopg
import pytest

JDBC_DRIVER = "/usr/share/java/postgresql.jar"


def test_psycopg_example(app):
    assert app.run_example(sys.executable, "with_psycopg.py") == ["copied 1000"]


@pytest.mark.parametrize("options", ["reWriteBatchedInserts=false", "reWriteBatchedInserts=true",
                                     "preferQueryMode=simple", "autosave=always"])
def test_jdbc_example(app, options):
    url = f"jdbc:postgresql://127.0.0.1:{app.server.port}/app?user=app&password={app.password}"
    assert app.run_example("java", "-cp", JDBC_DRIVER, "WithJdbc.java",
                           f"{url}&{options}") == ["sent 1000"]


def test_node_example(app):
    assert app.run_example("node", "node/upsert.js") == ["sent 1000 2 1"]


@pytest.fixture(params=["mor", "cow"])
def connection(app, request):
    """One that prepares every statement, and has not loaded the library yet."""
    app.db.run("CREATE TABLE t (id int PRIMARY KEY, ts int, v text) USING hudimerge "
               f"WITH (ordering = ts, auto_compact = off, table_type = {request.param})")
    with psycopg.connect(app.server.conninfo("app", "app"), autocommit=True,
                         prepare_threshold=0) as connection:
        yield connection
    app.db.assert_sound("t")


UPSERT = "INSERT INTO t VALUES (%s, %s, %s)"


def test_a_pipeline_reads_its_own_records(connection):
    with connection.pipeline():
        reads = []
        for ts in 2, 1, 3:
            connection.execute(UPSERT, (1, ts, f"v{ts}"))
            reads.append(connection.execute("SELECT v FROM t WHERE id = %s", (1,)))
    assert [read.fetchall() for read in reads] == [[("v2",)], [("v2",)], [("v3",)]]


def test_an_error_undoes_a_pipeline_back_to_its_last_sync(connection):
    with pytest.raises(psycopg.errors.NotNullViolation), connection.pipeline() as pipeline:
        connection.execute(UPSERT, (1, 1, "kept"))
        pipeline.sync()
        for record in (1, 2, "undone"), (2, 2, "undone"), (3, None, "refused"):
            connection.execute(UPSERT, record)
    assert connection.execute("TABLE t").fetchall() == [(1, 1, "kept")]


def test_counts_and_returning_give_each_record_as_sent(connection):
    cursor = connection.cursor()
    cursor.executemany(UPSERT, [(1, 5, "won"), (1, 4, "lost"), (2, 1, "new")])
    assert cursor.rowcount == 3
    assert cursor.execute(UPSERT + " RETURNING v", (1, 0, "lost")).fetchall() == [("lost",)]
    assert cursor.execute("UPDATE t SET ts = %s", (9,)).rowcount == 2


def test_an_abandoned_copy_leaves_nothing(connection):
    with pytest.raises(psycopg.errors.QueryCanceled):
        with connection.cursor().copy("COPY t FROM STDIN") as copy:
            for n in range(5000):
                copy.write_row((n, 1, "v"))
            raise KeyError("the client gives up")
    connection.execute(UPSERT, (1, 0, "alone"))
    assert connection.execute("TABLE t").fetchall() == [(1, 0, "alone")]


def test_prepared_statements_follow_changes_of_the_table(app, connection):
    def send(ts, v):
        connection.execute(UPSERT, (1, ts, v))
        return connection.execute("SELECT v FROM t WHERE id = %s", (1,)).fetchall()

    connection.execute("SET plan_cache_mode = force_generic_plan")
    assert send(5, "first") == send(4, "late") == [("first",)]
    app.db.compact("t")
    assert send(6, "newer") == [("newer",)]
    app.db.run("ALTER TABLE t SET (merge_mode = commit_time, table_type = mor)")
    assert send(1, "last") == [("last",)]
    app.db.run("ALTER TABLE t SET ACCESS METHOD heap")
    with pytest.raises(psycopg.errors.UniqueViolation):
        send(7, "duplicate")
    app.db.run("ALTER TABLE t SET ACCESS METHOD hudimerge")
    assert send(0, "again") == [("again",)]


def test_a_server_side_cursor_outlasts_commit_and_compaction(app, connection):
    app.db.run("INSERT INTO t SELECT g, 1, 'old' FROM generate_series(1, 300) g")
    with connection.cursor("rows", scrollable=True, withhold=True) as cursor:
        with connection.transaction():
            rows = cursor.execute("TABLE t ORDER BY id").fetchmany(100)
            app.db.run("INSERT INTO t SELECT g, 2, 'new' FROM generate_series(1, 400) g")
            app.db.compact("t")
            rows += cursor.fetchmany(100)
        rows += cursor.fetchall()
    assert rows == [(n, 1, "old") for n in range(1, 301)]
