"""A random history of several sessions on the table t, followed step by step in the model.

One thread drives every session, so a step is taken only if the contract says that it does not
wait.  A step that waits all the same fails on lock_timeout.
"""
from reads import Reads
from rules_model import Contents, Record
from support.levels import set_for_good, tiny_thresholds
from support.seeds import weighted
from support.session import assert_same_rows, literal, values


def send(db, scenario, records, way):
    """Send records to t, and check that the command counts each of them."""
    listed = scenario.prepare_to_send(db, records)
    rows = scenario.tuples((record.row for record in records), listed)
    columns = ", ".join(listed)
    t = "t" if listed == scenario.columns else f"t ({columns})"
    if way == "single":
        count = sum(db.run(f"INSERT INTO {t} VALUES {values([row])}").rowcount for row in rows)
    elif way == "values":
        count = db.run(f"INSERT INTO {t} VALUES {values(rows)}").rowcount
    elif way == "returning":
        query = f"INSERT INTO {t} VALUES {values(rows)} RETURNING {scenario.as_text('t', listed)}"
        count = len(returned := db.rows(query))
        unions = [c for c, how in scenario.rule.column_merge.items() if how == "union"]
        assert unions or scenario.reports_outcome or returned == rows
    elif way == "copy":
        count = db.copy_in(t, rows).rowcount
    else:
        # The long values arrive as pointers into a TOAST table that is then dropped.
        db.run(f"CREATE TEMP TABLE source ({scenario.definitions()}, n int)")
        db.copy_in(f"source ({columns}, n)", [(*row, n) for n, row in enumerate(rows)])
        count = db.run(f"INSERT INTO {t} SELECT {columns} FROM source ORDER BY n").rowcount
        db.run("DROP TABLE source")
    assert count == len(rows)


def any_way(rng, count):
    ways = {"values": 3, "copy": 3, "select": 1, "returning": 1, "single": 3 * (count <= 30)}
    return weighted(rng, ways)


class Client:
    """A session, and what its open transaction has done."""

    def __init__(self, db):
        self.db = db
        self.reset()

    def reset(self):
        self.is_open = False
        self.snapshot = None  # the contents that a REPEATABLE READ transaction sees
        self.outdated = set()  # the keys written since that snapshot
        self.changes = []  # a Record that was sent, or a key whose past was dropped
        self.savepoints = []  # lengths of self.changes
        self.keys = set()
        self.locks_rows = False  # if so, it may hold a lock on any of self.keys


def apply(changes, contents):
    for change in changes:
        contents.send(change) if isinstance(change, Record) else contents.forget(change)
    return contents


