"""Tables of both types give the model's rows, whatever happens between the records."""
import random

import pytest

from history import History, any_way, send
from reads import Reads
from rules_model import contents_of
from scenario import Scenario
from staging import Staging
from support.seeds import seeds, steps


def play(script, db, seed, table_type, row_locks, levels=False):
    scenario = Scenario(random.Random(seed))
    db.run(scenario.create_table("t", table_type))
    defers = table_type == "mor" and db.status("t", "merges_on_write_because") is None
    if scenario.rule.mode == "custom":
        assert not defers
    elif "sum" not in scenario.rule.column_merge.values():
        assert defers == (table_type == "mor")
    history = History(scenario, script, db, defers, row_locks)
    if scenario.rng.random() < 0.7:
        db.run(f"CREATE INDEX ON t ({history.reads.filter_column})")
    if levels:
        history.cross_levels()
        history.actions[history.burst] = 2
    history.play(steps(60))


@pytest.mark.parametrize("seed", seeds(20))
def test_mor_with_upserts_only(script, db, seed):
    play(script, db, seed, "mor", row_locks=False)


@pytest.mark.parametrize("seed", seeds(20))
def test_mor_with_row_locks(script, db, seed):
    play(script, db, seed + 1_000_000, "mor", row_locks=True)


@pytest.mark.parametrize("seed", seeds(12))
def test_cow(script, db, seed):
    play(script, db, seed + 2_000_000, "cow", row_locks=True)


@pytest.mark.parametrize("seed", seeds(6))
def test_levels_with_upserts_only(script, db, seed):
    play(script, db, seed + 10_000_000, "mor", row_locks=False, levels=True)


@pytest.mark.parametrize("seed", seeds(10))
def test_levels_with_row_locks(script, db, seed):
    play(script, db, seed + 11_000_000, "mor", row_locks=True, levels=True)


def without_ties(rule, records):
    def position(row):
        ranks = (row[c] and rule.types[c].rank(row[c]) for c, _ in rule.ordering)
        return rule.key_of(row), tuple(ranks)
    return list({position(record.row): record for record in records}.values())


@pytest.mark.parametrize("seed", seeds(12))
def test_event_time_ignores_arrival_order(db, seed):
    rng = random.Random(seed + 3_000_000)
    scenario = Scenario(rng, "event_time")
    scenario.ordering_count = 40
    records = without_ties(scenario.rule, scenario.records(min(scenario.key_count * 6, 1500)))
    contents = contents_of(scenario.rule, records)
    for table_type in "mor", "mor", "cow":
        db.run(scenario.create_table("t", table_type))
        unsent = rng.sample(records, len(records))
        while unsent:
            count = rng.randint(1, len(records) // 3 + 1)
            send(db, scenario, unsent[:count], any_way(rng, count))
            del unsent[:count]
            if rng.random() < 0.4:
                db.compact("t")
        Reads(scenario).whole(db, contents)
        db.assert_sound("t")
        db.run("DROP TABLE t")


@pytest.mark.parametrize("seed", seeds(15))
def test_upsert_into_a_hudimerge_table(db, seed):
    staging = Staging(db, seed + 4_000_000)
    db.run(staging.scenario.create_table("t", staging.rng.choice(["mor", "mor", "cow"])))
    after = staging.check_upserts_into_hudimerge("t")
    Reads(staging.scenario).check(db, after, 2)
    db.assert_sound("t")
