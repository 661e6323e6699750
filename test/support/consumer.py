"""A consumer of a table's history, as the manual describes one.  The table's key is id."""


class Consumer:
    """Keeps two replicas, one from cdc() and one from changes(), and checks each event."""

    def __init__(self, table):
        self.table, self.last = table, 0
        self.from_cdc, self.from_changes = {}, {}
        self.event_count = 0

    def poll(self, db):
        """Take what is new.  Each statement has its own snapshot, and a failure changes nothing."""
        until = db.value(f"SELECT hudimerge.current_instant('{self.table}')")
        if until <= self.last:
            return []
        span = f"{self.last}, {until}"
        events = db.rows("SELECT instant, op, before, after "
                         f"FROM hudimerge.cdc('{self.table}', {span})")
        rows = self.rows(db, f"hudimerge.changes(NULL::{self.table}, {span})")

        instants = [self.last + 1, *(event[0] for event in events), until]
        assert instants == sorted(instants)
        seen = set()
        for instant, op, before, after in events:
            key = (before or after)["id"]
            assert (instant, key) not in seen and before != after, (instant, op, before, after)
            seen.add((instant, key))
            assert op == ("i" if before is None else "d" if after is None else "u")
            had = self.from_cdc.pop(key, None)
            assert had == before, f"{self.table} ({span}): {had}, then {instant} {before} {after}"
            if after:
                self.from_cdc[key] = after
        # changes() gives no deletes: a key that has changed and is not among its rows is gone.
        changed = {key for _, key in seen}
        assert rows.keys() <= changed, (self.table, span, rows.keys() - changed)
        for key in changed:
            self.from_changes.pop(key, None)
        self.from_changes.update(rows)
        self.assert_equals(self.from_cdc)
        self.last = until
        self.event_count += len(events)
        return events

    def rows(self, db, source):
        rows = [row for (row,) in db.rows(f"SELECT to_jsonb(r) FROM {source} r")]
        by_key = {row["id"]: row for row in rows}
        assert len(by_key) == len(rows), source
        return by_key

    def assert_equals(self, want):
        for replica in self.from_cdc, self.from_changes:
            wrong = [(replica.get(key), want.get(key)) for key in replica.keys() | want.keys()
                     if replica.get(key) != want.get(key)]
            assert not wrong, f"{self.table} at {self.last}: {wrong[:5]}"

    def check_as_of(self, db):
        if self.last:
            self.assert_equals(self.rows(db, f"hudimerge.as_of(NULL::{self.table}, {self.last})"))

    def check_at_rest(self, db):
        """Once nobody writes, the replicas equal the table."""
        events = self.poll(db)
        self.assert_equals(self.rows(db, self.table))
        return events
