"""Column groups, insert-only and unlisted columns, and merge keys give the model's rows."""
import contextlib
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import sql_types
from history import History, any_way, send
from key_scenarios import (ColumnScenario, GlobalKeyScenario, NaturalKeyScenario,
                           StagedGlobalKeyScenario, StagedNaturalKeyScenario, StagedScenario)
from reads import Reads
from rules_model import Contents, Record, contents_of
from staging import Staging
from support.seeds import seeds, steps
from support.session import assert_same_rows, literal, values
from timeline_history import TimelineHistory


def create(db, scenario, table_type):
    """Returns whether the table defers every record."""
    db.run(scenario.create_table("t", table_type))
    return (table_type == "mor" and db.status("t", "merges_on_write_because") is None
            and not has_a_domain_in_a_group(scenario.rule))


def has_a_domain_in_a_group(rule):
    return any(rule.types[column] is sql_types.DOMAIN for column in rule.column_groups)


def would_defer(rule):
    return not (rule.mode == "custom" or "sum" in rule.column_merge.values()
                or has_a_domain_in_a_group(rule))


def avoid_waits(history):
    """A statement that gives an id waits for the open transactions that have drawn some."""
    if history.scenario.generated and len(history.clients) > 1:
        for action in history.overwrite, history.failed_batch:
            history.actions.pop(action, None)
    return history


def play(script, db, scenario, defers, levels=False):
    history = History(scenario, script, db, defers, row_locks=scenario.rng.random() < 0.7)
    if scenario.key_is_global:
        history.reads.all.remove(history.reads.copy_to)
    if scenario.rng.random() < 0.7:
        db.run(f"CREATE INDEX ON t ({history.reads.filter_column})")
    if levels:
        history.cross_levels()
        history.actions[history.burst] = 2
    avoid_waits(history).play(steps(60))


class GlobalKeyHistory(TimelineHistory):
    """timeline() counts a row that an UPDATE moves in both partitions."""

    def most_records(self, changes):
        return 2 * len(changes)


def play_with_history(script, db, scenario):
    scenario.key_count = min(scenario.key_count, 100)
    scenario.options["history_retention"] = "1 day"
    defers = create(db, scenario, scenario.rng.choice(["mor", "mor", "cow"]))
    partitioned = scenario.key_is_global
    make_history = GlobalKeyHistory if partitioned else TimelineHistory
    history = make_history(scenario, script, db, defers, True, partitioned, False)
    avoid_waits(history).play(steps(40))


@pytest.mark.parametrize("seed", seeds(12))
def test_column_rules(script, db, seed):
    scenario = ColumnScenario(random.Random(seed + 20_000_000))
    table_type = "mor" if seed % 4 else "cow"
    defers = create(db, scenario, table_type)
    assert defers or table_type == "cow" or not would_defer(scenario.rule)
    play(script, db, scenario, defers, levels=seed % 3 == 0)


@pytest.mark.parametrize("seed", seeds(8))
def test_natural_key(script, db, seed):
    report = "record" if seed % 4 else "outcome"
    scenario = NaturalKeyScenario(random.Random(seed + 21_000_000), None, report, seed % 4 != 1)
    defers = create(db, scenario, "mor")
    if would_defer(scenario.rule):
        assert defers == (report == "record" and bool(scenario.generated))
    play(script, db, scenario, defers, levels=seed % 3 == 0)


@pytest.mark.parametrize("seed", seeds(8))
def test_global_key(script, db, seed):
    scenario = GlobalKeyScenario(random.Random(seed + 22_000_000))
    scenario.key_count = min(scenario.key_count, 100)
    create(db, scenario, "mor" if seed % 4 else "cow")
    play(script, db, scenario, defers=False)
    scenario.check_partitions(db)


@pytest.mark.parametrize("seed", seeds(3))
def test_history_of_column_rules(script, db, seed):
    play_with_history(script, db, ColumnScenario(random.Random(seed + 23_000_000)))


