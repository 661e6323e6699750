"""A random schema and rule, in SQL and for the model, and random records for them."""
import json

import sql_types as types
from rules_model import Record, Rule, array_of, union
from support.seeds import weighted
from support.session import literal, with_clause

# Neither commutative nor associative, and now and then it deletes.
MERGE_FUNCTION = """
    CREATE FUNCTION scramble(stored anyelement, incoming anyelement) RETURNS anyelement
    IMMUTABLE LANGUAGE plpgsql AS $$
    DECLARE
        merged record := incoming;
    BEGIN
        merged.acc := (coalesce(stored.acc, 1) * 31 + coalesce(incoming.acc, 2) + 200) % 1009;
        IF merged.acc % 11 = 0 THEN RETURN NULL; END IF;
        IF merged.acc % 5 = 0 THEN RETURN stored; END IF;
        merged.v0 := coalesce(stored.v0, incoming.v0);
        RETURN merged;
    END $$
"""


def scramble(stored, incoming):
    acc = (int(stored["acc"] or 1) * 31 + int(incoming["acc"] or 2) + 200) % 1009
    if acc % 11 == 0:
        return None
    if acc % 5 == 0:
        return stored
    kept = incoming["v0"] if stored["v0"] is None else stored["v0"]
    return {**incoming, "acc": str(acc), "v0": kept}


