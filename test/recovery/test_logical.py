"""Logical replication from and into hudimerge tables."""
import pytest

from support.session import assert_same_rows, literal, wait_until

COLUMNS = "(id int PRIMARY KEY, ts int, a text, b text, gone boolean)"
MERGED = ("USING hudimerge WITH (ordering = 'ts', partial_update = 'ignore_nulls', "
          "delete_column = 'gone', auto_compact = 'off')")


class Link:
    def __init__(self, start_server):
        self.servers = start_server(), start_server()
        self.publisher, self.subscriber = (server.session() for server in self.servers)

    def subscribe(self, publication):
        self.publisher.run(f"CREATE PUBLICATION p {publication}")
        self.subscriber.run(f"CREATE SUBSCRIPTION s CONNECTION "
                            f"{literal(self.servers[0].conninfo())} PUBLICATION p")
        self.wait(lambda: self.subscriber.value(
            "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"))

    def wait(self, condition):
        def done():
            assert "ERROR:" not in self.servers[1].log()
            return condition()
        wait_until(done, "the subscriber has caught up")

    def catch_up(self):
        """Changes are applied in commit order, so wait for one more."""
        n = self.publisher.value("INSERT INTO ticks DEFAULT VALUES RETURNING n")
        self.wait(lambda: self.subscriber.rows(f"SELECT FROM ticks WHERE n = {n}"))

    def assert_equal(self):
        self.catch_up()
        assert_same_rows(self.subscriber.rows("TABLE t"), self.publisher.rows("TABLE t"), "t")


@pytest.fixture
def link(start_server):
    link = Link(start_server)
    for db in link.publisher, link.subscriber:
        db.run("CREATE TABLE ticks (n serial PRIMARY KEY)")
    return link


@pytest.mark.parametrize("publication, copy_is", [
    ("FOR TABLE t, ticks", ""), ("FOR TABLES IN SCHEMA public", MERGED),
    ("FOR ALL TABLES", ""), ("FOR ALL TABLES", MERGED),
], ids=["table_to_heap", "schema_to_hudimerge", "all_to_heap", "all_to_hudimerge"])
def test_publisher_sends_merged_rows(link, publication, copy_is):
    db = link.publisher
    db.run(f"CREATE TABLE t {COLUMNS} {MERGED}")
    link.subscriber.run(f"CREATE TABLE t {COLUMNS} {copy_is}")
    db.run("INSERT INTO t SELECT g % 300, g, 'a', 'b', g % 7 = 0 FROM generate_series(1, 900) g")
    assert db.status("t", "pending_records") > 0
    link.subscribe(publication)
    assert db.status("t", "merges_on_write_because")
    link.assert_equal()
    for statement in [
        "INSERT INTO t SELECT g, 750, NULL, 'newer' FROM generate_series(1, 400) g",
        "INSERT INTO t VALUES (1, 999, NULL, NULL, true), (1, 998, 'late', 'late', NULL)",
        "INSERT INTO t VALUES (1, 1000, 'back', NULL)",
        """SELECT hudimerge.delete_event('t', '{"id": 2, "ts": 999}')""",
        "INSERT INTO t SELECT 3, 999, string_agg(md5(g::text), '') FROM generate_series(1, 300) g",
        "INSERT INTO t VALUES (3, 1000, NULL, 'beside a long value')",
        "UPDATE t SET ts = 1, a = NULL WHERE id % 10 = 4",
        "UPDATE t SET id = -id WHERE id % 10 = 5; DELETE FROM t WHERE id % 10 = 6",
        "SELECT hudimerge.compact('t')",
        "TRUNCATE t; INSERT INTO t VALUES (2, 1)",
    ]:
        db.run(statement)
        link.assert_equal()
    if copy_is:
        link.subscriber.assert_sound("t")