@pytest.mark.parametrize("seed", seeds(2))
def test_history_of_a_natural_key(script, db, seed):
    report = "record" if seed % 2 else "outcome"
    play_with_history(script, db, NaturalKeyScenario(random.Random(seed + 24_000_000), None, report,
                                                     generates=seed % 4 < 2))


@pytest.mark.parametrize("seed", seeds(2))
def test_history_of_a_global_key(script, db, seed):
    scenario = GlobalKeyScenario(random.Random(seed + 25_000_000))
    play_with_history(script, db, scenario)
    scenario.check_partitions(db)


def without_ties(rule, records):
    """Drops a record that ties with an earlier one of its key, in the line or in a group."""
    def rank(record, column):
        return record.row[column] and rule.types[column].rank(record.row[column])

    taken, kept = set(), []
    for record in records:
        places = [("line", tuple(rank(record, column) for column, _ in rule.ordering)),
                  *((c, rank(record, c)) for c in rule.column_groups if record.row[c] is not None)]
        places = {(rule.key_of(record.row), *place) for place in places}
        if not places & taken:
            taken |= places
            kept.append(record)
    return kept


class UnorderedScenario(ColumnScenario):
    features = ["groups", "unlisted"]


@pytest.mark.parametrize("seed", seeds(6))
def test_groups_and_unlisted_columns_ignore_arrival_order(db, seed):
    rng = random.Random(seed + 26_000_000)
    scenario = UnorderedScenario(rng, "event_time")
    scenario.key_count, scenario.ordering_count = min(scenario.key_count, 12), 40
    records = without_ties(scenario.rule, [r for _ in range(10) for r in scenario.records(6)])
    contents = contents_of(scenario.rule, records)
    for table_type in "mor", "mor", "cow":
        db.run(scenario.create_table("t", table_type))
        shuffled = rng.sample(records, len(records))
        for _, statement in itertools.groupby(shuffled, lambda r: (r.unlisted, rng.random() < 0.1)):
            statement = list(statement)
            send(db, scenario, statement, any_way(rng, len(statement)))
            if rng.random() < 0.1:
                db.compact("t")
        Reads(scenario).whole(db, contents)
        db.assert_sound("t")
        db.run("DROP TABLE t")


class RacingScenario(GlobalKeyScenario):
    features = UnorderedScenario.features


@pytest.mark.parametrize("seed", seeds(2))
def test_racing_writers_of_a_global_key(script, db, seed):
    """Without ties, it does not matter in which order the transactions get through."""
    rng = random.Random(seed + 31_000_000)
    scenario = RacingScenario(rng, "event_time")
    scenario.key_count, scenario.ordering_count = 12, 400
    db.run(scenario.create_table("t", "mor"))
    records = without_ties(scenario.rule, [r for _ in range(100) for r in scenario.records(3)])
    batches = [list(batch) for _, batch in
               itertools.groupby(records, lambda r: (r.unlisted, rng.random() < 0.3))]
    sessions = [script.session(name) for name in "abcd"]

    def write(session, own_batches):
        session.run("SET deadlock_timeout = '20ms'")
        for n, batch in enumerate(own_batches):
            while True:
                with contextlib.suppress(psycopg.errors.DeadlockDetected):
                    send(session, scenario, batch, "values" if n % 2 else "copy")
                    break

    with ThreadPoolExecutor(len(sessions)) as threads:
        list(threads.map(write, sessions, (batches[n::4] for n in range(4))))
    Reads(scenario).whole(db, contents_of(scenario.rule, records))
    scenario.check_partitions(db)
    db.assert_sound("t")


AUDIT = """
    CREATE TEMP TABLE audit (n serial, op text, old_row text[], new_row text[]);
    CREATE FUNCTION pg_temp.note() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO audit (op, old_row, new_row) VALUES (TG_OP, ARRAY[{old}], ARRAY[{new}]);
        RETURN NULL;
    END $$;
    CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON t
        FOR EACH ROW EXECUTE FUNCTION pg_temp.note()
"""


