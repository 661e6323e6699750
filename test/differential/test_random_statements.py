"""Random statements do the same to a hudimerge table as to a heap."""
import random

import pytest

import changes
import queries
from support.levels import set_for_good, tiny_thresholds
from support.seeds import seeds, steps, weighted
from twins import Refused, Shape, Twins

READS = {changes.upsert: 12, **queries.WEIGHTS}
CONTROL = {Twins.open_level: 5, Twins.keep_level: 7, Twins.undo_level: 2, Twins.compact: 2,
           Twins.assert_equal_and_sound: 4}


def play(script, seed, actions):
    rng = random.Random(seed)
    shape = Shape(event_time=rng.random() < 0.7, table_type=weighted(rng, {"mor": 5, "cow": 1}),
                  partitioned=rng.random() < 0.2)
    twins = Twins(script, rng, shape, key_count=rng.choice([20, 150, 150, 1500]))
    if Twins.merge_runs in actions:
        set_for_good([twins.subject], tiny_thresholds(rng))
    twins.run(changes.AUDIT)
    queries.prepare_statements(twins)
    for _ in range(5):
        changes.toggle_index(twins)
    if rng.random() < 0.8:
        twins.upsert(twins.key_count)
        twins.compact()
        twins.run("VACUUM ANALYZE t")  # so that index-only scans skip the heap
    for _ in range(steps(100)):
        try:
            weighted(rng, {**actions, **CONTROL})(twins)
        except Refused:
            twins.undo_level()
    while twins.in_transaction:
        twins.keep_level()
    twins.assert_equal_and_sound()
    twins.compact()
    twins.assert_equal_and_sound()
    twins.run("TABLE audit")


@pytest.mark.parametrize("seed", seeds(8))
def test_queries(script, seed):
    play(script, seed, READS)


@pytest.mark.parametrize("seed", seeds(8))
def test_dml(script, seed):
    play(script, seed + 1_000_000, {**READS, **changes.DML})


@pytest.mark.parametrize("seed", seeds(10))
def test_ddl(script, seed):
    play(script, seed + 2_000_000, {**READS, **changes.DML, **changes.DDL})


@pytest.mark.parametrize("seed", seeds(6))
def test_statements_across_levels(script, seed):
    ddl = changes.DDL if seed % 2 else {}
    play(script, seed + 3_000_000, {**READS, **changes.DML, **ddl, Twins.merge_runs: 14})
