"""What is read from the bottom runs, and how little of them."""
import random

import pytest

from sorted_table import create, nodes, plan, send, sorted_rows, sorted_scan
from support import plans
from support.seeds import seeds
from support.session import assert_same_rows

# Each type's values, as a function of a random integer n
VALUES = {
    "smallint": "n % 32768", "int": "n % 2147483648", "bigint": "n", "bool": "n % 2 = 0",
    "real": "(ARRAY['NaN', '-0', '-Infinity', (n % 999)::text])[1 + abs(n % 4)]",
    "float8": "(ARRAY['NaN', '-0', 'Infinity', (n / 8.0)::text])[1 + abs(n % 4)]",
    "date": "'2000-01-01'::date + (n % 9999)::int", "timestamptz": "to_timestamp(n % 1e9)",
    "numeric": "n / 7.0", "uuid": "md5(n::text)", "name": "n",
    '"char"': "chr(65 + abs(n % 9)::int)",
    "interval": "make_interval(secs => n % 1e6)", "int[]": "ARRAY[n % 9, NULL]",
    "text": "repeat(md5(n::text), CASE WHEN n % 97 = 0 THEN 900 ELSE abs(n % 3)::int END)",
    "bytea": "(SELECT string_agg(sha512((n # i)::text::bytea), '') "
             "FROM generate_series(1, CASE WHEN n % 199 = 0 THEN 700 ELSE 1 END) i)",
}
COMPARED = ["smallint", "int", "bigint", "real", "float8", "date", "timestamptz"]


@pytest.mark.parametrize("seed", seeds(3))
def test_every_kind_of_column_reads_as_from_a_heap(db, seed):
    """A column is constant, ascending or random, and has no NULLs, some, or nothing else."""
    rng = random.Random(seed)
    columns = {f"c{number}": type_name for number, type_name in enumerate(VALUES)}
    values = []
    for type_name in VALUES:
        n = rng.choice(["7::int8", "g::int8", "g - 1500::int8", f"hashint8extended(g, {seed})"])
        is_set = rng.choice(["true", "true", "g % 3 > 0", "g > 2000"])
        values.append(f"(SELECT ({VALUES[type_name]})::{type_name} "
                      f"FROM (SELECT {n}) s (n) WHERE {is_set})")
    db.run(f"CREATE TABLE h (id int PRIMARY KEY, {', '.join(map(' '.join, columns.items()))}); "
           "CREATE TABLE t (LIKE h INCLUDING ALL) USING hudimerge "
           "WITH (base_layout = sorted, auto_compact = off); "
           f"INSERT INTO h SELECT g, {', '.join(values)} FROM generate_series(1, 3000) g")
    for part in "id % 5 > 0", "id % 5 = 0":  # the second round copies what the first wrote
        db.run(f"INSERT INTO t SELECT * FROM h WHERE {part}")
        db.compact("t")
    db.run("ALTER TABLE t ADD later int DEFAULT 5; ALTER TABLE h ADD later int DEFAULT 5")
    db.assert_sound("t")

    queries = ["SELECT md5(t::text) FROM {} t", "SELECT id, later FROM {}"]
    queries += [f"SELECT id, md5({name}::text) FROM {{}}" for name in columns]
    queries += [f"SELECT id FROM {{}} WHERE {name} {operator} "
                f"(SELECT {name} FROM h WHERE id = {rng.randint(1, 3000)})"
                for name, type_name in columns.items() if type_name in COMPARED
                for operator in ("<", "<=", "=", ">=", ">")]
    for query in queries:
        assert_same_rows(db.rows(query.format("t")), db.rows(query.format("h")), query)


def test_only_the_columns_asked_for_are_read(db):
    create(db, 0)
    db.run("ALTER TABLE t ADD doc text; INSERT INTO t SELECT g, 1, g, false, "
           "md5(g::text) || md5(g || 'a') || md5(g || 'b') FROM generate_series(1, 20000) g")
    db.compact("t")
    narrow, wide = (sorted_scan(db, f"SELECT max({column}) FROM t")["Shared Hit Blocks"]
                    for column in ("v", "doc"))
    assert narrow < 0.6 * wide


def test_blocks_are_skipped_but_no_pending_record(db):
    create(db, 50000)
    db.run("INSERT INTO t VALUES (3, 2, 49990), (49995, 2, 0); UPDATE t SET v = 50001 WHERE id = 9")
    query = "SELECT id FROM t WHERE v BETWEEN 49990 AND 50001 AND v % 5 < 2 ORDER BY id"
    scan = sorted_scan(db, query)
    assert scan["Blocks Read"] <= 2 and scan["Blocks Skipped"] > 40
    assert db.rows(query) == [(3,), (9,), (49990,), (49991,), (49996,), (50000,)]


