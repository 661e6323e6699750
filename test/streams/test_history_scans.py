"""Reading history by key and in passes: the same rows as the table had, from few pages."""
import random

import pytest

from support.seeds import seeds, weighted
from support.session import assert_same_rows, with_clause

KEYS = 400
NO_LIMIT = "LIMIT 1000000"


def instant(db):
    return db.value("SELECT hudimerge.current_instant('t')")


def make_history(db, rng, commits):
    """Returns the table's rows by key, by instant."""
    is_partitioned = rng.random() < 0.5
    options = {"ordering": "ts", "delete_column": "gone", "auto_compact": "off",
               "table_type": rng.choice(["mor", "mor", "cow"])}
    db.run(f"""CREATE TABLE t (k int PRIMARY KEY, ts int, gone boolean)
               {"PARTITION BY RANGE (k)" if is_partitioned else ""}
               USING hudimerge {with_clause(options)}""")
    if is_partitioned:
        db.run("""CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (20);
                  CREATE TABLE t2 PARTITION OF t DEFAULT""")
    db.run(f"""SELECT setseed({rng.random()});
               INSERT INTO t SELECT k, 0 FROM generate_series(0, {KEYS + 20}, 2) k""")
    db.run("ALTER TABLE t SET (history_retention = '1 day')")

    states = {}
    for step in range(commits):
        states[instant(db)] = {row[0]: row for row in db.rows("TABLE t")}
        some = f"k < {KEYS} AND k % 7 = {rng.randrange(7)}"
        db.run(weighted(rng, {
            f"""INSERT INTO t SELECT random() * {KEYS - 1}, {step} - random() * 9, random() < 0.2
                FROM generate_series(1, {rng.choice([3, 400, 500, 600])})""": 20,
            f"UPDATE t SET ts = ts + 1 WHERE {some}": 1,
            f"DELETE FROM t WHERE {some}": 1,
            "SELECT hudimerge.merge_runs('t')": 1,
            "SELECT hudimerge.compact('t')": 1}))
    states[instant(db)] = {row[0]: row for row in db.rows("TABLE t")}
    return states


def periods(states, until):
    """(row, from, to) for each row that a key had up to an instant."""
    ended, current = [], {}
    for at in sorted(at for at in states if at <= until):
        for key, (row, since) in list(current.items()):
            if states[at].get(key) != row:
                ended.append((*current.pop(key), at))
        for key, row in states[at].items():
            current.setdefault(key, (row, at))
    return ended + [(row, since, None) for row, since in current.values()]


@pytest.mark.parametrize("seed", seeds(1))
def test_every_way_to_read_gives_the_rows_that_the_table_had(db, seed):
    rng = random.Random(seed)
    states = make_history(db, rng, 110)  # records enough for three passes
    instants = sorted(states)
    ranges = [(instants[0], instants[-1]), sorted(rng.sample(instants, 2))]

    def check(query, key, want):
        keys = rng.sample(range(KEYS + 30), rng.choice([1, 40]))
        for end in "", NO_LIMIT:
            assert_same_rows(db.rows(f"{query} {end}"), want, f"{query} {end}")
        assert_same_rows(db.rows(f"{query} WHERE {key} IN ({', '.join(map(str, keys))})"),
                         [row for row in want if row[0] in keys], f"{query} for {keys}")

    for _ in "pending", "compacted":
        for since, until in ranges:
            known = periods(states, until)
            check(f"SELECT * FROM hudimerge.as_of(NULL::t, {since})", "k",
                  list(states[since].values()))
            check(f"SELECT * FROM hudimerge.changes(NULL::t, {since}, {until})", "k",
                  [row for row, began, ended in known if began > since and ended is None])
            check(f"""SELECT (version).*, valid_from, valid_to
                      FROM hudimerge.row_history(NULL::t, {since}, {until})""", "(version).k",
                  [(*row, began, ended) for row, began, ended in known
                   if ended is None or ended > since])
            cdc = f"""SELECT instant, op, before::text, after::text
                      FROM hudimerge.cdc('t', {since}, {until})"""
            assert_same_rows(db.rows(f"{cdc} {NO_LIMIT}"), db.rows(cdc), cdc, ordered=True)
        db.compact("t")


def pages(db, query):
    plan = db.value(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}")[0]["Plan"]
    assert plan["Actual Rows"] > 0
    return sum(plan[f"{kind} Blocks"] for kind in ["Shared Hit", "Shared Read", "Temp Read"])


