"""as_of, changes, cdc, versions and restore agree with a copy of the table for each commit."""
import random

import pytest

from scenario import Scenario
from support.seeds import seeds, steps
from timeline_history import TimelineHistory


def play(script, db, seed, table_type, row_locks=True, partitions=0, expires=False, levels=False):
    scenario = Scenario(random.Random(seed))
    scenario.key_count = min(scenario.key_count, 100)
    scenario.options["history_retention"] = "0 seconds" if expires else "1 day"
    db.run(scenario.create_table("t", table_type, partitions=partitions))
    defers = table_type == "mor" and db.status("t", "merges_on_write_because") is None
    history = TimelineHistory(scenario, script, db, defers, row_locks, partitions > 0, expires)
    if levels:
        history.cross_levels()
    history.play(steps(50))


@pytest.mark.parametrize("seed", seeds(4))
def test_history_of_upserts(script, db, seed):
    play(script, db, seed + 5_000_000, "mor", row_locks=False)


@pytest.mark.parametrize("seed", seeds(8))
def test_history_with_row_locks(script, db, seed):
    play(script, db, seed + 6_000_000, "mor")


@pytest.mark.parametrize("seed", seeds(4))
def test_history_of_cow(script, db, seed):
    play(script, db, seed + 7_000_000, "cow")


@pytest.mark.parametrize("seed", seeds(4))
def test_history_of_partitions(script, db, seed):
    play(script, db, seed + 8_000_000, "mor" if seed % 4 else "cow", partitions=3,
         expires=seed % 3 == 0)


@pytest.mark.parametrize("seed", seeds(5))
def test_history_that_expires(script, db, seed):
    play(script, db, seed + 9_000_000, "mor" if seed % 4 else "cow", expires=True)


@pytest.mark.parametrize("seed", seeds(4))
def test_history_across_levels(script, db, seed):
    play(script, db, seed + 12_000_000, "mor", partitions=3 * (seed % 4 == 0),
         expires=seed % 3 == 0, levels=True)