def test_the_planner_knows_the_order_and_the_size(db):
    create(db, 50000)
    send(db, 49001, 51000, ts=2)
    db.run("ANALYZE t; SET enable_hashjoin = off")
    join = nodes(plan(db, "SELECT a.v, b.v FROM t a LEFT JOIN t b USING (id) ORDER BY id"))
    assert [node["Node Type"] for node in join if node["Node Type"] != "Materialize"] == [
        "Merge Join", "Custom Scan", "Custom Scan"]
    assert join[0]["Actual Rows"] == 51000 == pytest.approx(join[0]["Plan Rows"], rel=0.05)


@pytest.mark.parametrize("definition, query", [
    ("(v)", "WHERE v = 777"), ("(v)", "WHERE v BETWEEN 30 AND 35"), ("(v)", "ORDER BY v LIMIT 3"),
    ("(v)", "ORDER BY v DESC LIMIT 3"), ("((-v))", "WHERE -v > -4"),
    ("(v DESC) WHERE id % 1000 = 0", "WHERE id % 1000 = 0 ORDER BY v LIMIT 3")])
def test_a_btree_is_served_from_the_runs(db, definition, query):
    create(db, 100000)
    db.run(f"CREATE TABLE h AS TABLE t; CREATE INDEX ON t {definition}; ANALYZE t")
    assert sorted_rows(db) == 100000
    found = plan(db, f"SELECT * FROM t {query}")
    assert found["Shared Hit Blocks"] + found["Shared Read Blocks"] < 50
    assert_same_rows(db.rows(f"SELECT * FROM t {query}"), db.rows(f"SELECT * FROM h {query}"),
                     query, ordered="ORDER" in query)


def test_a_sample_and_a_range_of_tids_read_few_blocks(db):
    db.run("SET hudimerge.max_slice_keys = 30000")  # which is then the size of a run
    create(db, 100000)
    send(db, 501, 600, ts=2, gone=True)
    db.compact("t")
    send(db, 99998, 100002, ts=2)
    send(db, 1, 3, ts=2, gone=True)
    db.run("UPDATE t SET ts = 3 WHERE id IN (777, 50000); DELETE FROM t WHERE id = 888; "
           "CREATE TABLE h AS TABLE t")
    for clause in "TABLESAMPLE SYSTEM (100)", "TABLESAMPLE BERNOULLI (100)", "WHERE ctid > '(0,0)'":
        assert db.rows(f"SELECT count(*), sum(hashtext(t::text)) FROM t {clause}") == db.rows(
            "SELECT count(*), sum(hashtext(h::text)) FROM h")

    sample = "SELECT * FROM t TABLESAMPLE SYSTEM (0.5) REPEATABLE (1)"
    in_heap = "SELECT id FROM t WHERE ctid < '(1000000,0)' AND ts = 3 ORDER BY id"
    assert 100 < len(db.rows(sample)) < 1500 and db.rows(f"{sample} EXCEPT TABLE h") == []
    assert db.rows(in_heap) == [(777,), (50000,)]
    db.run("SET work_mem = '256kB'; SET enable_seqscan = off")
    assert plan(db, in_heap)["Temp Written Blocks"] == plan(db, sample)["Temp Written Blocks"] == 0
    assert plan(db, sample)["Shared Hit Blocks"] < plan(db, "TABLE t")["Shared Hit Blocks"]


def test_workers_share_a_scan_and_a_compaction(db):
    db.run("SET hudimerge.max_slice_keys = 1000")  # which is then the size of a run
    create(db, 20000)
    db.run("CREATE INDEX ON t (v)")
    send(db, -500, 5000, ts=2)
    send(db, 15001, 21000, ts=2, gone=True)
    db.run("UPDATE t SET ts = 3 WHERE id IN (7, 9000)")
    query = "SELECT id, ts, v FROM t ORDER BY id"
    want = [(key, 3 if key in (7, 9000) else 1 + (key <= 5000), key) for key in range(-500, 15001)]
    with db.settings(**plans.PARALLEL_SCANS["parallel_sequential"]):
        gather, scan = nodes(plan(db, query))
        assert (gather["Node Type"], scan["Parallel Aware"]) == ("Gather Merge", True)
        assert db.rows(query) == want

    messages = []
    db.connection.add_notice_handler(lambda notice: messages.append(notice.message_primary))
    with db.settings(client_min_messages="debug1"):
        assert db.compact("t") >= 11500
    assert 'compacting "t" with 2 parallel workers' in messages
    assert db.rows(query) == want
    assert db.rows("SELECT id FROM t WHERE v IN (-500, 15000, 15001) ORDER BY v") == [
        (-500,), (15000,)]
    db.assert_sound("t")
