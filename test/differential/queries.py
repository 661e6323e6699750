"""Indexes, the conditions and orders that each can serve, and queries built from them."""
from dataclasses import dataclass

from support import plans
from support.session import assert_same_rows
from twins import WORDS


@dataclass(frozen=True)
class Index:
    definition: str  # empty for the primary key
    conditions: tuple
    orders: tuple = ()


INDEXES = {
    "t_pkey": Index("", (
        "id = {id}", "id = {id}::bigint", "id < {id}", "id BETWEEN {id} AND {id} + {n}",
        "id = ANY ('{{{id},{id2},{id},NULL,3}}')", "id IN ({id}, {id2}) AND a < {n}",
        "id > {id} AND id < {id2}", "id = {id} OR id = {id2}", "id = (SELECT {id})",
        "id < ANY ('{{{n},{m}}}')"), ("id", "id DESC")),
    "by_a": Index("(a)", (
        "a = {n}", "a > {n}", "a IS NULL", "a IS NOT NULL", "a = ANY ('{{{n},{m},7}}')",
        "a BETWEEN {n} AND {m}", "a = {n} OR id = {id}", "a = (SELECT NULL::int)"),
        ("a", "a DESC")),
    "by_ts": Index("(ts DESC)", ("ts = {small}", "ts < {small}"), ("ts", "ts DESC")),
    "by_b_a": Index("(b DESC NULLS LAST, a NULLS FIRST) INCLUDE (c)", (
        "b = '{word}'", "b = '{word}' AND a >= {n}", "b IS NULL AND a < {n}",
        "(b, a) > ('{word}', {n})", "b IN ('{word}', 'oak') AND a IN ({n}, {m}, 1, 2, 3)"),
        ("b DESC NULLS LAST, a NULLS FIRST", "b NULLS FIRST, a DESC NULLS LAST")),
    "by_c_id": Index("(c, id)", (
        "(c, id) > ({small} / 2, {id})", "(c, id) <= ({small} / 2, {id})", "c = {small} / 2"),
        ("c, id", "c DESC, id DESC")),
    "partial": Index("(c) WHERE a < 50", ("a < 50", "a < 50 AND c > {small} / 2")),
    "expression": Index("(lower(b), (a % 10))", (
        "lower(b) = lower('{word}')", "lower(b) = 'ash' AND a % 10 < {small}"),
        ("lower(b), a % 10",)),
    "pattern": Index("(b text_pattern_ops)", ("b LIKE 'as%'", "b ~ '^{word}'")),
    "hash": Index("USING hash (b)", ("b = '{word}'", "b IN ('{word}', 'elm')")),
    "brin": Index("USING brin (a, ts) WITH (pages_per_range = 1)", (
        "a = {n}", "a > {n} AND ts < {small}", "a IS NULL")),
    "gin": Index("USING gin (tags)", (
        "tags @> '{{{small}}}'", "tags && '{{{small},3}}'", "tags <@ '{{1,2,3,4,{small}}}'")),
    "gin_expression": Index("USING gin (to_tsvector('simple', left(doc, 40)))", (
        "to_tsvector('simple', left(doc, 40)) @@ to_tsquery('simple', '{word} & !fir')",)),
    "gist": Index("USING gist (p)", (
        "p <@ box '({n},{m}),(50,50)'", "p << point '({n},0)'", "p IS NULL"),
        ("p <-> point '({n},{m})'",)),
    "gist_range": Index("USING gist (r)", ("r @> {n}", "r && int4range({n}, {n} + 5)")),
    "spgist": Index("USING spgist (p)", ("p <@ box '({n},{m}),(50,50)'", "p >> point '({n},0)'"),
                    ("p <-> point '({n},{m})'",)),
    "spgist_text": Index("USING spgist (b)", ("b = '{word}'", "b ^@ 'a'", "b IS NULL")),
}