class History:
    def __init__(self, scenario, script, db, defers, row_locks):
        self.scenario, self.rule, self.rng = scenario, scenario.rule, scenario.rng
        self.db, self.defers = db, defers
        self.committed = Contents(self.rule)
        self.reads = Reads(scenario)
        self.clients = [Client(script.session(name)) for name in "abc"[:self.rng.randint(1, 3)]]
        self.numbers = {scenario.key(number): number for number in range(scenario.key_count)}
        self.actions = {
            self.upsert: 30, self.delete_event: 4 * scenario.allows_deletes, self.failed_batch: 2,
            self.begin: 9, self.commit: 8, self.rollback: 2, self.savepoint: 4,
            self.rollback_to: 3, self.release: 1, self.read: 12, self.compact: 6,
            self.abandoned_compaction: 1, self.vacuum: 2, self.set_work_mem: 2, self.truncate: 0.5}
        if row_locks:
            self.actions.update({self.update: 6, self.delete: 3, self.overwrite: 3,
                                 self.change_key: 1.5, self.lock: 1})

    def cross_levels(self):
        sessions = [self.db, *(client.db for client in self.clients)]
        set_for_good(sessions, tiny_thresholds(self.rng))
        if self.rng.random() < 0.5:
            set_for_good(sessions, {"work_mem": "64kB", "maintenance_work_mem": "1MB"})
        self.actions.update({self.merge_runs: 16, self.merge_in_transaction: 3, self.compact: 2,
                             self.overtake: 2})

    def play(self, steps):
        for _ in range(steps):
            weighted(self.rng, self.actions)(self.rng.choice(self.clients))
        self.end_transactions()
        self.finish()

    def end_transactions(self):
        while still_open := [client for client in self.clients if client.is_open]:
            self.commit(self.rng.choice(still_open))

    def finish(self):
        self.reads.check(self.db, self.committed, len(self.reads.all))
        self.db.assert_sound("t")
        self.db.compact("t")
        assert self.db.status("t", "pending_records") == 0
        base = f"SELECT {self.scenario.as_text('t')} FROM hudimerge.read_optimized(NULL::t) t"
        self.reads.compare(self.db, base, self.committed.rows())
        self.reads.check(self.db, self.committed, 3)
        self.db.assert_sound("t")

    # What each client sees, and may do without waiting

    def seen_by(self, client):
        start = client.snapshot or self.committed
        return apply(client.changes, start.copy()) if client.changes else start

    def locked_against(self, client):
        return set().union(*(c.keys for c in self.clients if c is not client and c.locks_rows))

    def numbers_without(self, keys):
        return [number for key, number in self.numbers.items() if key not in keys]

    def may_upsert(self, client):
        # A merge on write with a row that is newer than the snapshot may fail to serialize.
        deferred = self.defers and not client.locks_rows
        outdated = set() if deferred else client.outdated
        return self.numbers_without(self.locked_against(client) | outdated)

    def number_to_lock(self, client):
        """A key's number, if the client can lock that key and those it has sent records for."""
        barred = self.locked_against(client) | client.outdated
        if client.keys & barred:
            return None
        return self.rng.choice(self.numbers_without(barred) or [None])

    def keys_in(self, changes):
        return {self.rule.key_of(c.row) if isinstance(c, Record) else c for c in changes}

    def arrive(self, changes):
        apply(changes, self.committed)
        for client in self.clients:
            if client.snapshot:
                client.outdated |= self.keys_in(changes)

    def did(self, client, changes, locked=None):
        if not client.is_open:
            self.arrive(changes)
            return
        client.changes += changes
        client.keys |= self.keys_in(changes) | set(locked or [])
        client.locks_rows |= locked is not None or not self.defers

    # Records

    def upsert(self, client):
        if numbers := self.may_upsert(client):
            large = 3 if self.scenario.key_count > 100 else 0.15
            count = weighted(self.rng, {1: 5, 3: 5, 20: 3, 200: 1, 1500: large})
            records = self.scenario.records(count, numbers)
            way = any_way(self.rng, count)
            for statement in [[record] for record in records] if way == "single" else [records]:
                send(client.db, self.scenario, statement, way)
                self.did(client, statement)

    def delete_event(self, client):
        if numbers := self.may_upsert(client):
            fields, record = self.scenario.delete_event(self.rng.choice(numbers))
            client.db.run(f"SELECT hudimerge.delete_event('t', {literal(fields)})")
            self.did(client, [record])

    def burst(self, client):
        """So many versions of a key or two, in separate batches, that a reader thins them."""
        if not client.is_open and (numbers := self.may_upsert(client)):
            records = self.scenario.records(self.rng.choice([40, 300]), numbers[:2])
            send(client.db, self.scenario, records, "single")
            self.did(client, records)

    def failure(self, client, statement):
        """The SQLSTATE of a statement that should fail, and that leaves the transaction usable."""
        if client.is_open:
            client.db.run("SAVEPOINT attempt")
        sqlstate = client.db.sqlstate(statement)
        if client.is_open:
            client.db.run("ROLLBACK TO attempt; RELEASE attempt")
        return sqlstate

    def failed_batch(self, client):
        """A NULL key in the last record takes the whole statement with it."""
        if numbers := self.may_upsert(client):
            rows = [r.row for r in self.scenario.records(self.rng.choice([2, 200]), numbers)]
            rows[-1][self.rng.choice(self.rule.key)] = None
            statement = ("INSERT INTO t OVERRIDING SYSTEM VALUE "
                         f"VALUES {values(self.scenario.tuples(rows))}")
            assert self.failure(client, statement) == "23502"

    # Statements that lock rows

    def replaced_by(self, row):
        return [self.rule.key_of(row), Record(row, whole=True)]

    def stale_action(self, old, new):
        if old and self.rule.lowers_ordering(old, new):
            return self.scenario.options.get("on_stale_update", "apply")
        return "apply"

    def write_row(self, client, statement, key, old, new, counts=True):
        action = self.stale_action(old, new)
        if action == "error":
            assert self.failure(client, statement) == "23514"
        elif action == "skip" and self.scenario.moves(old, new):
            assert self.failure(client, statement) == "0A000"
        else:
            count = client.db.run(statement).rowcount
            assert action == "skip" or count == counts
        self.did(client, self.replaced_by(new) if counts and action == "apply" else [], [key])

    def update(self, client):
        if (number := self.number_to_lock(client)) is None:
            return
        key, drawn = self.scenario.key(number), self.scenario.whole_row(number)
        settable = [c for c in drawn if c not in (*self.rule.key, *self.scenario.generated)]
        chosen = {c: drawn[c] for c in self.rng.sample(settable, min(2, len(settable)))}
        assignments = ", ".join(f"{c} = {literal(value)}" for c, value in chosen.items())
        old = self.seen_by(client).row(key)
        self.write_row(client, f"UPDATE t SET {assignments} WHERE {self.scenario.key_is(drawn)}",
                       key, old, {**(old or drawn), **chosen}, counts=old is not None)

    def overwrite(self, client):
        """ON CONFLICT or MERGE, which write the row whether or not the key has one."""
        if (number := self.number_to_lock(client)) is None:
            return
        key, new = self.scenario.key(number), self.scenario.whole_row(number)
        old = self.seen_by(client).row(key)
        if old is None and "on_stale_update" in self.scenario.options:
            return  # whether a tombstone makes an insertion stale is not defined
        row = values(self.scenario.tuples([new]))
        chosen = {c: value for c, value in new.items() if c not in self.scenario.generated}
        assignments = ", ".join(f"{c} = {literal(value)}" for c, value in chosen.items())
        insertion = f"OVERRIDING SYSTEM VALUE VALUES {row}"
        on_conflict = (f"INSERT INTO t {insertion} ON CONFLICT ({self.scenario.key_list()}) "
                       f"DO UPDATE SET {assignments}")
        merge = (f"MERGE INTO t USING (SELECT) s ON {self.scenario.key_is(new)} WHEN MATCHED THEN "
                 f"UPDATE SET {assignments} WHEN NOT MATCHED THEN INSERT {insertion}")
        statement = merge if self.scenario.key_is_global else self.rng.choice([on_conflict, merge])
        self.write_row(client, statement, key, old, {**(old or new), **chosen})

    def change_key(self, client):
        numbers = {self.number_to_lock(client), self.number_to_lock(client)} - {None}
        if len(numbers) < 2:
            return
        source, target = map(self.scenario.key_columns, numbers)
        keys = [self.rule.key_of(source), self.rule.key_of(target)]
        old, occupant = map(self.seen_by(client).row, keys)
        assignments = ", ".join(f"{c} = {literal(value)}" for c, value in target.items())
        statement = f"UPDATE t SET {assignments} WHERE {self.scenario.key_is(source)}"
        changes = []
        if old and occupant:
            assert self.failure(client, statement) == "23505"
        else:
            assert client.db.run(statement).rowcount == bool(old)
            changes = [keys[0], *self.replaced_by({**old, **target})] if old else []
        self.did(client, changes, keys)

    def on_one_row(self, client, template, deletes=False):
        """Run a statement that returns the row it locks."""
        if (number := self.number_to_lock(client)) is None:
            return
        key = self.scenario.key(number)
        old = self.seen_by(client).row(key)
        statement = template.format(where=self.scenario.key_is(self.scenario.key_columns(number)),
                                    columns=self.scenario.as_text("t"))
        self.reads.compare(client.db, statement, [old] * bool(old))
        self.did(client, [key] if old and deletes else [], [key])

    def delete(self, client):
        self.on_one_row(client, "DELETE FROM t WHERE {where} RETURNING {columns}", deletes=True)

    def lock(self, client):
        """A lock changes no row, so it leaves the key's past as it is."""
        strength = self.rng.choice(["UPDATE", "NO KEY UPDATE", "SHARE", "KEY SHARE"])
        self.on_one_row(client, "SELECT {columns} FROM t WHERE {where} FOR " + strength)

    # Transactions

    def begin(self, client, repeatable=0.35):
        if client.is_open:
            return
        client.is_open = True
        if self.rng.random() < repeatable:
            client.db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
            client.snapshot = self.committed.copy()
        else:
            client.db.run("BEGIN")

    def commit(self, client):
        if not client.is_open or client.keys & self.locked_against(client):
            return
        if client.keys & client.outdated and any(c.locks_rows for c in self.clients):
            return  # it would merge on write: see may_upsert
        client.db.run("COMMIT")
        self.arrive(client.changes)
        client.reset()

    def rollback(self, client):
        if client.is_open:
            client.db.run("ROLLBACK")
            client.reset()

    def savepoint(self, client):
        if client.is_open:
            client.db.run("SAVEPOINT s")
            client.savepoints.append(len(client.changes))

    def rollback_to(self, client):
        if client.savepoints:
            client.db.run("ROLLBACK TO s")
            del client.changes[client.savepoints[-1]:]

    def release(self, client):
        if client.savepoints:
            client.db.run("RELEASE s")
            client.savepoints.pop()

    # Steps that change no row

    def read(self, client):
        self.reads.check(client.db, self.seen_by(client), 2)

    def compact(self, client):
        self.db.compact("t")
        if self.rng.random() < 0.3:
            self.db.assert_sound("t")

    def abandoned_compaction(self, client):
        self.db.run("BEGIN")
        self.db.compact("t")
        self.reads.whole(self.db, self.committed)
        self.reads.whole(client.db, self.seen_by(client))
        self.db.run("ROLLBACK")

    def overtake(self, client):
        """A transaction writes a row after several epochs have passed since its snapshot."""
        others = [other for other in self.clients if other is not client and not other.is_open]
        self.begin(client, repeatable=1)
        for _ in range(3):
            self.rng.choice([self.compact, self.merge_runs])(client)
            if others:
                self.upsert(others[0])
            (self.update if self.update in self.actions else self.upsert)(client)
        self.reads.in_index_order(client.db, self.seen_by(client))

    def merge_runs(self, client):
        """A merge changes neither a row's xmin nor the timeline."""
        queries = [f"SELECT xmin::text, {self.scenario.as_text('t', self.rule.key)} FROM t"]
        if "history_retention" in self.scenario.options:
            queries.append("SELECT * FROM hudimerge.timeline('t')")
        before = [self.db.rows(query) for query in queries]
        self.db.merge_runs("t")
        for query, rows in zip(queries, before):
            assert_same_rows(self.db.rows(query), rows, query)
        self.reads.check(client.db, self.seen_by(client), 1)
        if self.rng.random() < 0.3:
            self.db.assert_sound("t")

    def merge_in_transaction(self, client):
        """Among a client's own writes, or under its old snapshot.  The lock must not stay."""
        self.begin(client)
        client.db.run("SAVEPOINT merging")
        client.db.merge_runs("t")
        self.read(client)
        self.reads.whole(self.db, self.committed)
        if self.rng.random() < 0.6:
            self.upsert(client)
            self.commit(client)
            self.rollback(client)
        else:
            client.db.run("ROLLBACK TO merging; RELEASE merging")
        self.read(client)

    def vacuum(self, client):
        self.db.run(self.rng.choice(["VACUUM (TRUNCATE off) t", "ANALYZE t"]))

    def set_work_mem(self, client):
        client.db.run(f"SET work_mem = '{self.rng.choice(['64kB', '64kB', '4MB'])}'")

    def truncate(self, client):
        if not any(c.is_open for c in self.clients):
            self.db.run("TRUNCATE t")
            self.committed = Contents(self.rule)
