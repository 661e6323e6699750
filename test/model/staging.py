"""A staging table of random records, and checks on what the staging functions make of it."""
import json
import random

from rules_model import Record, contents_of
from scenario import Scenario
from support.session import assert_same_rows, literal


class Staging:
    """The table staging, whose column n gives arrival order."""

    def __init__(self, db, seed, mode=None, make_scenario=Scenario):
        self.db, self.rng = db, random.Random(seed)
        self.scenario = make_scenario(self.rng, mode)
        self.rule = self.scenario.rule
        # Either the rows lie in arrival order, or the options must name the column.
        self.arrival = {"arrival": "n"} if self.rng.random() < 0.5 else {}
        self.options = self.scenario.staging_options(**self.arrival)
        db.run(f"CREATE TABLE staging ({self.scenario.definitions()}, n int)")
        db.run(f"SET work_mem = '{self.rng.choice(['64kB', '4MB'])}'")

    def fill(self):
        records = self.scenario.records(min(self.scenario.key_count * self.rng.randint(1, 8), 3000))
        rows = [(*row, n) for n, row in enumerate(self.scenario.tuples(r.row for r in records))]
        if self.arrival:
            self.rng.shuffle(rows)
        self.db.run("TRUNCATE staging")
        self.db.copy_in("staging", rows)
        if not self.arrival:
            # A heap puts a short row into any page with room, so ask how they came to lie.
            records = [records[n] for (n,) in self.db.rows("SELECT n FROM staging")]
        self.order = "ORDER BY " + ("n" if self.arrival else "ctid")
        return records

    def compare(self, query, rows):
        assert_same_rows(self.db.rows(query), self.scenario.tuples(rows), query)

    def compare_groups(self, aggregate, rows):
        self.compare(f"SELECT {self.scenario.as_text('(m)')} FROM (SELECT {aggregate} m "
                     f"FROM staging s GROUP BY {self.scenario.key_list()} OFFSET 0) g "
                     "WHERE num_nonnulls(m) = 1", rows)

    def check_upserts_into_heap(self, table):
        # A heap keeps no column versions, so a second call is defined only for rules without any.
        rule = self.rule
        needs_versions = (rule.partial_update != "none" or rule.missing_column
                          or {"first", "last"} & set(rule.column_merge.values()))
        stored = []
        for _ in range(1 if needs_versions else 3):
            records = self.fill()
            after = contents_of(rule, stored + records)
            self.check_upsert(table, self.options, contents_of(rule, stored), after, records)
            stored = [Record(row) for row in after.rows()]

    def check_upserts_into_hudimerge(self, table):
        """Returns what the table should then contain."""
        sent = []
        for _ in range(3):
            records = self.fill()
            before, after = contents_of(self.rule, sent), contents_of(self.rule, sent + records)
            self.check_upsert(table, literal(json.dumps(self.arrival)), before, after, records)
            sent += records
            if self.rng.random() < 0.5:
                self.db.compact(table)
        return after

    def check_upsert(self, target, options, before, after, records):
        keys = {self.rule.key_of(record.row) for record in records}
        [(inserted, updated, deleted, ignored)] = self.db.rows(
            "SELECT inserted, updated, deleted, ignored "
            f"FROM hudimerge.upsert('{target}', 'staging', {options})")
        self.compare(f"SELECT {self.scenario.as_text(target)} FROM {target}", after.rows())
        changes = [(before.row(key), after.row(key)) for key in keys]
        assert inserted == sum(1 for old, new in changes if new and not old)
        assert deleted == sum(1 for old, new in changes if old and not new)
        assert updated >= sum(1 for old, new in changes if old and new and old != new)
        assert inserted + updated + deleted + ignored == len(keys)