OUTPUTS = ["t::text", "t::text", "id", "a", "b, a, c", "c, id", "p::text", "count(*)",
           "min(a), max(a)", "min(id), max(id)", "sum(c), count(doc)", "DISTINCT b"]

JOINS = [
    "SELECT t.id, u.id FROM t JOIN t u ON u.id = t.a WHERE {where}",
    "SELECT t.id, u.ts FROM t LEFT JOIN t u ON u.id = t.id + 1 WHERE {where}",
    # Repeated outer values make a merge join mark and restore its inner scan.
    "SELECT t.id, u.id FROM t JOIN t u ON u.a = t.a WHERE t.id < 40",
    "SELECT s, t::text FROM (SELECT g / 3 FROM generate_series(1, 90) g ORDER BY 1) s (s) "
    "JOIN t ON id = s",
    "SELECT t.id, u.id FROM t FULL JOIN t u ON u.id = t.a",
    "SELECT id FROM t WHERE NOT EXISTS (SELECT FROM t u WHERE u.id = t.a) AND {where}",
    "SELECT g, (SELECT max(ts) FROM t WHERE a = g) FROM generate_series(0, 30) g",
    "SELECT g, l.id FROM generate_series(0, 20) g, "
    "LATERAL (SELECT id FROM t WHERE id >= g * 5 ORDER BY id LIMIT 2) l",
    "SELECT id, zone, ts, count(*) FROM t GROUP BY id, zone, ts HAVING count(*) > 1",
    "WITH RECURSIVE w (n) AS (SELECT {n}::bigint UNION SELECT a FROM t, w WHERE id = n) TABLE w",
]


def fill(twins, template, **more):
    rng = twins.rng
    return template.format(
        id=rng.randrange(twins.key_count), id2=rng.randrange(twins.key_count), n=rng.randrange(100),
        m=rng.randrange(100), small=rng.randrange(20), word=rng.choice(WORDS), **more)


def any_index(twins):
    return INDEXES[twins.rng.choice(["t_pkey", *twins.shape.indexes * 2])]


def condition(twins):
    return fill(twins, twins.rng.choice(any_index(twins).conditions))


def ordered_query(twins, order, where="true"):
    """Gives only the sort keys, so that rows which tie may come either way."""
    order = fill(twins, order)
    keys = order.replace(" DESC", "").replace(" NULLS FIRST", "").replace(" NULLS LAST", "")
    return f"SELECT {keys} FROM t WHERE {where} ORDER BY {order}"


def any_ordered_query(twins):
    index = any_index(twins)
    where = twins.rng.choice(["true", fill(twins, twins.rng.choice(index.conditions))])
    return ordered_query(twins, twins.rng.choice(index.orders or ("id",)), where)


def filtered(twins):
    where = " AND ".join(f"({condition(twins)})" for _ in range(twins.rng.choice([1, 1, 2])))
    twins.with_settings(plans.random_scan(twins.rng),
                        f"SELECT {twins.rng.choice(OUTPUTS)} FROM t WHERE {where}")


def ordered(twins):
    query = f"{any_ordered_query(twins)} LIMIT {twins.rng.choice([1, 10, 'ALL'])}"
    twins.with_settings(plans.random_scan(twins.rng), query, ordered=True)


def joined(twins):
    where = fill(twins, twins.rng.choice(["t.id < {n}", "t.a = {n}", "t.ts > {small}"]))
    method = twins.rng.choice(list(plans.JOINS))
    if method == "nested_loop" and twins.key_count > 500:
        method = "merge_join"
    twins.with_settings({**plans.random_scan(twins.rng), **plans.JOINS[method]},
                        fill(twins, twins.rng.choice(JOINS), where=where))