@pytest.mark.parametrize("write", [
    "INSERT INTO t SELECT k, 1, v FROM s WHERE {}", "UPDATE t SET ts = 1 WHERE {}",
], ids=["records", "statements"])
def test_one_key_and_the_first_rows_read_few_pages(db, write):
    db.run("""CREATE TABLE s AS SELECT k, repeat('x', 800) AS v FROM generate_series(0, 9999) k;
              CREATE INDEX ON s (k);
              CREATE TABLE t (k bigint PRIMARY KEY, ts int, v text) USING hudimerge
                WITH (ordering = 'ts', auto_compact = off);
              INSERT INTO t SELECT k, 0, v FROM s""")
    db.compact("t")
    db.run("ALTER TABLE t SET (history_retention = '1 day')")
    since = instant(db)
    for first in range(0, 10000, 200):
        db.run(write.format(f"k BETWEEN {first} AND {first + 199}"))
    db.compact("t")

    as_of, changes, cdc, row_history = (
        f"hudimerge.as_of(NULL::t, {since})", f"hudimerge.changes(NULL::t, {since})",
        f"hudimerge.cdc('t', {since})", "hudimerge.row_history(NULL::t)")
    everything = pages(db, f"SELECT * FROM {changes}")
    db.run(f"""SET plan_cache_mode = force_generic_plan;
               PREPARE one (int) AS SELECT * FROM {as_of} WHERE k = $1""")
    for query in [f"SELECT * FROM {as_of} WHERE k = 777",
                  f"SELECT to_jsonb(r) FROM {as_of} r WHERE k IN (7, 7777)",
                  f"SELECT (SELECT v FROM {as_of} WHERE k = x) FROM generate_series(7, 7) x",
                  "EXECUTE one(777)",
                  f"SELECT * FROM {changes} WHERE k = (SELECT 777)",
                  f"SELECT * FROM {row_history} WHERE (version).k = 777",
                  *(f"SELECT * FROM {call} LIMIT 10" for call in [as_of, changes, row_history]),
                  f"SELECT c FROM {cdc} c LIMIT 10",
                  f"SELECT op FROM unnest(ARRAY[{since}]) i, hudimerge.cdc('t', i) LIMIT 1"]:
        assert pages(db, query) < everything / 6, query


@pytest.mark.parametrize("key_type, stored, asked", [
    ("text", "'a'", "'a' COLLATE \"POSIX\""), ("char(4)", "'a'", "'a '"), ("oid", "7", "'7'"),
    ("mood", "'sad'", "'sad'"), ("positive", "7", "7::bigint"), ("float8", "0", "'-0'"),
    ("int[]", "'{1,2}'", "'{1,2}'"), ("pair", "'(1,1.0)'", "'(1,1.00)'::pair"),
    ("interval", "'1 day'", "'24 hours'"), ("date", "'2030-01-01'", "timestamp '2030-01-01'"),
    ("varbit", "'101'", "'101'"), ("citext", "'a'", "'A'"),
])
def test_a_key_is_found_by_any_equal_value(script, key_type, stored, asked):
    db = script.session()
    db.run(f"""DROP SCHEMA IF EXISTS types CASCADE; CREATE SCHEMA types; SET search_path = types;
               CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (a int, b numeric);
               CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE EXTENSION citext;
               CREATE TABLE t (k {key_type} PRIMARY KEY, n int) USING hudimerge
                 WITH (history_retention = '1 day')""")
    db.run(f"INSERT INTO t VALUES ({stored}, 1)")
    first = instant(db)
    db.run("UPDATE t SET n = 2")
    assert db.rows(f"SELECT n FROM hudimerge.as_of(NULL::t, {first}) WHERE k = {asked}") == [(1,)]
    assert db.rows(f"""SELECT (version).n FROM hudimerge.row_history(NULL::t)
                       WHERE (version).k = {asked} ORDER BY valid_from""") == [(1,), (2,)]


def test_a_cursor_is_not_disturbed_by_its_own_transaction(db):
    states = make_history(db, random.Random(0), 20)
    since, until = min(states), max(states)
    queries = [f"SELECT * FROM hudimerge.as_of(NULL::t, {at})" for at in (since, until)] + [
        f"SELECT * FROM hudimerge.changes(NULL::t, {since})",
        f"SELECT instant, before::text, after::text FROM hudimerge.cdc('t', {since})",
        "SELECT (version).*, valid_from, valid_to FROM hudimerge.row_history(NULL::t)"]
    wanted = [db.rows(query) for query in queries]
    db.run("BEGIN")
    for i, query in enumerate(queries):
        db.run(f"DECLARE c{i} CURSOR WITH HOLD FOR {query}")
    got = [db.rows(f"FETCH 3 c{i}") for i in range(len(queries))]
    for statement in ["INSERT INTO t SELECT k, 999 FROM generate_series(0, 500, 3) k",
                      "DELETE FROM t WHERE k % 2 = 0", "SELECT hudimerge.compact('t')", "COMMIT"]:
        db.run(statement)
        for i, rows in enumerate(got):
            rows += db.rows(f"FETCH {'ALL' if statement == 'COMMIT' else 50} c{i}")
    for query, rows, want in zip(queries, got, wanted):
        assert_same_rows(rows, want, query)
