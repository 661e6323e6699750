"""Ways to read the history of the table t, each compared with the model's."""
import json

from support.session import assert_same_rows, literal


class TimelineReads:
    def __init__(self, scenario, past):
        self.scenario, self.rule, self.rng, self.past = scenario, scenario.rule, scenario.rng, past

    def spell(self, position):
        instant = self.past.instant(position)
        return self.rng.choice([instant, instant, f"'{instant}'", f"'{instant}'::text"])

    def span(self, since, until):
        """The arguments for a range.  The newest position may be left to the default."""
        return self.spell(since) if until is None else f"{self.spell(since)}, {self.spell(until)}"

    def compare(self, db, call, rows):
        columns = self.scenario.columns
        if self.rng.random() < 0.3:
            columns = self.rng.sample(columns, self.rng.randint(1, 2))
        query = f"SELECT {self.scenario.as_text('r', columns)} FROM hudimerge.{call} r"
        assert_same_rows(db.rows(query), self.scenario.tuples(rows, columns), query)

    def as_of(self, db, position):
        self.compare(db, f"as_of(NULL::t, {self.spell(position)})",
                     self.past.contents(position).rows())

    def changes(self, db, since, until, by_default=False):
        self.compare(db, f"changes(NULL::t, {self.span(since, None if by_default else until)})",
                     self.past.changes(since, until))

    def through_json(self, row):
        """A row's values after to_jsonb, which has no negative zero."""
        return tuple(row and ("0" if row[c] == "-0" else row[c]) for c in self.scenario.columns)

    def events(self, db, span):
        """(instant, op, before, after), with each image as a tuple of text."""
        columns, width = self.scenario.columns, len(self.scenario.columns)
        rows = db.rows(f"""
            SELECT instant, c.op, before IS NULL, after IS NULL,
                   ARRAY(SELECT jsonb_object_keys(coalesce(before, after))),
                   {self.scenario.as_text('b')}, {self.scenario.as_text('a')}
            FROM hudimerge.cdc('t', {span}) WITH ORDINALITY c,
                 jsonb_populate_record(NULL::t, before) b, jsonb_populate_record(NULL::t, after) a
            ORDER BY c.ordinality""")
        for _, op, no_before, no_after, names, *_ in rows:
            assert (no_before, no_after, sorted(names)) == (op == "i", op == "d", sorted(columns))
        assert [row[0] for row in rows] == sorted(row[0] for row in rows)
        return [(*row[:2], row[5:5 + width], row[5 + width:]) for row in rows]

    def cdc(self, db, since, until, by_default=False):
        span = self.span(since, None if by_default else until)
        want = [(instant, op, *self.through_json(before), *self.through_json(after))
                for instant, op, before, after in self.past.cdc(since, until)]
        got = [(instant, op, *before, *after)
               for instant, op, before, after in self.events(db, span)]
        assert_same_rows(got, want, f"cdc({span})")

    def replay(self, db, since):
        """The events alone lead from an old table to the present one, in the order given."""
        def key_of(image):
            return self.rule.key_of(dict(zip(self.scenario.columns, image)))
        table = {self.rule.key_of(row): self.through_json(row)
                 for row in self.past.contents(since).rows()}
        for _, op, before, after in self.events(db, self.spell(since)):
            if op != "i":
                assert table.pop(key_of(before)) == before
            if op != "d":
                assert table.setdefault(key_of(after), after) is after
        present = db.rows(f"SELECT {self.scenario.as_text('t')} FROM t")
        want = [self.through_json(dict(zip(self.scenario.columns, row))) for row in present]
        assert_same_rows(list(table.values()), want, "the replay of cdc")

    def versions(self, db):
        """One record has won, and the row is made of it and of those that supplied columns."""
        key = self.scenario.key_columns(self.rng.randrange(self.scenario.key_count))
        row = self.past.contents(self.past.last()).row(self.rule.key_of(key))
        rows = db.rows(f"""
            SELECT instant, won, reason, {self.scenario.as_text('r')}
            FROM hudimerge.versions('t', {literal(json.dumps(key))}) WITH ORDINALITY v,
                 jsonb_populate_record(NULL::t, record) r
            ORDER BY v.ordinality""")
        instants = [instant for instant, *_ in rows if instant is not None]
        assert instants == sorted(instants)
        assert set(instants) <= {commit.instant for commit in self.past.commits}
        winners = [reason for _, won, reason, *_ in rows if won]
        if row is None:
            assert all("deleted the key" in reason for reason in winners)
            return
        assert len(winners) == 1
        row = dict(zip(self.scenario.columns, self.through_json(row)))
        for _, won, reason, *values in rows:
            record = dict(zip(self.scenario.columns, values))
            assert reason and self.rule.key_of(record) == self.rule.key_of(key)
            supplied = set(reason.partition("; supplied ")[2].split(", ")) & row.keys()
            for column in self.settled_by_the_winner() if won else supplied:
                assert column in self.rule.column_merge or record[column] == row[column], column

    def settled_by_the_winner(self):
        if self.rule.merge_function:
            return []
        if self.rule.partial_update != "none" or self.rule.missing_column:
            return [*self.rule.key, *dict(self.rule.ordering)]
        groups = self.rule.column_groups
        apart = {*self.rule.insert_only, *groups, *(c for each in groups.values() for c in each)}
        return [column for column in self.scenario.columns if column not in apart]

    def some(self, db, oldest, newest):
        since, until = sorted(self.rng.randint(oldest, newest) for _ in range(2))
        by_default = self.rng.random() < 0.4
        until = newest if by_default else until
        self.as_of(db, self.rng.choice([since, until]))
        self.rng.choice([self.changes, self.cdc])(db, since, until, by_default)

    def everywhere(self, db, oldest):
        newest = self.past.last()
        for position in range(oldest, newest + 1):
            self.as_of(db, position)
            self.changes(db, max(position - 1, oldest), position)
            self.changes(db, self.rng.randint(oldest, position), position)
            self.cdc(db, max(position - self.rng.randint(1, 2), oldest), position)
        self.replay(db, oldest)
        for _ in range(3):
            self.versions(db)
