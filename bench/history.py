"""The experiments that read a table's history."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from data import Data
from experiment import Round, Trial
from reads import AGGREGATES, Query, repeat_queries
from server import Session
from writes import COMPACT, CURRENT_INSTANT, KEEP_HISTORY

CHANGES = 10_000


@dataclass(frozen=True)
class Past:
    """A table's queries of its last transaction, and of itself before and after that."""

    changes: Query
    before: Query
    after: Query


@cache
def past(data: Data, changes: int, compacted: bool) -> Past:
    """A tenth of the keys have changed earlier, so that a larger table has more history too."""
    earlier = data.percent_of_keys(10)
    recent = data.newer_records(changes, after=earlier.events)

    def send_earlier(session: Session) -> None:
        earlier.load_batches(session)
        recent.load_whole(session)
        session.run(KEEP_HISTORY, *earlier.inserts(), COMPACT, "VACUUM (FREEZE, ANALYZE)")

    template = data.database(f"{data.name}_history", data.base("hudimerge"), send_earlier)
    database = data.database(f"{template}_{'compacted' if compacted else 'pending'}", template,
                             lambda _: None)
    with Session(database) as session:
        changed = session.rows(f"{AGGREGATES} FROM stream")
        before = session.rows(f"{AGGREGATES} FROM trips")
        others = "SELECT * FROM trips t WHERE NOT EXISTS (SELECT FROM stream WHERE uuid = t.uuid)"
        after = session.rows(f"{AGGREGATES} FROM (TABLE stream UNION ALL {others}) AS merged")
        since = f"{session.value(CURRENT_INSTANT)}::bigint"
        session.run("INSERT INTO trips TABLE stream")
        until = f"{session.value(CURRENT_INSTANT)}::bigint"
        if compacted:
            session.run(COMPACT)
        session.expect_pending(0 if compacted else changes)

    def query(source: str, expected: object) -> Query:
        return Query(database, f"{AGGREGATES} FROM {source}", expected)

    return Past(query(f"hudimerge.changes(NULL::trips, {since}, {until})", changed),
                query(f"hudimerge.as_of(NULL::trips, {since})", before), query("trips", after))


def changes_by_size(trial: Trial, compacted: bool) -> Iterator[Round]:
    sizes = {"small": trial.data.variant("tenth", 0.1), "large": trial.data}
    return repeat_queries(trial, {side: past(data, trial.data.scaled(CHANGES), compacted).changes
                                  for side, data in sizes.items()})


def time_travel(trial: Trial, compacted: bool) -> Iterator[Round]:
    table = past(trial.data, trial.data.scaled(CHANGES), compacted)
    return repeat_queries(trial, {"current": table.after, "as_of": table.before})
