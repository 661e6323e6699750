"""The ways of reading that only a large delta, or little memory, calls for."""
import random

import pytest

import queries
from support import plans
from support.seeds import seeds
from support.server import heap_base_only
from support.session import assert_same_rows
from twins import Shape, Twins

KEYS = 3000
PARALLEL = plans.PARALLEL_SCANS["parallel_sequential"]


def pending_twins(script, seed, indexes=()):
    """A base, with runs and loose records for keys that it has and keys that it lacks."""
    rng = random.Random(seed)
    twins = Twins(script, rng, Shape(rng.random() < 0.7, "mor"), key_count=KEYS)
    for name in indexes:
        twins.run(f"CREATE INDEX {name} ON t {queries.INDEXES[name].definition}")
        twins.shape.indexes.append(name)
    twins.upsert(KEYS)
    twins.compact()
    twins.run("VACUUM ANALYZE t")
    for count in 700, 3, 400, 100, 1, 30:
        twins.upsert(count)
    return twins


def counted(db, query, count="Pending Records Read"):
    node = db.value(f"EXPLAIN (ANALYZE, FORMAT json) {query}")[0]["Plan"]
    while count not in node:
        node = node["Plans"][-1]
    return node[count]


def contexts(db, name):
    return db.value(
        f"SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'hudimerge {name}'")


def commit_elsewhere(twins):
    twins.twin.run("SELECT pg_current_xact_id()")


def wander(twins, moves):
    rng = twins.rng
    for _ in range(moves):
        twins.run(f"FETCH {rng.choice(['FORWARD', 'FORWARD', 'BACKWARD'])} "
                  f"{rng.choice([1, 2, 7, 60, 400])} FROM c", ordered=True)


@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.parametrize("work_mem", ["64kB", "4MB"])
def test_key_order_is_merged_as_far_as_it_is_read(script, seed, work_mem):
    twins = pending_twins(script, seed)
    rng, db = twins.rng, twins.subject
    db.run(f"SET work_mem = '{work_mem}'")
    for order in "id", "id DESC":
        with db.settings(**plans.INDEX):
            assert counted(db, f"TABLE t ORDER BY {order} LIMIT 5", "Pending Records Merged") < 40
        for condition in "true", *queries.INDEXES["t_pkey"].conditions:
            output = rng.choice(["id", "t::text"])
            where = queries.fill(twins, condition)
            query = f"SELECT {output} FROM t WHERE {where} ORDER BY {order}"
            twins.with_settings(plans.INDEX_ONLY, f"{query} LIMIT {rng.randrange(200)}", True)
            twins.open_level()
            twins.with_settings(plans.INDEX_ONLY, f"DECLARE c SCROLL CURSOR FOR {query}")
            wander(twins, 6)
            twins.upsert(5)
            twins.run(f"UPDATE t SET a = 1 WHERE id = {rng.randrange(KEYS)}")
            wander(twins, 6)
            twins.undo_level()

        # Repeated outer values make the join mark and restore a scan whose overlay is growing.
        twins.with_settings(
            {**plans.INDEX, **plans.JOINS["merge_join"], "enable_material": "off"},
            f"SELECT s, t::text FROM (SELECT g / 3 * 2 FROM generate_series(1, 900) g "
            f"ORDER BY {order.replace('id', '1')}) s (s) LEFT JOIN t ON id = s")


@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.parametrize("name", ["by_a", "by_ts", "by_b_a", "by_c_id", "pattern"])
def test_searches_of_the_runs_parts(script, seed, name):
    twins = pending_twins(script, seed, [name])
    for _ in range(4):
        for condition in queries.INDEXES[name].conditions:
            commit_elsewhere(twins)
            twins.with_settings(plans.INDEX,
                                f"SELECT t::text FROM t WHERE {queries.fill(twins, condition)}")
        twins.upsert(twins.rng.choice([1, 70]))
    assert twins.subject.value("SELECT runs FROM hudimerge.tables") > 0


@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.parametrize("leader", ["on", "off"])
def test_parallel_workers_pool_the_keys_they_met(script, seed, leader):
    twins = pending_twins(script, seed)
    settings = {**PARALLEL, "parallel_leader_participation": leader}

    # The pauses give every worker time to start, and make them finish in any order.
    slow = "CASE WHEN id % 97 = 0 THEN pg_sleep(0.002)::text ELSE '' END = ''"
    for work_mem in "64kB", "4MB":
        for query in ("SELECT t::text FROM t", f"SELECT t::text FROM t WHERE {slow}",
                      "SELECT count(*) FROM (SELECT FROM t LIMIT 10) few",
                      "SELECT count(*), sum(u.a) FROM t JOIN t u ON u.id = t.a"):
            twins.with_settings({**settings, "work_mem": work_mem}, query)

    # With no workers, the leader is the last to finish in every pass.
    for workers in 0, 2:
        rescans = {**plans.JOINS["nested_loop"], "enable_material": "off"}
        twins.with_settings(
            {**settings, **rescans, "max_parallel_workers": workers},
            f"SELECT * FROM (SELECT ts, count(*) FROM t WHERE {slow} GROUP BY ts) s "
            "RIGHT JOIN (VALUES (1), (2), (3)) v (n) ON true")


@pytest.mark.parametrize("seed", seeds(1))
@heap_base_only
def test_a_hashed_delta_is_given_up_and_made_again(script, seed):
    twins = pending_twins(script, seed)
    db = twins.subject
    db.run("BEGIN; DECLARE c SCROLL CURSOR FOR SELECT t::text FROM t")
    forward = db.rows("FETCH 10 FROM c")
    assert contexts(db, "hashed delta") == 1
    forward += db.rows("FETCH ALL FROM c")
    assert contexts(db, "hashed delta") == 0
    assert_same_rows(forward, twins.twin.rows("SELECT t::text FROM t"), "forward")

    db.run("UPDATE t SET a = 1 WHERE id < 50; SET LOCAL work_mem = '64kB'")
    assert_same_rows(db.rows("FETCH BACKWARD ALL FROM c"), forward[::-1], "backward", True)
    db.run("MOVE ABSOLUTE 0 IN c")
    assert_same_rows(db.rows("FETCH ALL FROM c"), forward, "again", True)
    db.run("ROLLBACK")


@pytest.mark.parametrize("seed", seeds(2))
def test_every_scan_with_its_memory_spent(script, seed):
    twins = pending_twins(script, seed, ["by_a", "gin"])
    db = twins.subject

    # An open scan's hashed delta leaves the others nothing.
    db.run("BEGIN; DECLARE hog CURSOR FOR TABLE t; FETCH hog; SET work_mem = '64kB'")
    assert contexts(db, "hashed delta") == 1
    for settings in plans.SEQUENTIAL, plans.INDEX, plans.BITMAP:
        for query in ("SELECT t::text FROM t WHERE id > 5", "SELECT t::text FROM t WHERE a > 5",
                      "SELECT t.id, u.id FROM t JOIN t u ON u.id = t.id + 1"):
            twins.with_settings(settings, query)
    db.run("ROLLBACK")
