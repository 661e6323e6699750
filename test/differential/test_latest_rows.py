"""Random groupings with LatestRows, against the same with PostgreSQL's hash aggregation."""
import random

import psycopg
import pytest

from support.seeds import seeds, steps
from support.session import assert_same_rows

# Few distinct ordering values, so that most groups have ties.
ROWS = """
    SELECT n, nullif((random() * {keys})::int, 1), nullif(chr(97 + (random() * 5)::int), 'b'),
           md5((random() * 20)::int::text)::uuid, (random() * 3)::int,
           round((random() * 2)::int, (random() * 2)::int), chr(64 + (1 + random() * 40)::int),
           CASE WHEN random() < 0.01 THEN repeat(md5(n::text), (random() * 700)::int)
                WHEN random() < 0.9 THEN repeat('x', (random() * {width})::int) END, n
    FROM generate_series(1, {rows}) n"""
COLUMNS = """n int PRIMARY KEY, k int, tag varchar(3), u uuid, ts bigint, amount numeric,
             word text COLLATE "POSIX", body text, spare int"""

SOURCES = ["events s", "events s", "events s", "parted s", "ONLY parent s", "parent s", "merged s",
           "plain_view s", "barrier_view s", "(SELECT * FROM events ORDER BY n DESC) s",
           "(SELECT * FROM events UNION ALL SELECT * FROM events WHERE n % 3 = 0) s",
           "(WITH c AS MATERIALIZED (TABLE events) TABLE c) s",
           "events s JOIN small ON i = s.ts", "small LEFT JOIN events s ON i = s.k AND s.n < 50",
           "small LEFT JOIN (SELECT *, 1 AS one FROM events) s ON i = s.k"]
KEYS = ["s.k", "s.k", "s.k % 7", "s.n", "s.tag", "s.u", "s.word", "s.body", "s.ts > 1",
        "lower(s.word)"]
ORDERINGS = ["s.ts", "s.ts", "s.amount", "s.word", "-s.n", "coalesce(s.body, '')", "1",
             "ROW(s.ts, s.tag)", "ARRAY[s.ts, s.k]", 'upper(s.word) COLLATE "C"']
VALUES = ["s", "s", "s", "s.n", "s.body", "s.amount", "ROW(s.n, s.body, NULL, s.k + 1)",
          "array_append(ARRAY[s.k], s.n)", "s.n + 1", "NULL::int", "to_jsonb(s)"]
FILTERS = ["true", "true", "true", "s.n % 3 > 0", "s.k = 2", "s.n < 0", "s.n < 200",
           "now() IS NOT NULL"]


def create_sources(db, rng):
    db.run(f"""
        DROP SCHEMA IF EXISTS latest CASCADE; CREATE SCHEMA latest; SET search_path = latest;
        SELECT setseed({rng.random()});
        CREATE TABLE events ({COLUMNS});
        ALTER TABLE events ALTER body SET STORAGE {rng.choice(["EXTERNAL", "EXTENDED"])}""")
    db.run("INSERT INTO events" + ROWS.format(
        rows=rng.choice([300, 3000]), keys=rng.choice([5, 200, 5000]), width=rng.choice([5, 400])))
    db.run(f"""
        CREATE TABLE small AS SELECT generate_series(0, 4) AS i;
        CREATE TABLE parted ({COLUMNS}) PARTITION BY HASH (n);
        CREATE TABLE part_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE part_1 (gone int, {COLUMNS});
        ALTER TABLE part_1 DROP gone;
        ALTER TABLE parted ATTACH PARTITION part_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO parted TABLE events;
        CREATE TABLE parent AS SELECT * FROM events WHERE n % 2 = 0;
        CREATE TABLE child (extra int) INHERITS (parent);
        INSERT INTO child SELECT *, n FROM events WHERE n % 2 = 1;
        CREATE TABLE merged ({COLUMNS}) USING hudimerge WITH (auto_compact = off);
        INSERT INTO merged TABLE events""")
    db.run("INSERT INTO merged SELECT * FROM events WHERE n % 5 = 0")
    for change in "DROP spare", "ADD later int", "ADD filled text DEFAULT 'default'":
        if rng.random() < 0.3:
            db.run(f"ALTER TABLE events {change}")
    db.run("""CREATE VIEW plain_view AS SELECT * FROM events WHERE n % 7 > 0;
              CREATE VIEW barrier_view WITH (security_barrier) AS TABLE plain_view""")
    if rng.random() < 0.5:
        db.run("ANALYZE events, small, parted, parent")


