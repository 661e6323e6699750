"""Indexes that are built and swapped while a table is written."""
import pytest

import tables
from support.session import wait_until
from support.waiting import old_snapshot

SHARED = ["generations", "delta", "blocks", "commits", "marks", "history", "moments"]


@pytest.mark.parametrize("relation", [*(f"hudimerge.{name}" for name in SHARED), "t"])
def test_writes_between_validation_and_swap(database, db, relation):
    tables.create(db, options=", history_retention = '1 day'")
    db.run("CREATE INDEX ON t (ts)")
    holder = old_snapshot(database.session())
    reindex = database.start(f"REINDEX TABLE CONCURRENTLY {relation}")
    assert reindex.waited
    db.run("TRUNCATE t" if relation.endswith("generations") else "SELECT")
    tables.fill(db)
    holder.close()
    assert reindex.result() == "REINDEX"
    tables.fill(db, 1000)
    tables.assert_remembers(db, fills=2)
    for name in SHARED:
        db.assert_indexes_sound(f"hudimerge.{name}")


def test_an_abandoned_reindex_leaves_a_copy_that_does_no_harm(database, db):
    tables.create(db)
    holder = old_snapshot(database.session())
    reindex = database.start("REINDEX TABLE CONCURRENTLY hudimerge.delta")
    db.run(f"SELECT pg_cancel_backend({reindex.db.pid})")
    assert reindex.result() == "57014"
    holder.close()
    tables.fill(db)
    db.run("DROP INDEX hudimerge.delta_index_ccnew")
    tables.assert_remembers(db)


@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_the_key_is_swapped_while_a_write_waits_for_a_row(database, db, table_type):
    tables.create(db, options=f", table_type = {table_type}")
    tables.fill(db)
    holder, locker = old_snapshot(database.session()), database.session()
    reindex = database.start("REINDEX INDEX CONCURRENTLY t_pkey")
    locker.run("BEGIN; SELECT FROM t WHERE id = 150 FOR UPDATE")
    write = database.start("INSERT INTO t SELECT g, 12, 'x', false FROM generate_series(1, 1000) g")
    assert write.waited
    holder.close()
    wait_until(lambda: db.value("SELECT to_regclass('t_pkey_ccold')"), "the indexes are swapped")
    locker.run("COMMIT")
    assert (write.result(), reindex.result()) == ("INSERT 0 1000", "REINDEX")
    tables.assert_remembers(db)


@pytest.mark.parametrize("definition", ["((tag + 1))", "(tag) WHERE tag > 0", "USING hash (tag)"])
def test_the_storage_takes_no_index_that_it_would_not_maintain(db, definition):
    assert db.sqlstate(f"CREATE INDEX ON hudimerge.delta {definition}") == "0A000"