def scrolled(twins):
    """A cursor moves both ways, and does not see what is written after it was declared."""
    rng = twins.rng
    twins.open_level()
    twins.with_settings(rng.choice(list(plans.SCANS.values())),
                        f"DECLARE c SCROLL CURSOR FOR {any_ordered_query(twins)}")
    for _ in range(8):
        move = rng.choice(["NEXT", "PRIOR", "FIRST", "LAST", "ABSOLUTE {n}", "RELATIVE -{small}",
                           "FORWARD {small}", "BACKWARD {small}", "ALL", "BACKWARD ALL"])
        twins.run(f"FETCH {fill(twins, move)} FROM c", ordered=True)
        if rng.random() < 0.15:
            twins.upsert(10)
    twins.run("CLOSE c")
    twins.keep_level()


def scrolled_unordered(twins):
    """Going back retraces a scan, though a btree may give equal entries in another order."""
    query, db = f"SELECT t::text FROM t WHERE {condition(twins)}", twins.subject
    twins.open_level()
    settings = twins.rng.choice(list(plans.SCANS.values()))
    in_order = settings in (plans.SEQUENTIAL, plans.BITMAP)
    with db.settings(**settings):
        db.run(f"DECLARE c SCROLL CURSOR FOR {query}")
    forward = db.rows("FETCH ALL FROM c")
    assert_same_rows(forward, twins.twin.rows(query), query)
    assert_same_rows(db.rows("FETCH BACKWARD ALL FROM c"), forward[::-1], query, in_order)
    assert_same_rows(db.rows("FETCH ALL FROM c"), forward, query, in_order)
    db.run("CLOSE c")
    twins.keep_level()


def by_ctid(twins):
    leaf = twins.rng.choice(twins.leaves())
    twins.with_settings(plans.random_scan(twins.rng), twins.rng.choice([
        f"SELECT count(DISTINCT ctid) FROM {leaf}",
        f"SELECT t::text FROM {leaf} t "
        f"WHERE ctid = ANY (ARRAY(SELECT ctid FROM {leaf} WHERE {condition(twins)}))",
        f"SELECT t::text FROM {leaf} t "
        f"WHERE ctid IN (SELECT ctid FROM {leaf} WHERE {condition(twins)})",
        f"SELECT t::text FROM {leaf} t WHERE ctid < '(2,0)' "
        f"UNION ALL SELECT t::text FROM {leaf} t WHERE ctid >= '(2,0)'"]))


def sampled(twins):
    method = twins.rng.choice(["SYSTEM", "BERNOULLI"])
    everything = twins.run(f"SELECT t::text FROM t TABLESAMPLE {method} (100)")
    twins.run(f"SELECT id FROM t TABLESAMPLE {method} (0)")
    query = f"SELECT t::text FROM t TABLESAMPLE {method} (40) REPEATABLE (7)"
    sample = twins.subject.rows(query)
    assert len(set(sample)) == len(sample) and set(sample) <= set(everything)
    assert_same_rows(twins.subject.rows(query), sample, "the same sample again")


def copied(twins):
    leaf = twins.rng.choice(twins.leaves())
    source = leaf + twins.rng.choice(["", " (doc, id)"])
    assert_same_rows(twins.subject.copy_out(source), twins.twin.copy_out(source), "COPY TO")


def prepare_statements(twins):
    """Plans that are made while the table is empty, and kept."""
    twins.run("SET plan_cache_mode = force_generic_plan")
    twins.run("PREPARE by_id (int) AS SELECT t::text FROM t WHERE id = $1")
    twins.run("PREPARE by_a (int) AS SELECT id::text FROM t WHERE a = $1")
    twins.run("PREPARE above (int) AS SELECT count(*) FROM t WHERE id > $1")
    for name in "by_id", "by_a", "above":
        twins.run(f"EXECUTE {name} (0)")


def prepared(twins):
    twins.run(fill(twins, twins.rng.choice(
        ["EXECUTE by_id ({id})", "EXECUTE by_a ({n})", "EXECUTE above ({id})"])))


WEIGHTS = {filtered: 16, ordered: 8, joined: 6, scrolled: 3, scrolled_unordered: 2, by_ctid: 3,
           sampled: 1, copied: 1, prepared: 3}
