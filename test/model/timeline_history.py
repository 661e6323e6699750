"""A random history on a table that keeps it, with restores, savepoints and changes of columns."""
import itertools

import sql_types
from history import History, any_way, apply, send
from reads import Reads
from rules_model import Contents, Record
from support.session import literal
from timeline_model import Past
from timeline_reads import TimelineReads


class TimelineHistory(History):
    def __init__(self, scenario, script, db, defers, row_locks, partitioned, expires):
        super().__init__(scenario, script, db, defers, row_locks)
        self.partitioned, self.expires = partitioned, expires
        self.past = Past(self.rule, db.value("SELECT hudimerge.current_instant('t')"))
        self.timeline_reads = TimelineReads(scenario, self.past)
        self.oldest = 0  # the first position that clean-up must have kept
        self.pins = {}  # a savepoint's name -> its position
        self.snapshot_positions = {}
        self.names = (f"n{n}" for n in itertools.count())
        self.prepare_reads()
        self.actions.update({
            self.read: 2, self.read_history: 12, self.truncate: 1.5, self.restore: 4,
            self.add_column: 1, self.drop_column: 1, self.rewrite: 0.7, self.vacuum: 1,
            self.pin: 1 + 3 * expires, self.unpin: 0.5 + expires})

    def prepare_reads(self):
        self.reads = Reads(self.scenario)
        if self.partitioned:
            self.reads.all.remove(self.reads.copy_to)

    def finish(self):
        self.timeline_reads.everywhere(self.db, self.oldest)
        super().finish()
        self.cleaned_up()
        self.timeline_reads.everywhere(self.db, self.oldest)

    # The timeline

    def note_commit(self, action="write"):
        """Find the instant of the transaction that has just ended.  Gives its count of records."""
        new = self.db.rows(f"""
            SELECT instant, action, records FROM hudimerge.timeline('t')
            WHERE instant > {self.past.instant(self.past.last())} AND action <> 'compaction'""")
        if not new:
            assert not self.past.differing(self.past.contents(self.past.last()), self.committed)
            return 0
        [(instant, noted_action, records)] = new
        assert noted_action == action
        self.past.add(instant, self.committed)
        return records

    def arrive(self, changes):
        super().arrive(changes)
        records = self.note_commit()
        # A statement's row is one to three of the changes.
        assert sum(isinstance(change, Record) for change in changes) <= records
        assert records <= self.most_records(changes)

    def most_records(self, changes):
        return len(changes)

    def begin(self, client, **how):
        if not client.is_open:
            self.snapshot_positions[client] = self.past.last()
        super().begin(client, **how)

    def read_history(self, client):
        """A transaction sees the commits in its snapshot, and none of its own writes."""
        newest = self.snapshot_positions[client] if client.snapshot else self.past.last()
        if newest < self.oldest:
            return  # clean-up does not wait for old snapshots
        current = client.db.value("SELECT hudimerge.current_instant('t')")
        assert self.past.instant(newest) <= current
        assert newest == self.past.last() or current < self.past.instant(newest + 1)
        self.timeline_reads.some(client.db, self.oldest, newest)
        if not client.changes and newest == self.past.last():
            self.timeline_reads.versions(client.db)

    # Clean-up

    def cleaned_up(self):
        if self.expires:
            self.oldest = min([self.past.last(), *self.pins.values()])

    def compact(self, client):
        super().compact(client)
        self.cleaned_up()
        if self.oldest > 0 and not any(c.is_open for c in self.clients):
            too_old = self.past.instant(self.oldest - 1)
            assert self.db.sqlstate(f"SELECT hudimerge.cdc('t', {too_old})") == "55000"

    def pin(self, client):
        name, position = next(self.names), self.rng.randint(self.oldest, self.past.last())
        instant = self.past.instant(position)
        argument = "" if position == self.past.last() else f", {instant}"
        assert self.db.value(
            f"SELECT hudimerge.create_savepoint('t', '{name}'{argument})") == instant
        self.pins[name] = position

    def unpin(self, client):
        if self.pins:
            self.db.run(f"SELECT hudimerge.drop_savepoint('t', '{min(self.pins)}')")
            del self.pins[min(self.pins)]

    # Steps that need the table to themselves

    def maybe_send(self, contents):
        if self.rng.random() < 0.25:
            count = self.rng.choice([1, 20, 100])
            records = self.scenario.records(count)
            send(self.db, self.scenario, records, any_way(self.rng, count))
            apply(records, contents)
        return contents

    def replace_contents(self, action, replace):
        """Run a step in a transaction that may send records on both sides of it, or roll back."""
        self.end_transactions()
        self.db.run("BEGIN")
        contents = self.maybe_send(replace(self.maybe_send(self.committed.copy())))
        self.reads.whole(self.db, contents)
        if self.rng.random() < 0.15:
            self.db.run("ROLLBACK")
        else:
            self.db.run("COMMIT")
            self.committed = contents
        self.note_commit(action)

    def truncate(self, client):
        def replace(contents):
            self.db.run("TRUNCATE t")
            return Contents(self.rule)
        self.replace_contents("truncate", replace)

    def restore_to(self, position):
        def replace(contents):
            names = [literal(name) for name, pinned in self.pins.items() if pinned == position]
            instant = self.rng.choice([self.timeline_reads.spell(position), *names])
            count = self.db.value(f"SELECT hudimerge.restore('t', {instant})")
            assert count == len(self.past.differing(contents, self.past.contents(position)))
            return self.past.contents(position).copy()
        self.replace_contents("restore", replace)
        # Late records show whether the tombstones and column versions came back.
        if self.rng.random() < 0.7:
            self.upsert(self.clients[0])
            self.reads.whole(self.db, self.committed)

    def restore(self, client):
        self.end_transactions()
        undo = self.past.last()
        self.restore_to(self.rng.randint(self.oldest, undo))
        if self.rng.random() < 0.3:
            self.restore_to(undo)

    def columns_changed(self):
        self.scenario.columns = list(self.rule.types)
        self.committed.known_rows.clear()
        self.prepare_reads()

    def add_column(self, client):
        self.end_transactions()
        column = self.scenario.add(next(self.names), sql_types.PAYLOAD)
        sql_type = self.rule.types[column]
        default = self.rng.choice([None, sql_type.nth(0)])
        self.db.run(f"ALTER TABLE t ADD {column} {sql_type.declaration} DEFAULT {literal(default)}")
        if default is not None:
            self.rule.defaults[column] = default
        self.scenario.payload.append(column)
        self.past.add_column(column, default)
        self.columns_changed()

    def drop_column(self, client):
        if len(self.scenario.payload) > 1:
            self.end_transactions()
            column = self.scenario.payload.pop(self.rng.randrange(1, len(self.scenario.payload)))
            self.db.run(f"ALTER TABLE t DROP {column}")
            del self.rule.types[column]
            self.columns_changed()

    def rewrite(self, client):
        self.end_transactions()
        self.db.run("VACUUM FULL t")
