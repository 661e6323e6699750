"""The merge rules, stated as plainly as they can be: keep every record, line them up, look.

This shares nothing with the extension.  It has no tombstones, column versions or batches, which
is what makes it a check on them.  A value is its text, or None.
"""
from dataclasses import dataclass, field
from functools import reduce
from typing import Callable, Optional


@dataclass(frozen=True)
class Record:
    row: dict
    deletes: bool = False  # sent by delete_event(), whatever its columns say
    whole: bool = False  # written by UPDATE or the like, so nothing is missing
    added: set = field(default_factory=set)  # but for these columns, which came after it
    unlisted: frozenset = frozenset()  # the INSERT left these out, and row has their defaults


@dataclass
class Rule:
    types: dict  # column -> SqlType, in the table's order
    key: list
    mode: str = "commit_time"
    ordering: list = field(default_factory=list)  # (column, descending)
    on_tie: str = "last"
    delete_markers: dict = field(default_factory=dict)  # column -> the value that deletes
    partial_update: str = "none"
    defaults: dict = field(default_factory=dict)
    unavailable_value: str = "__debezium_unavailable_value"
    missing_column: Optional[str] = None
    column_merge: dict = field(default_factory=dict)
    merge_function: Optional[Callable] = None
    column_groups: dict = field(default_factory=dict)  # ordering column -> the group's others
    insert_only: list = field(default_factory=list)

    def equal(self, column, a, b):
        if a is None or b is None:
            return a is b
        return self.types[column].rank(a) == self.types[column].rank(b)

    def key_of(self, row):
        return tuple(self.types[column].rank(row[column]) for column in self.key)

    def is_delete(self, record):
        return record.deletes or any(
            self.equal(column, record.row[column], marker)
            for column, marker in self.delete_markers.items())

    def by_ordering(self, records):
        """Sort by the ordering columns, keeping the order of records that tie."""
        line = list(records)
        for column, descending in reversed(self.ordering):
            rank = self.types[column].rank
            nulls = [record for record in line if record.row[column] is None]
            others = [record for record in line if record.row[column] is not None]
            line = nulls + sorted(others, key=lambda r: rank(r.row[column]), reverse=descending)
        return line

    def line_up(self, arrivals):
        return self.by_ordering(arrivals[::-1] if self.on_tie == "first" else arrivals)

    def lowers_ordering(self, old_row, new_row):
        old, new = Record(old_row), Record(new_row)
        return self.by_ordering([old, new])[0] is new

    def is_missing(self, record, column):
        if record.whole and column not in record.added:
            return False
        if column in self.key or column in dict(self.ordering):
            return False
        value = record.row[column]
        if self.missing_column and column in elements(record.row[self.missing_column]):
            return True
        if self.partial_update == "ignore_unlisted":
            return column in record.unlisted
        if self.partial_update == "ignore_nulls":
            return value is None
        if self.partial_update == "ignore_defaults":
            return self.equal(column, value, self.defaults.get(column))
        if self.partial_update == "fill_unavailable":
            placeholder = self.types[column].placeholder
            return placeholder is not None and value == placeholder(self.unavailable_value)
        return False

    def merged(self, arrivals):
        """The row that one key's records give, or None."""
        if self.mode == "custom":
            return reduce(self.custom_step, arrivals, None)
        left = []
        for record in self.line_up(arrivals):
            left = [] if self.is_delete(record) else left + [record]
        if not left:
            return None
        row = {column: self.merged_column(left, column) for column in self.types}
        for column in self.column_groups:
            row.update(self.merged_group(arrivals, left, column))
        if self.insert_only:
            row.update(self.kept_from(self.creator(arrivals).row))
        return row

    def merged_group(self, arrivals, left, column):
        columns = [column, *self.column_groups[column]]
        counts = {id(record) for record in left}
        speakers = [r.row for r in arrivals if id(r) in counts and r.row[column] is not None]
        updated = [record.row for record in left if record.whole]
        if speakers:
            source = max(reversed(speakers), key=lambda row: self.types[column].rank(row[column]))
        else:
            source = updated[0] if updated else self.defaults
        return {each: source.get(each) for each in columns}

    def creator(self, arrivals):
        """The last record that gave the key a row when it had none."""
        last = creator = None
        for record in arrivals:
            had_row = last is not None and not self.is_delete(last)
            last = self.line_up([last, record])[-1] if last else record
            if not had_row and not self.is_delete(last):
                creator = record
        return creator

    def kept_from(self, row):
        return {column: row[column] for column in self.insert_only}

    def merged_column(self, left, column):
        if column in self.column_merge:
            present = [record.row[column] for record in left if record.row[column] is not None]
            combine = COMBINE[self.column_merge[column]]
            return combine(self.types[column], present) if present else None
        for record in reversed(left):
            if not self.is_missing(record, column):
                return record.row[column]
        return left[-1].row[column]

    def custom_step(self, stored, record):
        if self.is_delete(record):
            return None
        if stored is None:
            return record.row
        row = self.merge_function(stored, record.row)
        return row and {**row, **self.kept_from(stored)}


def elements(array):
    """The elements of an array literal that needs no quoting."""
    return array[1:-1].split(",") if array not in (None, "{}") else []


def array_of(items):
    return "{" + ",".join(items) + "}"


def union(sql_type, arrays):
    distinct = {element for array in arrays for element in elements(array)}
    return array_of(sorted(distinct, key=sql_type.element.rank))


COMBINE = {
    "sum": lambda sql_type, present: sql_type.total(present),
    "min": lambda sql_type, present: min(present, key=sql_type.rank),
    "max": lambda sql_type, present: max(present, key=sql_type.rank),
    "first": lambda sql_type, present: present[0],
    "last": lambda sql_type, present: present[-1],
    "union": union,
}


class Contents:
    """Every record of every key, in arrival order."""

    def __init__(self, rule):
        self.rule, self.arrivals, self.known_rows = rule, {}, {}

    def copy(self):
        other = Contents(self.rule)
        other.arrivals, other.known_rows = dict(self.arrivals), dict(self.known_rows)
        return other

    def send(self, record):
        key = self.rule.key_of(record.row)
        self.arrivals[key] = self.arrivals.get(key, ()) + (record,)
        self.known_rows.pop(key, None)

    def forget(self, key):
        self.arrivals.pop(key, None)
        self.known_rows.pop(key, None)

    def row(self, key):
        if key not in self.known_rows:
            self.known_rows[key] = self.rule.merged(self.arrivals.get(key, ()))
        return self.known_rows[key]

    def rows(self):
        """The table, in key order."""
        return [row for key in sorted(self.arrivals) if (row := self.row(key)) is not None]


def contents_of(rule, records):
    contents = Contents(rule)
    for record in records:
        contents.send(record)
    return contents