def expected_events(scenario, old, new):
    def image(row):
        return [row and row[column] for column in scenario.columns]

    if old == new:
        return []
    if old and new and scenario.moves(old, new):
        return expected_events(scenario, old, None) + expected_events(scenario, None, new)
    return [("INSERT" if not old else "UPDATE" if new else "DELETE", image(old), image(new))]


@pytest.mark.parametrize("seed", seeds(9))
def test_outcomes(db, seed):
    """RETURNING and AFTER triggers tell what each record did to its key's row."""
    rng = random.Random(seed + 27_000_000)
    scenario = [ColumnScenario, NaturalKeyScenario, GlobalKeyScenario][seed % 3](rng)
    scenario.key_count, scenario.options["report"] = min(scenario.key_count, 12), "outcome"
    db.run(scenario.create_table("t", rng.choice(["mor", "cow"])))
    db.run(AUDIT.format(old=scenario.as_text("OLD"), new=scenario.as_text("NEW")))
    contents = Contents(scenario.rule)

    def expect(record):
        key = scenario.rule.key_of(record.row)
        old = contents.row(key)
        contents.send(record)
        events.extend(expected_events(scenario, old, contents.row(key)))
        return contents.row(key) or record.row

    for _ in range(steps(60) // 2):
        events, records = [], scenario.records(rng.choice([1, 3, 20]))
        if scenario.allows_deletes and rng.random() < 0.2:
            fields, record = scenario.delete_event(rng.randrange(scenario.key_count))
            db.run(f"SELECT hudimerge.delete_event('t', {literal(fields)})")
            expect(record)
        else:
            rows = scenario.tuples(map(expect, records))
            listed = scenario.prepare_to_send(db, records)
            target = f"t ({', '.join(listed)})"
            sent = scenario.tuples((record.row for record in records), listed)
            if rng.random() < 0.3:
                db.copy_in(target, sent)
            else:
                query = (f"INSERT INTO {target} VALUES {values(sent)} "
                         f"RETURNING {scenario.as_text('t')}")
                assert_same_rows(db.rows(query), rows, "RETURNING", ordered=True)
        assert db.rows("SELECT op, old_row, new_row FROM audit ORDER BY n") == events
        db.run("DELETE FROM audit")
    Reads(scenario).whole(db, contents)
    db.assert_sound("t")


@pytest.mark.parametrize("seed", seeds(12))
def test_staged_column_rules(db, seed):
    staging = Staging(db, seed + 28_000_000, make_scenario=StagedScenario)
    rule, scenario = staging.rule, staging.scenario
    scenario.key_count = min(scenario.key_count, 100)
    contents = contents_of(rule, staging.fill())
    staging.compare_groups(
        f"hudimerge.merge_agg(s, {scenario.staging_options()} {staging.order})", contents.rows())

    query = (f"SELECT {scenario.as_text('p')} "
             f"FROM hudimerge.precombine(NULL::staging, {staging.options}) p")
    rows = [row for row in db.rows(query)
            if not rule.is_delete(Record(dict(zip(scenario.columns, row))))]
    assert_same_rows(rows, scenario.tuples(contents.rows()), query)


@pytest.mark.parametrize("seed", seeds(12))
def test_staged_upsert_into_a_heap(db, seed):
    staging = Staging(db, seed + 29_000_000,
                      make_scenario=StagedScenario if seed % 2 else StagedNaturalKeyScenario)
    scenario = staging.scenario
    scenario.key_count = min(scenario.key_count, 100)
    db.run(f"CREATE TABLE target ({scenario.table_elements()})")
    staging.check_upserts_into_heap("target")


@pytest.mark.parametrize("seed", seeds(9))
def test_staged_upsert_into_a_hudimerge_table(db, seed):
    kinds = [StagedScenario, StagedNaturalKeyScenario, StagedGlobalKeyScenario]
    staging = Staging(db, seed + 30_000_000, make_scenario=kinds[seed % 3])
    staging.scenario.key_count = min(staging.scenario.key_count, 100)
    db.run(staging.scenario.create_table("t", staging.rng.choice(["mor", "mor", "cow"])))
    staging.check_upserts_into_hudimerge("t")
    db.assert_sound("t")
