"""Commands that move rows to another relation take the tombstones along, or are refused."""
import pytest

import tables

LOW = "FOR VALUES FROM (MINVALUE) TO (51)"
LIKE = "CREATE TABLE low (LIKE t INCLUDING ALL) USING hudimerge"


def late_records_stay_hidden(db):
    tables.send(db, 1, 100, "15, 'late', false")
    assert db.rows("TABLE t") == []
    assert db.status("low", "tombstones") == 50
    db.assert_sound("t")


@pytest.fixture(params=["pending", "compacted"])
def deleted(db, request):
    tables.create(db, partitioning="PARTITION BY RANGE (id)")
    db.run("CREATE TABLE rest PARTITION OF t DEFAULT")
    tables.send(db, 1, 100, "20, NULL, true")
    if request.param == "compacted":
        db.compact("t")
    return db


@pytest.mark.parametrize("commands", [
    f"CREATE TABLE low PARTITION OF t {LOW}",
    f"{LIKE}; ALTER TABLE t ATTACH PARTITION low {LOW}",
    f"{LIKE}; INSERT INTO low VALUES (1, 10, 'older'); ALTER TABLE t ATTACH PARTITION low {LOW}",
    "CREATE TABLE low (gone bool, a text, ts int NOT NULL, id int PRIMARY KEY) "
    f"{tables.RULE.format('')}; ALTER TABLE t ATTACH PARTITION low {LOW}",
    f"CREATE TABLE mid PARTITION OF t {LOW} PARTITION BY LIST (id); "
    "CREATE TABLE low PARTITION OF mid DEFAULT",
    f"ALTER TABLE t DETACH PARTITION rest; CREATE TABLE low PARTITION OF t {LOW}; "
    "ALTER TABLE t ATTACH PARTITION rest DEFAULT",
], ids=["create", "attach", "attach_older_row", "other_columns", "subpartition", "split_by_hand"])
def test_a_range_leaves_the_default_partition(deleted, commands):
    deleted.run(commands)
    assert deleted.status("rest", "tombstones") == 50
    late_records_stay_hidden(deleted)


def test_a_rollback_leaves_the_tombstones_where_they_were(deleted):
    deleted.run(f"BEGIN; CREATE TABLE low PARTITION OF t {LOW}; ROLLBACK")
    assert deleted.status("rest", "tombstones") == 100


def test_a_delete_event_that_commits_while_the_command_waits(database, deleted):
    writer = database.session()
    writer.run("BEGIN; INSERT INTO t VALUES (0, 20, NULL, true)")
    create = database.start(f"CREATE TABLE low PARTITION OF t {LOW}")
    writer.run("COMMIT")
    assert create.result() == "CREATE TABLE"
    deleted.run("INSERT INTO t VALUES (0, 15)")
    assert deleted.rows("TABLE t") == []


def test_pg_repack_is_refused_before_it_changes_anything(database, db):
    if db.sqlstate("CREATE EXTENSION pg_repack"):
        pytest.skip("needs pg_repack")
    tables.create(db)
    tables.fill(db)
    with pytest.raises(AssertionError, match="pg_repack.*hudimerge|hudimerge.*pg_repack"):
        database.server.run("pg_repack", "--table=t", database.name)
    assert db.rows("SELECT relname FROM pg_class WHERE relname ~ '^(log|table)_[0-9]+'") == []
    database.server.run("pg_repack", "--table=t", "--only-indexes", database.name)
    tables.assert_remembers(db)
