"""Every condition and order of every kind of index, with records known to be pending."""
import random

import pytest

from queries import INDEXES, fill, ordered_query
from support import plans
from support.seeds import seeds
from twins import Shape, Twins


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("name", INDEXES)
def test_index_with_records_pending(script, name, seed):
    index = INDEXES[name]
    twins = Twins(script, random.Random(f"{name}{seed}"), Shape(True, "mor"), key_count=600)
    if index.definition:
        twins.run(f"CREATE INDEX {name} ON t {index.definition}")
    twins.upsert(600)
    twins.compact()
    twins.run("VACUUM ANALYZE t")
    for count in 300, 1, 1, 40:
        twins.upsert(count)
    assert twins.subject.status("t", "pending_records") > 0

    queries = [(f"SELECT {output} FROM t WHERE {fill(twins, condition)}", False)
               for condition in index.conditions for output in ("t::text", "count(*)")]
    queries += [(ordered_query(twins, order), True) for order in index.orders]
    explained = []
    for settings in plans.INDEX, plans.INDEX_ONLY, plans.BITMAP:
        with twins.subject.settings(**settings):
            for query, ordered in queries:
                twins.run(query, ordered)
                explained += twins.subject.rows(f"EXPLAIN (COSTS off) {query}")
    assert any(f" using {name} " in line or line.endswith(f" on {name}") for (line,) in explained)


@pytest.mark.parametrize("level", ["READ COMMITTED", "SERIALIZABLE"])
def test_indexes_over_an_empty_base(script, level):
    twins = Twins(script, random.Random(1), Shape(True, "mor"), key_count=100)
    for name, index in INDEXES.items():
        if index.definition:
            twins.run(f"CREATE INDEX {name} ON t {index.definition}")
    twins.upsert(100)
    twins.run(f"BEGIN ISOLATION LEVEL {level}")
    for settings in plans.INDEX, plans.INDEX_ONLY, plans.BITMAP:
        for index in INDEXES.values():
            where = fill(twins, index.conditions[0])
            twins.with_settings(settings, f"SELECT id FROM t WHERE {where}")
