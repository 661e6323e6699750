"""The hand-written SQL that gives a heap the rows that a hudimerge table ends with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from data import COLUMNS, PAYLOAD


@dataclass(frozen=True)
class Baseline:
    """An upsert of rows 's' into 'trips t', which can be spelled in either of two ways."""

    # Reduces the table {batch} to one row per key, with the columns of trips in their order.
    precombine: str
    assignments: dict[str, str]
    condition: str
    setup: tuple[str, ...] = ()
    live_rows: str = "trips"

    def update(self, incoming: str) -> str:
        assignments = ", ".join(f"{column} = {value}" for column, value in self.assignments.items())
        return f"UPDATE SET {assignments}".format(s=incoming)

    def conflict_clause(self) -> str:
        return (f"ON CONFLICT (uuid) DO {self.update('excluded')} "
                f"WHERE {self.condition.format(s='excluded')}")

    def on_conflict(self, batch: str) -> str:
        rows = self.precombine.format(batch=batch)
        return f"INSERT INTO trips AS t {rows} {self.conflict_clause()}"

    def merge(self, batch: str) -> str:
        columns = ["uuid", *self.assignments]
        return f"""MERGE INTO trips t USING ({self.precombine.format(batch=batch)}) s
                   ON t.uuid = s.uuid
                   WHEN MATCHED AND ({self.condition.format(s="s")}) THEN {self.update("s")}
                   WHEN NOT MATCHED THEN INSERT ({", ".join(columns)})
                   VALUES ({", ".join("s." + column for column in columns)})"""

    def spellings(self) -> dict[str, Callable[[str], str]]:
        return {"ON CONFLICT": self.on_conflict, "MERGE": self.merge}


def overwrite(*columns: str) -> dict[str, str]:
    return {column: "{s}." + column for column in columns}


def latest(payload: Sequence[str]) -> Baseline:
    return Baseline(precombine="SELECT DISTINCT ON (uuid) * FROM {batch} ORDER BY uuid, ts DESC",
                    assignments=overwrite("ts", *payload),
                    condition="{s}.ts >= t.ts")


LATEST = latest(PAYLOAD)

# A deleted key must be remembered, or a late record would bring it back.  The cheapest way is to
# keep its row with a flag, and leave the filtering to readers.
SOFT_DELETE = Baseline(
    precombine=LATEST.precombine,
    assignments=overwrite("ts", *PAYLOAD, "deleted"),
    condition=LATEST.condition,
    setup=("ALTER TABLE trips ADD deleted boolean",),
    live_rows=f"(SELECT {COLUMNS} FROM trips WHERE deleted IS NOT TRUE) AS live")


def stored_version(column: str) -> str:
    """The base rows have no versions of their own: theirs is the row's ts."""
    return f"CASE WHEN t.{column} IS NULL THEN -1 ELSE coalesce(t.{column}_ts, t.ts) END"


def is_newer(column: str) -> str:
    return f"{{s}}.{column}_ts >= {stored_version(column)}"


# A late partial record may fill only the columns that nothing newer has set, so each column needs
# a version.  One sort feeds all the aggregates, which is much cheaper than an ORDER BY in each.
COLUMN_VERSIONS = Baseline(
    precombine="SELECT max(ts) AS ts, uuid, " + ", ".join(
        [f"(array_agg({c}) FILTER (WHERE {c} IS NOT NULL))[1] AS {c}" for c in PAYLOAD] +
        [f"max(ts) FILTER (WHERE {c} IS NOT NULL) AS {c}_ts" for c in PAYLOAD]
    ) + " FROM (SELECT * FROM {batch} ORDER BY uuid, ts DESC) AS sorted GROUP BY uuid",
    assignments={
        "ts": "greatest({s}.ts, t.ts)",
        **{c: f"CASE WHEN {is_newer(c)} THEN {{s}}.{c} ELSE t.{c} END" for c in PAYLOAD},
        **{f"{c}_ts": f"greatest({{s}}.{c}_ts, {stored_version(c)})" for c in PAYLOAD},
    },
    condition=" OR ".join([LATEST.condition, *map(is_newer, PAYLOAD)]),
    setup=("ALTER TABLE trips " + ", ".join(f"ADD {c}_ts bigint" for c in PAYLOAD),))


def history_trigger(versions: str, firing: str) -> list[str]:
    """Keeps each replaced version, with the time by which it is looked up."""
    return ["CREATE TABLE trips_history (LIKE trips, replaced_at timestamptz NOT NULL)",
            "CREATE INDEX ON trips_history (replaced_at)",
            f"""CREATE FUNCTION keep_history() RETURNS trigger LANGUAGE plpgsql AS
                'BEGIN INSERT INTO trips_history {versions}; RETURN NULL; END'""",
            f"""CREATE TRIGGER keep_history AFTER UPDATE ON trips {firing}
                EXECUTE FUNCTION keep_history()"""]


ROW_TRIGGER = history_trigger("VALUES (OLD.*, now())", "FOR EACH ROW")
STATEMENT_TRIGGER = history_trigger("SELECT *, now() FROM replaced",
                                    "REFERENCING OLD TABLE AS replaced FOR EACH STATEMENT")
