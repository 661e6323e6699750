"""Scenarios with column groups, insert-only and unlisted columns, natural keys and global keys."""
import itertools
from dataclasses import replace

import sql_types as types
from scenario import Scenario
from support.seeds import weighted
from support.session import with_clause


class ColumnScenario(Scenario):
    """At least one of column_groups, insert_only and ignore_unlisted."""

    features = ["groups", "insert_only", "unlisted"]
    fewest_features = 1

    def choose_more(self):
        count = self.rng.randint(self.fewest_features, len(self.features))
        features = self.rng.sample(self.features, count)
        if self.rule.mode == "custom":
            features = ["insert_only"] * bool(features)
        for feature in features:
            getattr(self, f"choose_{feature}")()

    def add_with_default(self, column):
        self.add(column, types.PAYLOAD)
        if self.rng.random() < 0.4:
            self.rule.defaults[column] = self.rule.types[column].nth(0)
        return column

    def choose_groups(self):
        groups = self.rule.column_groups
        for g in range(self.rng.randint(1, 3)):
            members = [self.add_with_default(f"g{g}_{i}") for i in range(self.rng.randint(1, 2))]
            groups[self.add(f"g{g}", types.SORTABLE)] = members
        self.options["column_groups"] = "; ".join(
            f"{column}: {', '.join(members)}" for column, members in groups.items())

    def choose_insert_only(self):
        columns = [self.add_with_default(f"i{i}") for i in range(self.rng.randint(1, 2))]
        self.rule.insert_only += columns
        self.options["insert_only"] = ", ".join(columns)

    def choose_unlisted(self):
        # What shows of a column that is omitted by name and also left out is not defined.
        if not self.rule.missing_column:
            self.rule.partial_update = self.options["partial_update"] = "ignore_unlisted"
            self.options.pop("unavailable_value", None)

    def other_value(self, column, small):
        if column in self.rule.column_groups and self.rng.random() < 0.7:
            return self.rule.types[column].draw(self.rng, self.ordering_count)
        return super().other_value(column, small)

    def may_leave_out(self):
        needed = {*self.rule.key, *dict(self.rule.ordering), *self.rule.delete_markers, "id"}
        return [column for column in self.columns if column not in needed]

    def records(self, count, numbers=None):
        """They all leave out the same columns, so one statement can send them."""
        records = super().records(count, numbers)
        if self.rule.partial_update != "ignore_unlisted":
            return records
        unlisted = frozenset(c for c in self.may_leave_out() if self.rng.random() < 0.4)
        defaults = {column: self.rule.defaults.get(column) for column in unlisted}
        return [replace(r, row={**r.row, **defaults}, unlisted=unlisted) for r in records]


class StagedScenario(ColumnScenario):
    """A staging table lists every column."""

    features = ["groups", "insert_only"]


class NaturalKeyScenario(ColumnScenario):
    """The primary key is a column id, and each record has another value for it."""

    fewest_features = 0

    def __init__(self, rng, mode=None, report="outcome", generates=False):
        super().__init__(rng, mode)
        self.ids = itertools.count(1)
        self.generated = ("id",) * generates
        self.reports_outcome = report == "outcome"
        if not self.reports_outcome:
            self.options["report"] = report

    def choose_more(self):
        super().choose_more()
        self.rule.insert_only.append(self.add("id", [types.BIGINT]))
        self.options["merge_key"] = self.key_list()

    def other_value(self, column, small):
        return str(next(self.ids)) if column == "id" else super().other_value(column, small)

    def table_elements(self):
        more = {column: " NOT NULL" for column in self.rule.key}
        more.update(dict.fromkeys(self.generated, " GENERATED ALWAYS AS IDENTITY"))
        return f"{self.definitions(more)}, PRIMARY KEY (id), UNIQUE ({self.key_list()})"

    def prepare_to_send(self, db, records):
        if self.generated:
            db.run(f"SELECT setval('t_id_seq', {records[0].row['id']}, false)")
        return super().prepare_to_send(db, records)


class StagedNaturalKeyScenario(NaturalKeyScenario):
    features = StagedScenario.features

    def staging_options(self, **more):
        return super().staging_options(primary_key=None, **more)


class GlobalKeyScenario(ColumnScenario):
    """The table is partitioned by a column p, which to the model is a column like any other."""

    fewest_features = 0
    key_is_global = True
    # Each leaf, its parent and its values of p
    LEAVES = [("t_0", "t", "0"), ("t_1", "t", "1, 2"), ("t_3", "t_rest", "3"),
              ("t_4", "t_rest", "4, NULL")]

    def choose_more(self):
        super().choose_more()
        self.add("p", [types.INT])
        self.has_primary_key = self.rng.random() < 0.5
        self.options["merge_key"] = self.key_list()
        self.options["report"] = self.rng.choice(["outcome", "record"])
        self.reports_outcome = self.options["report"] == "outcome"

    def other_value(self, column, small):
        if column != "p":
            return super().other_value(column, small)
        return weighted(self.rng, {**dict.fromkeys("01234", 1), None: not self.has_primary_key})

    def may_leave_out(self):
        return [c for c in super().may_leave_out() if c != "p" or not self.has_primary_key]

    def create_table(self, name, table_type, auto_compact="off"):
        """The last leaf is attached, and has its columns in another order."""
        options = {**self.options, "table_type": table_type, "auto_compact": auto_compact}
        not_null = dict.fromkeys(self.rule.key + ["p"] * self.has_primary_key, " NOT NULL")
        columns, key = self.definitions(not_null), self.key_list()
        index = f"PRIMARY KEY ({key}, p)" if self.has_primary_key else f"UNIQUE ({key}, p)"
        shuffled = self.definitions(not_null, self.rng.sample(self.columns, len(self.columns)))
        *created, (last, parent, bounds) = self.LEAVES
        return "; ".join([
            f"CREATE TABLE {name} ({columns}, {index}) PARTITION BY LIST (p) "
            f"USING hudimerge {with_clause(options)}",
            f"CREATE TABLE t_rest PARTITION OF {name} DEFAULT PARTITION BY LIST (p)",
            *("CREATE TABLE {} PARTITION OF {} FOR VALUES IN ({})".format(*leaf)
              for leaf in created),
            f"CREATE TABLE {last} ({shuffled}, UNIQUE ({key})) "
            f"USING hudimerge {with_clause(options)}",
            f"ALTER TABLE {parent} ATTACH PARTITION {last} FOR VALUES IN ({bounds})"])

    def leaf(self, row):
        return next(leaf for leaf, _, bounds in self.LEAVES if (row["p"] or "NULL") in bounds)

    def moves(self, old, new):
        return self.leaf(old) != self.leaf(new)

    def check_partitions(self, db):
        """Each row is in the leaf for its p."""
        for leaf, p in db.rows("SELECT DISTINCT tableoid::regclass::text, p::text FROM t"):
            assert leaf == self.leaf({"p": p})


class StagedGlobalKeyScenario(GlobalKeyScenario):
    features = StagedScenario.features
