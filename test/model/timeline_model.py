"""A table's history, stated as plainly as it can be: a copy of the table for each commit."""
from dataclasses import dataclass

from rules_model import Contents


@dataclass(frozen=True)
class Commit:
    instant: int
    contents: Contents
    changed: set  # keys; a column that is dropped later takes none out


class Past:
    """Commits are named by their position.  The first is the empty table."""

    def __init__(self, rule, start):
        self.rule, self.commits = rule, [Commit(start, Contents(rule), set())]

    def last(self):
        return len(self.commits) - 1

    def instant(self, position):
        return self.commits[position].instant

    def contents(self, position):
        return self.commits[position].contents

    def differing(self, old, new):
        """The keys whose rows are not spelt the same."""
        def values(row):
            return row and [row[column] for column in self.rule.types]
        return {key for key in {*old.arrivals, *new.arrivals}
                if values(old.row(key)) != values(new.row(key))}

    def add(self, instant, contents):
        changed = self.differing(self.contents(self.last()), contents)
        self.commits.append(Commit(instant, contents.copy(), changed))

    def cdc(self, since, until):
        """(instant, op, before, after)"""
        events = []
        for old, new in zip(self.commits[since:until], self.commits[since + 1:]):
            for key in new.changed:
                before, after = old.contents.row(key), new.contents.row(key)
                op = "i" if before is None else "d" if after is None else "u"
                events.append((new.instant, op, before, after))
        return events

    def changes(self, since, until):
        keys = set().union(*(commit.changed for commit in self.commits[since + 1:until + 1]))
        return [row for key in keys if (row := self.contents(until).row(key))]

    def add_column(self, column, value):
        """Every record is taken to have had the value."""
        for commit in self.commits:
            commit.contents.known_rows.clear()
            for arrivals in commit.contents.arrivals.values():
                for record in arrivals:
                    record.row[column] = value
                    record.added.add(column)
