"""UPDATE and DELETE that postgres_fdw cannot send whole, against a heap on the coordinator.

It reads the rows through a cursor, FOR UPDATE, and writes each with WHERE ctid = $1.  A row that
this fails to find is skipped without an error, so a merged row's ctid must last that long.
"""
import random

import pytest

from support.seeds import seeds, steps, weighted
from support.session import assert_same_rows, values

KEYS = 200

# Each has a volatile function or a local table in it, which keeps it on the coordinator.
BY_CTID = [
    "UPDATE {t} SET v = v || 'u' WHERE {where} AND meanwhile()",
    "UPDATE {t} SET ts = ts + 1, v = 'w' WHERE {where} AND meanwhile()",
    "UPDATE {t} SET v = v || 'j' FROM twice WHERE id = k AND {where} AND meanwhile()",
    "DELETE FROM {t} WHERE {where} AND id % 3 = 0 AND meanwhile()",
    "DELETE FROM {t} USING twice WHERE id = k AND {where}",
]
SENT_WHOLE = [
    "UPDATE {t} SET v = v || 'd' WHERE {where}",
    "DELETE FROM {t} WHERE {where} AND id % 5 = 0",
]

PLANS = [pytest.param("-c enable_seqscan=off", id="tid scan"),
         pytest.param("-c enable_tidscan=off", id="tid scans disabled")]


def create_twin(cluster):
    """meanwhile() counts down, and at zero has the shards compact in the middle of a statement.

    Their VACUUM leaves out the steps that would wait for that statement.
    """
    shards = ", ".join(f"'{shard.conninfo()}'" for shard in cluster.shards)
    cluster.db.run(f"""
        CREATE TEMP TABLE twin (id int PRIMARY KEY, ts int, v text);
        CREATE TEMP TABLE twice AS
            SELECT k FROM generate_series(0, {KEYS}, 7) k, generate_series(1, 2);
        CREATE OR REPLACE FUNCTION meanwhile() RETURNS boolean LANGUAGE plpgsql AS $$
        BEGIN
            IF set_config('test.rows', (current_setting('test.rows')::int - 1)::text, true) = '0'
            THEN
                PERFORM dblink_exec(shard, 'DO $x$BEGIN PERFORM hudimerge.compact(''t''); END$x$'),
                        dblink_exec(shard, 'VACUUM (TRUNCATE off, INDEX_CLEANUP off) '
                                           't, hudimerge.delta, hudimerge.blocks')
                FROM unnest(ARRAY[{shards}]) shard;
            END IF;
            RETURN true;
        END $$""")


def upsert(db, rng):
    size = rng.choice([1, 5, 40, 300])
    records = [(key % KEYS, rng.randrange(8), f"v{key}") for key in rng.sample(range(1000), size)]
    db.run(f"INSERT INTO t VALUES {values(records)}")
    db.run(f"""
        INSERT INTO twin SELECT DISTINCT ON (1) id::int, ts::int, v
        FROM (VALUES {values((n, *record) for n, record in enumerate(records))}) r (n, id, ts, v)
        ORDER BY 1, 2 DESC, n::int DESC
        ON CONFLICT (id) DO UPDATE SET ts = excluded.ts, v = excluded.v
        WHERE excluded.ts >= twin.ts""")


def write(db, rng, statements):
    key = rng.randrange(KEYS)
    where = rng.choice(["true", f"id = {key}", f"id BETWEEN {key} AND {key + 30}",
                        f"ts = {key % 8}"])
    statement = rng.choice(statements) + rng.choice(["", " RETURNING id, ts, v"])
    db.run(f"SET test.rows = {rng.choice([0, 0, 1, 9])}")
    got = db.run(statement.format(t="t", where=where))
    db.run("SET test.rows = 0")
    want = db.run(statement.format(t="twin", where=where))
    assert got.rowcount == want.rowcount, statement.format(t="t", where=where)
    if want.description:
        assert_same_rows(got.fetchall(), want.fetchall(), statement)


@pytest.mark.parametrize("seed", seeds(3))
@pytest.mark.parametrize("plan", PLANS)
def test_random_statements(cluster, plan, seed):
    rng = random.Random(seed)
    db = cluster.create(plan, table_type="cow" if seed % 5 == 3 else "mor")
    create_twin(cluster)
    actions = {
        lambda: upsert(db, rng): 6,
        lambda: write(db, rng, BY_CTID): 6,
        lambda: write(db, rng, SENT_WHOLE): 1,
        lambda: db.run(f"SELECT FROM t WHERE id % 4 = {rng.randrange(4)} FOR SHARE"): 1,
        cluster.compact: 2,
    }
    for _ in range(steps(25)):
        db.run(f"BEGIN ISOLATION LEVEL {rng.choice(['READ COMMITTED', 'SERIALIZABLE'])}")
        for _ in range(rng.choice([1, 1, 2, 5])):
            weighted(rng, actions)()
        db.run(weighted(rng, {"COMMIT": 6, "ROLLBACK": 1}))
        assert_same_rows(db.rows("SELECT id, ts, v FROM t"), db.rows("TABLE twin"), "t")


def test_the_statements_go_by_ctid(cluster):
    db = cluster.create()
    create_twin(cluster)
    for statement in BY_CTID + SENT_WHOLE:
        plan = str(db.rows("EXPLAIN VERBOSE " + statement.format(t="t", where="true")))
        assert ("WHERE ctid = $1" in plan) == (statement in BY_CTID), plan


def test_a_shard_so_small_that_a_heap_would_be_scanned(cluster):
    db = cluster.create()
    db.run("INSERT INTO t SELECT g, 1 FROM generate_series(1, 10) g")
    cluster.compact()
    for shard in cluster.on_shards:
        shard.run("ANALYZE t")
    db.run("INSERT INTO t VALUES (11, 1)")
    assert db.run("UPDATE t SET ts = 2 WHERE random() < 2").rowcount == 11


def test_a_write_hides_a_late_record_that_was_compacted_meanwhile(cluster):
    db = cluster.create()
    db.run("INSERT INTO t VALUES (1, 5, 'row')")
    cluster.compact()
    db.run("INSERT INTO t VALUES (1, 3, 'late')")
    db.run("BEGIN; TABLE t")
    cluster.compact()
    db.run("DELETE FROM t")
    assert db.rows("TABLE t") == []