class Scenario:
    generated = ()  # the columns that no statement may set
    key_is_global = False
    reports_outcome = False

    def __init__(self, rng, mode=None):
        self.rng = rng
        self.options = {}  # the rule, as SQL gives it
        self.rule = Rule(types={}, key=[])
        self.rule.mode = mode or weighted(rng, {"event_time": 6, "commit_time": 3, "custom": 1})
        self.key_count = weighted(rng, {3: 2, 12: 4, 100: 2, 2500: 1})
        self.ordering_count = rng.choice([2, 6, 40])
        self.choose_key()
        self.payload = [self.add(f"v{i}", types.PAYLOAD) for i in range(rng.randint(1, 4))]
        if self.rule.mode == "custom":
            self.choose_function()
        else:
            self.choose_line()
            self.choose_partial_update()
            self.choose_column_merge()
        self.choose_more()
        self.choose_deletes()
        self.columns = rng.sample(list(self.rule.types), len(self.rule.types))
        self.rule.types = {column: self.rule.types[column] for column in self.columns}

    def add(self, column, choices):
        self.rule.types[column] = self.rng.choice(choices)
        return column

    def choose_key(self):
        width = weighted(self.rng, {1: 5, 2: 3, 3: 1})
        self.rule.key = [self.add(f"k{i}", types.SORTABLE) for i in range(width)]

    def choose_function(self):
        self.add("acc", [types.INT])
        self.rule.merge_function, self.options["merge_function"] = scramble, "scramble"

    def choose_line(self):
        rng, rule = self.rng, self.rule
        if rule.mode == "event_time":
            width = weighted(rng, {1: 5, 2: 2, 3: 1})
            rule.ordering = [
                (self.add(f"o{i}", types.SORTABLE), rng.random() < 0.25) for i in range(width)]
            self.options["ordering"] = ", ".join(
                column + " desc" * descending for column, descending in rule.ordering)
            if rng.random() < 0.25:
                self.options["null_ordering"] = "lowest"
            if rng.random() < 0.3:
                self.options["on_stale_update"] = rng.choice(["skip", "error"])
        elif rng.random() < 0.2:
            self.options.update(merge_mode="commit_time", ordering=self.add("o0", [types.INT]))
        if rng.random() < 0.25:
            rule.on_tie = self.options["on_tie"] = "first"

    def choose_partial_update(self):
        rng, rule = self.rng, self.rule
        rule.partial_update = self.options["partial_update"] = weighted(
            rng, {"none": 4, "ignore_nulls": 2, "ignore_defaults": 2, "fill_unavailable": 2})
        if rule.partial_update == "fill_unavailable" and rng.random() < 0.3:
            rule.unavailable_value = self.options["unavailable_value"] = "unsent"
        for column in list(rule.types):
            if rng.random() < 0.4:
                rule.defaults[column] = rule.types[column].nth(0)
        if rng.random() < 0.2:
            rule.missing_column = self.add("omits", [types.TEXT_ARRAY])
            self.options["missing_column"] = "omits"

    def choose_column_merge(self):
        if self.rng.random() < 0.7:
            return
        merges = self.rule.column_merge
        for i in range(self.rng.randint(1, 3)):
            how = self.rng.choice(list(types.MERGEABLE))
            merges[self.add(f"m{i}", types.MERGEABLE[how])] = how
        self.options["column_merge"] = ", ".join(f"{c}: {how}" for c, how in merges.items())

    def choose_more(self):
        """For subclasses."""

    def choose_deletes(self):
        rng, rule = self.rng, self.rule
        self.allows_deletes = not (
            rule.column_merge or rule.column_groups if rule.mode == "event_time"
            else rule.on_tie == "first")
        if not self.allows_deletes:
            return
        if rng.random() < 0.4:
            rule.delete_markers[self.add("_hoodie_is_deleted", [types.BOOLEAN])] = "true"
        if rng.random() < 0.35:
            self.add("op", [types.TEXT, types.INT, types.NUMERIC, types.BOOLEAN])
            rule.delete_markers["op"] = rule.types["op"].nth(1)
            self.options["delete_column"] = "op"
            if rule.types["op"] is not types.BOOLEAN:
                self.options["delete_value"] = rule.delete_markers["op"]

    # Records

    def key_columns(self, number):
        """The key with this number, in any of its spellings."""
        row = {}
        for column in self.rule.key:
            last = column == self.rule.key[-1]
            number, digit = (0, number) if last else divmod(number, 2)
            sql_type = self.rule.types[column]
            row[column] = sql_type.respell(sql_type.nth(digit), self.rng)
        return row

    def key(self, number):
        return self.rule.key_of(self.key_columns(number))

    def ordering_columns(self, deleting):
        may_be_null = "null_ordering" in self.options and not deleting
        return {
            column: None if may_be_null and self.rng.random() < 0.2
            else self.rule.types[column].draw(self.rng, self.ordering_count)
            for column, _ in self.rule.ordering}

    def other_value(self, column, small):
        rng, rule, sql_type = self.rng, self.rule, self.rule.types[column]
        chance = rng.random()
        if chance < 0.25:
            return None
        if column in rule.delete_markers:
            return sql_type.nth(rng.choice([0, 2]))
        if column == rule.missing_column:
            return array_of(other for other in self.payload if rng.random() < 0.5)
        if rule.column_merge.get(column) in ("min", "max"):
            # Which of two equal values is the least is not defined.
            return sql_type.nth(rng.randrange(30))
        if chance < 0.45 and column in rule.defaults:
            return sql_type.respell(rule.defaults[column], rng)
        if chance > 0.7 and rule.partial_update == "fill_unavailable" and sql_type.placeholder:
            return sql_type.placeholder(rule.unavailable_value)
        if small and sql_type is types.LONG_TEXT and chance < 0.69:
            sql_type = types.TEXT
        return sql_type.draw(rng, 30)

    def row(self, number, deleting=False, small=False):
        row = {**self.key_columns(number), **self.ordering_columns(deleting)}
        row = {c: row[c] if c in row else self.other_value(c, small) for c in self.columns}
        if deleting:
            column, marker = self.rng.choice(list(self.rule.delete_markers.items()))
            row[column] = self.rule.types[column].respell(marker, self.rng)
        return row

    def records(self, count, numbers=None):
        numbers = numbers or range(self.key_count)
        return [
            Record(self.row(self.rng.choice(numbers), small=count > 30,
                            deleting=bool(self.rule.delete_markers) and self.rng.random() < 0.15))
            for _ in range(count)]

    def whole_row(self, number):
        """A row for UPDATE to write, with its unions as a merge would leave them."""
        row = self.row(number)
        for column, how in self.rule.column_merge.items():
            if how == "union" and row[column] is not None:
                row[column] = union(self.rule.types[column], [row[column]])
        return row

    def delete_event(self, number):
        """The argument for delete_event(), and the record that it stands for."""
        fields = {**self.key_columns(number), **self.ordering_columns(deleting=True)}
        return json.dumps(fields), Record({c: fields.get(c) for c in self.columns}, deletes=True)

    # SQL

    def definitions(self, constraints=(), columns=None):
        defaults = {c: f" DEFAULT {literal(value)}" for c, value in self.rule.defaults.items()}
        return ", ".join(
            f"{c} {self.rule.types[c].declaration}{defaults.get(c, '')}"
            f"{dict(constraints).get(c, '')}" for c in columns or self.rule.types)

    def key_list(self):
        return ", ".join(self.rule.key)

    def table_elements(self):
        return f"{self.definitions()}, PRIMARY KEY ({self.key_list()})"

    def create_table(self, name, table_type, auto_compact="off", partitions=0):
        options = {**self.options, "table_type": table_type, "auto_compact": auto_compact}
        partitioning = f"PARTITION BY HASH ({self.key_list()}) " * bool(partitions)
        return "; ".join([
            f"CREATE TABLE {name} ({self.table_elements()}) "
            f"{partitioning}USING hudimerge {with_clause(options)}",
            *(f"CREATE TABLE {name}_{n} PARTITION OF {name} "
              f"FOR VALUES WITH (MODULUS {partitions}, REMAINDER {n})" for n in range(partitions))])

    def moves(self, old, new):
        """Whether these rows of one key are in different partitions."""
        return False

    def prepare_to_send(self, db, records):
        """Return the columns that a statement with these records lists."""
        return [c for c in self.columns if c not in {*records[0].unlisted, *self.generated}]

    def staging_options(self, **more):
        options = {**self.options, "primary_key": self.key_list(), **more}
        options.pop("on_stale_update", None)
        return literal(json.dumps(options))

    def as_text(self, source, columns=None):
        return ", ".join(f"{source}.{column}::text" for column in columns or self.columns)

    def key_is(self, row, source="t"):
        return " AND ".join(f"{source}.{c} = {literal(row[c])}" for c in self.rule.key)

    def tuples(self, rows, columns=None):
        return [tuple(row[column] for column in columns or self.columns) for row in rows]
