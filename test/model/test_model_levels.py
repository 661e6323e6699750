"""Rounds in slices with merges between them, and keys with thousands of versions."""
import random

import pytest

import scenario as scenarios
import sql_types
from history import History, send
from support.fixtures import template  # noqa: F401
from support.seeds import seeds, steps
from support.server import Server
from support.session import Script


@pytest.fixture(scope="module")
def without_workers(template):  # noqa: F811
    """A server on which each commit takes a step of compaction, if one is due."""
    with Server() as server:
        server.copy_of(template).configure(**{"hudimerge.max_workers": 0}).start()
        db = server.session()
        sql_types.set_up(db)
        db.run(scenarios.MERGE_FUNCTION)
        yield server


@pytest.fixture
def helping(without_workers):
    with Script(conninfo=without_workers.conninfo()) as script:
        script.session().run("DROP TABLE IF EXISTS t")
        yield script


def assert_counters_add_up(db):
    judged = "records_won + records_late + records_deleted + records_superseded"
    assert db.status("t", "records_received") == db.status("t", judged)


def begin_history(script, scenario, auto_compact, row_locks):
    db = script.session()
    db.run(scenario.create_table("t", "mor", auto_compact))
    history = History(scenario, script, db, db.status("t", "merges_on_write_because") is None,
                      row_locks)
    db.run(f"CREATE INDEX ON t ({history.reads.filter_column})")
    history.cross_levels()
    del history.actions[history.truncate]
    return history


@pytest.mark.parametrize("seed", seeds(6))
def test_levels_between_slices(helping, seed):
    rng = random.Random(seed + 13_000_000)
    scenario = scenarios.Scenario(rng, rng.choice(["event_time", "commit_time"]))
    scenario.key_count = rng.choice([12, 100, 400])
    scenario.options["compact_after_records"] = 5
    history = begin_history(helping, scenario, "on", row_locks=seed % 2 > 0)
    history.actions[history.compact] = 0.5
    history.play(steps(80))
    if history.update not in history.actions:
        # Otherwise compaction can judge the records that an open transaction has folded.
        assert_counters_add_up(history.db)


@pytest.mark.parametrize("seed", seeds(2))
def test_levels_of_hot_keys(script, db, seed):
    rng = random.Random(seed + 14_000_000)
    scenario = scenarios.Scenario(rng, rng.choice(["event_time", "commit_time"]))
    scenario.key_count = 3
    history = begin_history(script, scenario, "off", row_locks=True)
    [client] = history.clients = history.clients[:1]
    for session in history.db, client.db:
        session.run("SET work_mem = '64kB'")
    for _ in range(5):
        records = scenario.records(rng.choice([30, 900]), rng.choice([[0], [0, 1]]))
        send(client.db, scenario, records, "single")
        history.did(client, records)
        history.reads.check(client.db, history.committed, 3)
        rng.choice([history.update, history.delete, history.lock, history.upsert])(client)
        if rng.random() < 0.4:
            history.merge_runs(client)
    history.finish()
    assert_counters_add_up(db)
