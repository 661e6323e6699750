"""Which layout a table has, and how it changes."""
import pytest

from sorted_table import create, in_heap, send, sorted_rows, take_back
from support.session import wait_until

AS_USERS_HAVE_IT = {"hudimerge.assume_layout": "none"}
PLAIN = "CREATE TABLE t (id int PRIMARY KEY, ts int) USING hudimerge"
IN_FORCE = "base_layout || coalesce(': ' || heap_base_because, '')"


def assert_remembers(db):
    """Keys 1 to 100 were deleted at ts 5."""
    send(db, 1, 200, ts=4)
    assert db.rows("SELECT ts, count(*), min(id) FROM t GROUP BY 1 ORDER BY 1") == [
        (1, 800, 201), (4, 100, 101)]
    db.assert_sound("t")


@pytest.mark.parametrize("wal_level, layout", [("replica", "sorted"), ("logical", "heap")])
def test_the_default_outlasts_a_change_of_wal_level(start_server, wal_level, layout):
    server = start_server(wal_level=wal_level, **AS_USERS_HAVE_IT)
    db = server.session()
    db.run(PLAIN)
    assert db.status("t", IN_FORCE) == layout
    assert not db.value("SELECT hudimerge.options('t') ? 'base_layout'")
    other = {"replica": "logical", "logical": "replica"}[wal_level]
    assert server.stop().configure(wal_level=other).start().session().status(
        "t", IN_FORCE) == layout


@pytest.mark.parametrize("change, undo, because", [
    ("CREATE INDEX i ON t USING hash (v)", "DROP INDEX i", "it has an index that is not a btree"),
    ("CREATE UNIQUE INDEX i ON t (v)", "DROP INDEX i", "it has a second unique constraint"),
    ("CREATE TABLE r (id int REFERENCES t)", "DROP TABLE r", "a foreign key points at it"),
    ("CREATE PUBLICATION p FOR TABLE t", "DROP PUBLICATION p", "it is in a publication"),
    ("ALTER TABLE t ENABLE ROW LEVEL SECURITY", "ALTER TABLE t DISABLE ROW LEVEL SECURITY",
     "it has row security"),
    ("ALTER TABLE t SET (table_type = cow)", "ALTER TABLE t SET (table_type = mor)",
     "its table_type is cow"),
])
def test_what_runs_cannot_serve_gives_a_heap_base(db, change, undo, because):
    notices = []
    create(db)
    send(db, 1, 100, ts=5, gone=True)
    db.compact("t")
    db.connection.add_notice_handler(
        lambda notice: notices.append((notice.message_primary, notice.message_detail)))
    with db.settings(**AS_USERS_HAVE_IT):
        db.run(change)
    assert notices == [('table "t" now has a heap base',
                        f"It cannot stay sorted, because {because}.")]
    assert db.status("t", IN_FORCE) == f"heap: {because}"
    assert (in_heap(db), sorted_rows(db)) == (900, 0)
    db.assert_indexes_sound("t")

    db.run(undo)
    take_back(db)
    assert (db.status("t", IN_FORCE), sorted_rows(db)) == ("sorted", 900)
    assert_remembers(db)


def test_alter_table_goes_either_way(db):
    create(db)
    db.run("CREATE INDEX ON t (v)")
    send(db, 1, 100, ts=5, gone=True)
    db.run("BEGIN; ALTER TABLE t SET (base_layout = heap); ROLLBACK")
    assert (in_heap(db), sorted_rows(db)) == (0, 1000)
    db.run("ALTER TABLE t SET (base_layout = heap)")
    assert (db.status("t", IN_FORCE), in_heap(db), sorted_rows(db)) == ("heap", 900, 0)
    db.assert_indexes_sound("t")
    db.run("ALTER TABLE t SET (base_layout = sorted)")
    take_back(db)
    assert db.value("SELECT count(*) FROM hudimerge.marks") == 0
    assert db.status("t", "tombstones") == 100
    assert_remembers(db)


def test_a_concurrent_build_leaves_the_move_to_compaction(db):
    create(db)
    db.run("CREATE INDEX CONCURRENTLY ON t USING hash (v)")
    db.run("SET enable_seqscan = off")
    assert db.rows("SELECT id FROM t WHERE v = 7") == [(7,)]
    db.compact("t")
    assert (in_heap(db), db.rows("SELECT id FROM t WHERE v = 7")) == (1000, [(7,)])


def test_partitions_may_differ(db):
    db.run("CREATE TABLE p (id int PRIMARY KEY, ts int) PARTITION BY RANGE (id) "
           "USING hudimerge WITH (base_layout = sorted)")
    db.run("CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (10)")
    db.run(f"{PLAIN} WITH (base_layout = heap); ALTER TABLE p ATTACH PARTITION t DEFAULT")
    db.run("INSERT INTO p SELECT generate_series(0, 19), 1")
    db.compact("p")
    assert db.value("SELECT count(*) FROM p") == 20
    assert sorted_rows(db, "low") == 10


@pytest.mark.parametrize("layout", ["sorted", "heap"])
def test_a_restored_table_ends_in_its_layout(start_server, layout):
    source, target = (start_server(wal_level="replica", **AS_USERS_HAVE_IT) for _ in range(2))
    db = source.session()
    create(db, base_layout=layout, auto_compact="on", compact_after="1 second")
    send(db, 1, 100, ts=5, gone=True)
    db.compact("t")
    source.run("pg_dump", "--file", source.home / "dump")
    target.run("createdb", "--template=template0", "restored")
    target.run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", source.home / "dump", "restored")
    db = target.session("restored")
    wait_until(lambda: in_heap(db) == (900 if layout == "heap" else 0)
               and sorted_rows(db) == (0 if layout == "heap" else 900), "the worker is done")
    assert_remembers(db)


def test_another_value_is_refused(db):
    assert db.sqlstate(f"{PLAIN} WITH (base_layout = columnar)") == "22023"