def random_query(rng):
    keys = rng.sample(KEYS, rng.choice([1, 1, 2, 3]))
    ordering = rng.sample(ORDERINGS, rng.choice([0, 1, 1, 2]))
    fault = rng.choices([None, "ordering", "value"], [18, 1, 1])[0]
    if fault == "ordering":
        ordering.append("nullif(s.n, 150)")
    name = "hudimerge.event_time_agg" if ordering else "hudimerge.commit_time_agg"

    def call(value):
        return f"{name}({', '.join([value, *ordering])})"

    shown = [call(value) for value in rng.choices(VALUES, k=rng.randint(1, 3))]
    shown += rng.sample(keys, rng.randint(0, len(keys)))
    if rng.random() < 0.2:
        shown.append(f"(SELECT count(*) FROM small WHERE i < {call('s.ts')})")
    if rng.random() < 0.1:
        shown.append(f"rank() OVER (ORDER BY {call('s.n')})")
    if fault == "value":
        shown.append(call("ROW(1 / (s.n - 100))"))
    rng.shuffle(shown)
    having = rng.choice(["true", "true", f"{call('s.n')} % 2 = 0", f"({keys[0]}) IS NOT NULL"])
    outputs = ", ".join(f"{output} AS c{number}" for number, output in enumerate(shown))

    def grouping(condition):
        return f"""SELECT {outputs} FROM {rng.choice(SOURCES)}
                   WHERE {rng.choice(FILTERS)} AND {condition}
                   GROUP BY {", ".join(keys)} HAVING {having}"""

    # A hash aggregate that spills can reach its LIMIT before it reaches the faulty row.
    limit = "ALL" if fault else 3
    return rng.choice([
        f"SELECT md5(g::text) FROM ({grouping('true')}) g",
        f"SELECT md5(g::text) FROM ({grouping('true')} ORDER BY {keys[0]}) g",
        "SELECT j, md5(g::text) FROM generate_series(2, 4) j, "
        f"LATERAL ({grouping('s.n % j = 0')}) g",
        f"SELECT j, (SELECT count(*) FROM ({grouping('s.n > j')} LIMIT {limit}) g) "
        "FROM generate_series(2, 4) j",
    ])


def outcome(db, query):
    try:
        return db.rows(query)
    except psycopg.Error as error:
        assert error.sqlstate in ("23502", "22012"), error
        return [("error",)]


def plan_of(db, query):
    return "\n".join(line for line, in db.rows(f"EXPLAIN (VERBOSE) {query}"))


@pytest.mark.parametrize("seed", seeds(6))
def test_same_as_hash_aggregation(script, seed):
    rng = random.Random(seed)
    db = script.session()
    create_sources(db, rng)

    # A sort would shuffle the ties, and so would another order of the input.
    db.run("SET enable_sort = off; SET max_parallel_workers_per_gather = 0")
    compared = 0
    for _ in range(steps(40)):
        query = random_query(rng)
        with db.settings(work_mem=rng.choice(["64kB", "64kB", "4MB"]), hash_mem_multiplier=1):
            if "LatestRows" not in plan_of(db, query):
                continue
            got = outcome(db, query)
            with db.settings(**{"hudimerge.enable_latest_rows": "off"}):
                if "HashAggregate" in plan_of(db, query):
                    assert_same_rows(got, outcome(db, query), query)
                    compared += 1
    assert compared >= steps(40) // 4
