"""A table after revert() must equal a twin that never got the reverted commits."""
import random

import pytest

from support.seeds import seeds, steps, weighted
from support.session import assert_same_rows, literal, values, with_clause

KEYS = 4
COLUMNS = "k int NOT NULL, part int NOT NULL, ts int, a text, n numeric, gone boolean, omits text[]"
DELETES = {"delete_column": "gone"}
EVENT_TIME = {"ordering": "ts"}
RULES = {
    "commit_time": DELETES,
    "first_wins": {"on_tie": "first"},
    "event_time": EVENT_TIME | DELETES,
    "first_on_tie": EVENT_TIME | DELETES | {"on_tie": "first"},
    "ignore_nulls": EVENT_TIME | DELETES | {"partial_update": "ignore_nulls"},
    "ignore_unlisted": EVENT_TIME | DELETES | {"partial_update": "ignore_unlisted"},
    "missing_column": DELETES | {"missing_column": "omits"},
    "column_merge": EVENT_TIME | {"column_merge": "n: sum, a: first"},
    "sum_with_deletes": DELETES | {"column_merge": "n: sum"},
    "column_groups": EVENT_TIME | {"column_groups": "n: a"},
    "insert_only": EVENT_TIME | DELETES | {"insert_only": "a"},
    "custom": DELETES | {"merge_function": "append_a"},
    "partitioned": EVENT_TIME | DELETES,
    "global_key": EVENT_TIME | DELETES | {"merge_key": "k", "partial_update": "ignore_nulls"},
}


def create(db, name, rule, options):
    db.run(f"DROP TABLE IF EXISTS {name} CASCADE")
    if rule not in ("partitioned", "global_key"):
        db.run(f"CREATE TABLE {name} ({COLUMNS}, PRIMARY KEY (k)) USING hudimerge "
               + with_clause(options))
        return

    # Dropping a column gives the partitions different column numbers.
    db.run(f"""
        CREATE TABLE {name} (junk int, {COLUMNS}, PRIMARY KEY (k, part)) PARTITION BY LIST (part)
            USING hudimerge {with_clause(options)};
        CREATE TABLE {name}_0 PARTITION OF {name} FOR VALUES IN (0);
        ALTER TABLE {name} DROP junk;
        CREATE TABLE {name}_1 PARTITION OF {name} FOR VALUES IN (1);
        CREATE TABLE {name}_2 PARTITION OF {name} FOR VALUES IN (2)""")


def random_insert(rng):
    """An INSERT, with $table for the table."""
    columns = ["k", "part", "ts", "gone", "omits", *rng.sample(["a", "n"], rng.randint(0, 2))]
    rows = []
    for _ in range(rng.randint(1, 4)):
        row = {"k": rng.randrange(KEYS), "part": rng.randrange(3), "ts": rng.randrange(12),
               "gone": rng.random() < 0.2, "omits": rng.choice([None, "{a}", "{a,n}"]),
               "a": rng.choice([None, *"pqrstuvw"]), "n": rng.choice([None, *range(9)])}
        rows.append([row[column] for column in columns])
    return f"INSERT INTO $table ({', '.join(columns)}) VALUES {values(rows)}"


def send(db, table, statements):
    db.run("; ".join(statements).replace("$table", table))


def last_commit(db, action):
    return db.value(f"SELECT max(instant) FROM hudimerge.timeline('t') WHERE action = '{action}'")


def assert_like_twin(db, sent):
    """Give the twin the commits that still count, and compare."""
    db.run("TRUNCATE twin")
    for statements in filter(None, sent.values()):
        send(db, "twin", statements)
    assert_same(db)


def assert_same(db):
    """Compare the rows, and the tombstones that a truncate_event() does not make needless."""
    tombstones = """SELECT key::text, ordering::text FROM hudimerge.tombstones('$table')
                    WHERE (ordering <= hudimerge.truncated_at('$table')) IS NOT TRUE"""
    for query in "SELECT t::text FROM $table t", tombstones:
        got, want = (db.rows(query.replace("$table", table)) for table in ("t", "twin"))
        assert_same_rows(got, want, query)


def rows_by_key(db, rule):
    key = "(k, part)" if rule == "partitioned" else "k"
    return dict(db.rows(f"SELECT {key}::text, t::text FROM t"))


def revert(db, rule, instant):
    before = rows_by_key(db, rule)
    count = db.value(f"SELECT hudimerge.revert('t', {instant})")
    after = rows_by_key(db, rule)
    assert count == sum(before.get(key) != after.get(key) for key in before | after)
    return count


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("rule", RULES)
def test_revert_equals_never_sending(script, rule, seed):
    rng = random.Random(f"{rule} {seed}")
    db = script.session()
    db.run("""SET check_function_bodies = off; SET synchronous_commit = off;
              CREATE OR REPLACE FUNCTION append_a(stored anyelement, incoming anyelement)
              RETURNS anyelement IMMUTABLE LANGUAGE plpgsql
              AS 'BEGIN incoming.a := concat(stored.a, incoming.a); RETURN incoming; END'""")
    db.run(f"SET hudimerge.min_run_records = {literal(rng.choice([1, 3, 1000]))}")
    options = RULES[rule] | {"auto_compact": "off"}
    create(db, "twin", rule, options)
    create(db, "t", rule, options | {"history_retention": "1 day",
                                     "table_type": rng.choice(["mor", "mor", "cow"])})
    sent, revertible, reverted, floor = {}, [], [], 0

    for _ in range(steps(40)):
        # Only the greatest floor is replayed, and an insert-only column can tell: see the manual.
        may_truncate = options.keys() >= {"ordering", *DELETES} and not (
            floor and "insert_only" in options)
        step = weighted(rng, {"send": 10, "revert": 4, "again": 1, "compact": 2, "lock": 1,
                              "truncate_event": 0.5 * may_truncate})
        if step == "send":
            statements = [random_insert(rng) for _ in range(rng.randint(1, 2))]
            send(db, "t", statements)

            # There is no commit if a truncate_event() made every record late.
            if (instant := last_commit(db, "write")) not in [None, *sent, *reverted]:
                revertible.append(instant)
                sent[instant] = statements
        elif step == "revert" and revertible:
            own = [random_insert(rng) for _ in range(rng.choice([0, 0, 0, 1]))]
            send(db, "t", ["BEGIN", *own])
            for instant in rng.sample(revertible, min(rng.choice([1, 1, 2]), len(revertible))):
                revert(db, rule, instant)
                revertible.remove(instant)
                reverted.append(instant)
                del sent[instant]
            db.run("COMMIT")
            sent[last_commit(db, "revert")] = own
            assert_like_twin(db, sent)
        elif step == "again" and reverted:
            assert revert(db, rule, rng.choice(reverted)) == 0
        elif step == "truncate_event":
            floor += rng.randint(1, 2)
            statements = [f"SELECT hudimerge.truncate_event('$table', '{{\"ts\": {floor}}}')"]
            send(db, "t", statements)
            sent[last_commit(db, "truncate")] = statements
        elif step == "compact":
            db.compact("t")
        elif step == "lock":
            db.run(f"SELECT FROM t WHERE k = {rng.randrange(KEYS)} FOR UPDATE")

    # Column versions cannot be listed, but they decide what late records do.
    assert_like_twin(db, sent)
    for _ in range(5):
        late = [random_insert(rng)]
        send(db, "t", late)
        send(db, "twin", late)
        assert_same(db)
    db.assert_sound("t")
