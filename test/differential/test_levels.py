"""Scans of a delta that has been merged in levels, or is merged while they are open."""
import random

import pytest

import queries
from support import plans
from support.levels import set_for_good, tiny_thresholds
from support.seeds import seeds
from support.session import assert_same_rows
from twins import Shape, Twins

INDEXES = ["by_a", "by_b_a", "by_c_id", "expression", "partial"]


def layered_twins(script, seed, indexes=()):
    """Runs of several levels, barriers and loose records, with values larger than a page."""
    rng = random.Random(seed)
    twins = Twins(script, rng, Shape(rng.random() < 0.7, "mor"), rng.choice([150, 1200]))
    set_for_good([twins.subject], tiny_thresholds(rng))
    for name in indexes:
        twins.run(f"CREATE INDEX {name} ON t {queries.INDEXES[name].definition}")
        twins.shape.indexes.append(name)
    has_base = seed % 3 > 0
    if has_base:
        twins.upsert(twins.key_count)
        twins.compact()
        twins.run("VACUUM ANALYZE t")
    for _ in range(10):
        twins.upsert(rng.choice([1, 5, 30, twins.key_count // 4]))
        send_large_value(twins)
        if has_base:
            change_rows(twins)
        if rng.random() < 0.5:
            twins.merge_runs()
    return twins


def send_large_value(twins):
    doc = twins.rng.randbytes(twins.rng.choice([4100, 15000])).hex()
    statement = ("INSERT INTO t (id, zone, ts, a, doc) "
                 f"VALUES ({twins.rng.randrange(twins.key_count)}, 0, 19, 7, '{doc}')")
    twins.subject.run(statement)
    twins.twin.run(f"{statement} ON CONFLICT (id) DO UPDATE "
                   "SET (zone, ts, a, doc, b, c, tags, p, r) = "
                   "(0, 19, 7, excluded.doc, NULL, NULL, NULL, NULL, NULL)")


def change_rows(twins):
    action = twins.rng.choice(["UPDATE t SET a = {n}", "UPDATE t SET c = c + 1", "DELETE FROM t"])
    twins.run(queries.fill(twins, action + " WHERE id BETWEEN {id} AND {id} + 3"))


def disturb(twins):
    """In the transaction that has the cursor."""
    twins.upsert(twins.rng.choice([1, 20]))
    change_rows(twins)
    twins.merge_runs()


def moves(rng, count):
    return [rng.choice([f"FORWARD {rows}", f"FORWARD {rows}", f"BACKWARD {rows}"] * 3
                       + ["FIRST", "LAST", f"ABSOLUTE {rows}"])
            for rows in rng.choices([1, 2, 7, 60, 400, 2000], k=count)]


@pytest.mark.parametrize("seed", seeds(3))
def test_ordered_cursors_across_levels(script, seed):
    twins = layered_twins(script, seed, INDEXES[:3 + seed % 3])
    rng = twins.rng
    for _ in range(12):
        twins.open_level()
        settings = {**rng.choice([plans.INDEX, plans.INDEX_ONLY]),
                    "work_mem": rng.choice(["64kB", "4MB"])}
        twins.with_settings(settings,
                            f"DECLARE c SCROLL CURSOR FOR {queries.any_ordered_query(twins)}")
        for move in moves(rng, 10):
            twins.run(f"FETCH {move} FROM c", ordered=True)
            if rng.random() < 0.1:
                disturb(twins)
        twins.undo_level()


@pytest.mark.parametrize("seed", seeds(3))
def test_merge_joins_across_levels(script, seed):
    twins = layered_twins(script, seed + 1000, ["by_a", "by_ts"])
    settings = {**plans.INDEX, **plans.JOINS["merge_join"], "enable_material": "off"}
    for column, most in ("id", twins.key_count), ("a", 100), ("ts", 20):
        for order in "", " DESC":
            twins.upsert(1)  # or the last query's overlay would serve
            step = twins.rng.choice([1, 2, 9])
            twins.with_settings(
                settings,
                f"SELECT s, md5(t::text) FROM (SELECT g / 2 * {step} "
                f"FROM generate_series(0, {most * 2 // step}) g ORDER BY 1{order}) s (s) "
                f"LEFT JOIN t ON {column} = s ORDER BY s{order}")


@pytest.mark.parametrize("seed", seeds(3))
def test_table_scans_across_levels(script, seed):
    twins = layered_twins(script, seed + 2001)
    rng, db = twins.rng, twins.subject
    query = "SELECT id, md5(t::text) FROM t"
    rescanned = "SELECT (SELECT sum(a) FROM t WHERE ts > g) FROM generate_series(0, 3) g"
    for work_mem in "64kB", "256kB", "4MB":
        db.run(f"SET work_mem = '{work_mem}'")
        for leader in "on", "off":
            twins.with_settings({**plans.PARALLEL_SCANS["parallel_sequential"],
                                 "parallel_leader_participation": leader}, query)
        twins.run(rescanned)

        # A cursor gives a row the same position whichever way it comes to it.
        twins.upsert(1)
        want = twins.twin.rows(query)
        twins.open_level()
        db.run(f"DECLARE c SCROLL CURSOR FOR {query}")
        at, seen = 0, {}
        for step in [rng.choice([1, 1, -1]) * rng.choice([1, 9, 100, 700]) for _ in range(8)]:
            rows = db.rows(f"FETCH {step} FROM c")
            for n, row in enumerate(rows, 1):
                assert seen.setdefault(at + (n if step > 0 else -n), row) == row
            at = min(max(at + step, 0), len(want) + 1)
            if rng.random() < 0.2:
                disturb(twins)
        db.run("MOVE ABSOLUTE 0 IN c")
        rows = db.rows("FETCH ALL FROM c")
        assert_same_rows(rows, want, query)
        assert all(rows[position - 1] == row for position, row in seen.items())
        assert db.rows("FETCH BACKWARD ALL FROM c") == rows[::-1]
        twins.keep_level()
    twins.assert_equal_and_sound()


def test_a_commit_that_folds_a_thinned_key_hides_the_committed_records(script):
    db, locker = script.session(), script.session("locker")
    db.run("CREATE TABLE hot (id int PRIMARY KEY, n int, doc text) USING hudimerge "
           "WITH (auto_compact = off); SET work_mem = '64kB'; SET hudimerge.min_run_records = 1")
    db.run("INSERT INTO hot VALUES (1, 0), (2, 0)")
    rng = random.Random(1)
    for versions in range(2, 8):
        db.run("INSERT INTO hot VALUES (1, 0)")
        db.run("BEGIN")
        for n in range(1, versions + 1):
            db.run(f"INSERT INTO hot VALUES (1, {n}, '{rng.randbytes(3000).hex()}'); TABLE hot")
        locker.run("BEGIN; SELECT FROM hot WHERE id = 2 FOR UPDATE")
        db.run("COMMIT")
        locker.run("COMMIT")
        assert db.value("SELECT n FROM hot WHERE id = 1") == versions


def test_a_search_does_not_merge_a_hot_key_for_each_version(script):
    db, versions = script.session(), 200
    db.run("CREATE TABLE busy (id int PRIMARY KEY, n int) USING hudimerge "
           "WITH (auto_compact = off); CREATE INDEX ON busy (n)")
    for n in range(versions):
        db.run(f"INSERT INTO busy VALUES (1, {n})")
    query = "TABLE busy ORDER BY n"
    with db.settings(**plans.INDEX):
        [explained] = db.value(f"EXPLAIN (ANALYZE, FORMAT json) {query}")
        [merge] = explained["Plan"]["Plans"]
        assert versions <= merge["Pending Records Merged"] <= 2 * versions
        assert db.rows(query) == [(1, versions - 1)]
