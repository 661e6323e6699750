"""The staging functions give the model's rows."""
import pytest

from rules_model import Record, contents_of
from staging import Staging
from support import plans
from support.seeds import seeds
from support.session import assert_same_rows, values


@pytest.mark.parametrize("seed", seeds(30))
def test_merge_agg(db, seed):
    staging = Staging(db, seed)
    rows = contents_of(staging.rule, staging.fill()).rows()
    options = staging.scenario.staging_options()
    staging.compare_groups(f"hudimerge.merge_agg(s, {options} {staging.order})", rows)
    if staging.arrival:
        for settings in {"enable_sort": "off"}, {"enable_hashagg": "off"}:
            with db.settings(**settings):
                staging.compare_groups(f"hudimerge.merge_agg(s, {staging.options})", rows)


@pytest.mark.parametrize("seed", seeds(30))
def test_precombine(db, seed):
    staging = Staging(db, seed + 1_000_000)
    rule, scenario = staging.rule, staging.scenario
    contents = contents_of(rule, staging.fill())
    query = (f"SELECT {scenario.as_text('p')} "
             f"FROM hudimerge.precombine(NULL::staging, {staging.options}) p")
    got, want = db.rows(query), contents.rows()
    if rule.mode == "custom":
        # A key that the function deleted has no delete event to give.
        got = [row for row in got if not rule.is_delete(Record(dict(zip(scenario.columns, row))))]
    else:
        want += [rule.line_up(arrivals)[-1].row
                 for key, arrivals in contents.arrivals.items() if contents.row(key) is None]
    assert_same_rows(got, scenario.tuples(want), query)


@pytest.mark.parametrize("seed", seeds(25))
def test_upsert_into_a_heap(db, seed):
    staging = Staging(db, seed + 2_000_000)
    scenario = staging.scenario
    db.run(f"CREATE TABLE target ({scenario.definitions()}, PRIMARY KEY ({scenario.key_list()}))")
    staging.check_upserts_into_heap("target")


@pytest.mark.parametrize("seed", seeds(20))
def test_one_merge_step(db, seed):
    staging = Staging(db, seed + 4_000_000)
    scenario = staging.scenario
    for _ in range(10):
        pair = [Record(scenario.row(0)), *scenario.records(1, [0])]
        if staging.rule.missing_column:
            # A stored row is a merge's result, in which nothing is left out.
            pair[0].row[staging.rule.missing_column] = None
        stored, incoming = (f"ROW{values([(*row, 0)])}::staging"
                            for row in scenario.tuples(record.row for record in pair))
        staging.compare(
            f"SELECT {scenario.as_text('(m)')} FROM (SELECT hudimerge.merge({stored}, {incoming}, "
            f"{scenario.staging_options()}) m OFFSET 0) s WHERE num_nonnulls(m) = 1",
            contents_of(staging.rule, pair).rows())


@pytest.mark.parametrize("seed", seeds(10))
def test_time_aggregates(db, seed):
    staging = Staging(db, seed + 5_000_000, "event_time")
    rule, scenario = staging.rule, staging.scenario
    scenario.options.pop("null_ordering", None)
    arrivals = contents_of(rule, staging.fill()).arrivals.values()
    staging.compare_groups(f"hudimerge.commit_time_agg(s {staging.order})",
                           [records[-1].row for records in arrivals])

    rule.ordering = [(column, False) for column, _ in rule.ordering]
    ordering = ", ".join(column for column, _ in rule.ordering)
    rows = [rule.by_ordering(records)[-1].row for records in arrivals]
    staging.compare_groups(f"hudimerge.event_time_agg(s, {ordering} {staging.order})", rows)
    # With arrival as the last ordering column nothing ties, so any plan must agree.
    position = "n" if staging.arrival else "ctid"
    for settings in {"enable_sort": "off"}, plans.PARALLEL_SCANS["parallel_sequential"]:
        with db.settings(**settings):
            staging.compare_groups(f"hudimerge.event_time_agg(s, {ordering}, {position})", rows)