def test_record_sent_before_the_publication_existed_is_published(link):
    link.publisher.run(f"CREATE TABLE t {COLUMNS} {MERGED}")
    link.subscriber.run(f"CREATE TABLE t {COLUMNS}")
    writer = link.servers[0].session()
    writer.run("BEGIN; INSERT INTO t VALUES (1, 10, 'early')")
    # CREATE PUBLICATION may wait for the writer, or the writer may adapt to it.
    link.publisher.connection.pgconn.send_query(b"CREATE PUBLICATION early FOR ALL TABLES")
    wait_until(lambda: link.servers[0].session().rows(
        f"SELECT FROM pg_stat_activity WHERE pid = {link.publisher.pid} AND query ~ 'early' "
        "AND (state = 'idle' OR wait_event_type = 'Lock')"), "it has ended or is waiting")
    writer.run("COMMIT")
    while result := link.publisher.connection.pgconn.get_result():
        assert not result.error_message
    link.subscribe("FOR TABLE t, ticks")
    link.publisher.run("UPDATE t SET b = 'updated'; INSERT INTO t VALUES (1, 11, NULL, 'later')")
    link.assert_equal()
    assert link.subscriber.rows("SELECT a, b FROM t") == [("early", "later")]


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_subscriber_applies_a_heaps_changes(link, identity):
    link.publisher.run(f"CREATE TABLE t {COLUMNS}; ALTER TABLE t REPLICA IDENTITY {identity}")
    link.subscriber.run(f"CREATE TABLE t {COLUMNS} {MERGED}; CREATE INDEX ON t (a)")
    link.publisher.run("INSERT INTO t SELECT g, 10, 'a', 'b' FROM generate_series(1, 500) g")
    link.subscribe("FOR TABLE t, ticks")
    link.assert_equal()
    for statement in [
        "UPDATE t SET a = NULL, ts = 5 WHERE id % 5 = 0",
        "INSERT INTO t VALUES (501, 1); UPDATE t SET id = 502 WHERE id = 501",
        "DELETE FROM t WHERE id % 5 = 1; INSERT INTO t VALUES (1, 1, 'again')",
        "TRUNCATE t",
    ]:
        link.publisher.run(statement)
        link.assert_equal()
        link.subscriber.assert_sound("t")
        link.subscriber.assert_indexes_sound("t")


def test_subscriber_merges_replicated_inserts_with_its_own_records(link):
    """The publisher keeps a log of events, and the subscriber's key makes them upserts."""
    link.publisher.run(f"CREATE TABLE t {COLUMNS.replace(' PRIMARY KEY', '')}")
    link.subscriber.run(f"CREATE TABLE t {COLUMNS} {MERGED}")
    link.publisher.run("INSERT INTO t VALUES (1, 30, NULL, 'b30'), (1, 10, 'a10', 'b10')")
    link.subscribe("FOR TABLE t, ticks")
    link.subscriber.run("INSERT INTO t VALUES (1, 20, 'local', 'local'), (2, 20, 'local', NULL)")
    link.publisher.run("INSERT INTO t VALUES (2, 10, 'a10', 'b10', NULL), (3, 9, NULL, NULL, true),"
                       "(3, 8, 'late', 'late', NULL)")
    link.catch_up()
    assert link.subscriber.rows("SELECT id, ts, a, b FROM t ORDER BY id") == [
        (1, 30, "local", "b30"), (2, 20, "local", "b10")]
    link.subscriber.assert_sound("t")


def test_replicated_update_finds_a_pending_row(link):
    link.publisher.run(f"CREATE TABLE t {COLUMNS}; INSERT INTO t VALUES (1, 1), (2, 1)")
    link.subscriber.run(f"CREATE TABLE t {COLUMNS} {MERGED}")
    link.subscribe("FOR TABLE t, ticks")
    link.subscriber.run("TRUNCATE t")
    link.subscriber.run("INSERT INTO t VALUES (1, 5, 'local'), (2, 5, 'local')")
    link.publisher.run("UPDATE t SET a = 'updated' WHERE id = 1; DELETE FROM t WHERE id = 2")
    link.assert_equal()


def test_replicated_changes_find_their_rows_without_a_primary_key(link):
    """A row is then searched for by its values: from PostgreSQL 16 on, in any index."""
    db, tables = link.subscriber, {"t": "", "indexed": "CREATE INDEX ON indexed (a)"}
    for table, index in tables.items():
        link.publisher.run(f"CREATE TABLE {table} (id int, a text); "
                           f"ALTER TABLE {table} REPLICA IDENTITY FULL; "
                           f"INSERT INTO {table} SELECT g, 'old' || g FROM generate_series(1, 5) g")
        db.run(f"CREATE TABLE {table} (id int NOT NULL, a text) USING hudimerge; {index}; "
               f"ALTER TABLE {table} ADD UNIQUE (id), "
               "SET (merge_key = id, report = record, auto_compact = off)")
    link.subscribe("FOR TABLE t, indexed, ticks")
    for table in tables:
        db.compact(table)
        db.run(f"INSERT INTO {table} VALUES (3, 'local')")
        link.publisher.run(f"INSERT INTO {table} VALUES (6, 'old6'); "
                           f"UPDATE {table} SET a = 'new' WHERE id IN (1, 3, 6); "
                           f"DELETE FROM {table} WHERE id = 2")
    link.catch_up()
    for table in tables:
        assert db.rows(f"SELECT * FROM {table} ORDER BY id") == [
            (1, "new"), (3, "local"), (4, "old4"), (5, "old5"), (6, "new")]
        db.assert_sound(table)
