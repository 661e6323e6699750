"""verify() and repair() on rows that were left out of an index.  test/update has 1.0 do that."""
import contextlib

import pytest

import tables
from support.server import IS_SORTED, heap_base_only


@contextlib.contextmanager
def unindexed(db, *relations):
    def set_ready(ready):
        for relation in relations:
            db.run(f"""
                UPDATE pg_index SET indisready = {ready}
                WHERE indrelid = 'hudimerge.{relation}'::regclass""")
    set_ready(False)
    yield
    set_ready(True)


def problems(db):
    return {problem for (problem,) in db.rows("SELECT problem FROM hudimerge.verify('t')")}


def repair(db):
    done = db.rows("SELECT key, action FROM hudimerge.repair('t') WHERE key IS NOT NULL")
    db.assert_sound("t")
    assert db.rows("SELECT * FROM hudimerge.repair('t')") == []
    return sorted(done)


@pytest.mark.parametrize("relations", [["delta"], ["commits"], ["delta", "commits"]], ids="+".join)
def test_lost_records_come_back(db, relations):
    tables.create(db)
    tables.create(db, "other")
    tables.fill(db)
    db.compact("t")
    with unindexed(db, *relations):
        tables.send(db, 2001, 2500, "1, 'lost', false")
        db.run("BEGIN; INSERT INTO t VALUES (2000, 1, 'lost'); SELECT FROM other FOR SHARE; COMMIT")
    assert any("missing from its index" in problem for problem in problems(db))
    db.assert_sound("other")
    assert len(repair(db)) == (501 if "delta" in relations else 0)
    assert db.run("DELETE FROM t WHERE a = 'lost'").rowcount == 501
    db.run("DELETE FROM t WHERE id >= 2000")
    tables.assert_remembers(db)


@pytest.mark.parametrize("reindexed", [False, True])
@heap_base_only
def test_a_lost_tombstone_deletes_the_row_that_came_back(db, reindexed):
    tables.create(db)
    db.run("INSERT INTO t VALUES (1, 20, NULL, true), (2, 20, NULL, true), (3, 20, NULL, true)")
    with unindexed(db, "marks"):
        db.compact("t")
    db.run("INSERT INTO t VALUES (1, 10, 'late', false), (2, 30, 'new', false), (3, 5, NULL, true)")
    db.compact("t")
    if reindexed:
        db.run("REINDEX TABLE hudimerge.marks")
    assert problems(db) == ({"A row is older than its key's tombstone.",
                             "A key has two sets of marks."} if reindexed else
                            {"Rows of hudimerge.marks are missing from its index: 3."})
    assert ("(id)=(1)", "deleted a row that was older than its tombstone") in repair(db)
    db.run("INSERT INTO t VALUES (1, 15, 'late', false), (3, 15, 'late', false)")
    assert db.rows("SELECT id, a FROM t") == [(2, "new")]


def test_a_record_that_outlived_its_commit(db):
    tables.create(db)
    with unindexed(db, "delta"):
        tables.send(db, 1, 500, "1, 'lost', false")
    db.run("INSERT INTO t VALUES (1, 2, 'newer')")
    db.compact("t")
    db.run("REINDEX TABLE hudimerge.delta")
    repair(db)
    assert db.rows("SELECT a, count(*) FROM t GROUP BY 1 ORDER BY 1") == [
        ("lost", 499), ("newer", 1)]


@pytest.mark.parametrize("reindexed", [False, True])
def test_records_sent_while_the_generation_was_lost(database, db, reindexed):
    tables.create(db)
    db.run("INSERT INTO t VALUES (5000, 1)")
    with unindexed(db, "generations"):
        db.run("TRUNCATE t")
    tables.fill(db)
    if reindexed:
        db.run("REINDEX TABLE hudimerge.generations")
    db = database.session()
    assert problems(db)
    assert len(repair(db)) == (1000 if IS_SORTED else 800)  # a sorted base was lost too
    tables.assert_remembers(db)


@heap_base_only
def test_what_was_lost_before_a_truncate_stays_gone(db):
    tables.create(db)
    db.run("INSERT INTO t VALUES (1, 20, NULL, true)")
    with unindexed(db, "marks"):
        db.compact("t")
    with unindexed(db, "delta"):
        db.run("INSERT INTO t VALUES (2, 20)")
    db.run("TRUNCATE t")
    db.run("INSERT INTO t VALUES (1, 10)")
    assert [action.split()[0] for _, action in repair(db)] == ["discarded"] * 2
    assert db.rows("SELECT id, ts FROM t") == [(1, 10)]


def test_what_was_lost_under_another_rule_is_discarded(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, ts int) USING hudimerge WITH (auto_compact = off)")
    with unindexed(db, "delta"):
        db.run("INSERT INTO t VALUES (1, 1)")
    db.run("ALTER TABLE t SET (ordering = ts)")
    assert db.rows("SELECT action FROM hudimerge.repair('t') WHERE action LIKE 'discarded%'")
    db.assert_sound("t")


def test_it_is_for_the_owner_and_changes_no_sound_table(database, db):
    tables.create(db, partitioning="PARTITION BY LIST (id)")
    db.run("CREATE TABLE part PARTITION OF t DEFAULT; CREATE ROLE bystander LOGIN")
    db.run("GRANT ALL ON t TO bystander")
    tables.fill(db)
    assert database.session("bystander").sqlstate("SELECT hudimerge.repair('t')") == "42501"
    assert repair(db) == []
    tables.assert_remembers(db)
