"""Prepared transactions, ended in any order, against a model that keeps every record."""
import contextlib
import itertools
import random
import time
from collections import Counter, defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.levels import set_for_good, tiny_thresholds
from support.seeds import seeds, steps, weighted
from support.session import assert_same_rows, values, with_clause

KEYS = range(24)
Row = namedtuple("Row", "id ts a b gone")

RULES = [{}, {"ordering": "ts"}, {"ordering": "ts", "on_tie": "first"},
         {"partial_update": "ignore_nulls"}, {"ordering": "ts", "partial_update": "ignore_nulls"},
         {"column_merge": "b:sum"}]


class Model:
    """Each key's records in arrival order, with the prepared transaction that each awaits."""

    def __init__(self, rule):
        self.rule, self.arrivals = rule, defaultdict(list)

    def send(self, rows, awaits=None):
        for row in rows:
            self.arrivals[row.id].append((row, awaits, False))

    def replace(self, key, row):
        self.arrivals[key] = [(row, None, True)] if row else []

    def end(self, name, commits):
        for key, records in self.arrivals.items():
            self.arrivals[key] = [(row, None if awaits == name else awaits, whole)
                                  for row, awaits, whole in records if commits or awaits != name]

    def holders(self, key):
        return {awaits for _, awaits, _ in self.arrivals[key] if awaits}

    def row(self, key):
        line = [(row, whole) for row, awaits, whole in self.arrivals[key] if not awaits]
        if "ordering" in self.rule:
            line = sorted(line[::-1] if "on_tie" in self.rule else line, key=lambda r: r[0].ts)
        merged = None
        for row, whole in line:
            if merged and "partial_update" in self.rule and not whole:
                row = row._replace(a=merged.a if row.a is None else row.a,
                                   b=merged.b if row.b is None else row.b)
            if merged and "column_merge" in self.rule and merged.b is not None:
                row = row._replace(b=merged.b + (row.b or 0))
            merged = None if row.gone else row
        return merged

    def rows(self):
        return [tuple(row) for key in KEYS if (row := self.row(key))]


class History:
    def __init__(self, database, rng, with_worker):
        self.database, self.rng, self.with_worker = database, rng, with_worker
        self.model, self.numbers = Model(rng.choice(RULES)), itertools.count(1)
        self.prepared = {}  # name -> whether it folded, and so shuts the gate
        self.locked, self.old_rows = None, None
        sessions = self.db, self.waiter, self.locker, self.old = [
            database.session() for _ in range(4)]
        settings = {**tiny_thresholds(rng), "hudimerge.prepared_patience": 0, "lock_timeout": "20s"}
        set_for_good(sessions, settings)
        for name, value in settings.items():
            self.db.run(f"ALTER DATABASE {database.name} SET {name} = '{value}'")
        options = {**self.model.rule, "delete_column": "gone", "auto_compact": with_worker,
                   "compact_after_records": 4}
        self.db.run("CREATE TABLE t (id int PRIMARY KEY, ts int, a int, b numeric, gone bool) "
                    f"USING hudimerge {with_clause(options)}")
        assert self.db.status("t", "merges_on_write_because") is None

    def gate_is_shut(self):
        return self.locked is not None or any(self.prepared.values())

    def free_keys(self):
        return [key for key in KEYS if not self.model.holders(key) and key != self.locked]

    def send(self):
        """Where the gate is shut an upsert folds, and would wait for a key that is held."""
        keys, rng, sent = self.free_keys() if self.gate_is_shut() else KEYS, self.rng, []
        for _ in range(rng.randint(1, 3) if keys else 0):
            rows = [Row(rng.choice(keys), rng.randrange(3), rng.choice([None, next(self.numbers)]),
                        rng.choice([None, next(self.numbers)]), rng.random() < 0.1)
                    for _ in range(rng.choice([1, 2, 6]))]
            ending = rng.choice(["RELEASE"] * 5 + ["ROLLBACK TO"])
            read = rng.choice(["", "SELECT count(*) FROM t;"])
            self.db.run(f"SAVEPOINT s; INSERT INTO t VALUES {values(rows)}; {read} {ending} s")
            sent += rows if ending == "RELEASE" else []
        return sent

    def upsert(self):
        self.db.run("BEGIN")
        self.model.send(self.send())
        self.db.run("COMMIT")

    def prepare(self):
        if len(self.prepared) == 4:
            return self.end()
        name = f"p{next(self.numbers)}"
        self.db.run("BEGIN")
        self.model.send(self.send(), name)
        self.db.run(f"PREPARE TRANSACTION '{name}'")
        self.prepared[name] = self.gate_is_shut()

    def end(self, name=None):
        if self.prepared:
            name, commits = name or self.rng.choice(list(self.prepared)), self.rng.random() < 0.7
            del self.prepared[name]
            self.db.run(f"{'COMMIT' if commits else 'ROLLBACK'} PREPARED '{name}'")
            self.model.end(name, commits)

    def bump(self, key):
        if row := self.model.row(key):
            self.model.replace(key, row._replace(a=(row.a or 0) + 1))

    def update(self):
        keys = [key for key in self.free_keys() if self.rng.random() < 0.5]
        self.db.run(f"UPDATE t SET a = coalesce(a, 0) + 1 WHERE id = ANY ('{{{str(keys)[1:-1]}}}')")
        for key in keys:
            self.bump(key)

    def delete(self):
        for key in [key for key in self.free_keys() if self.model.row(key)][:1]:
            self.db.run(f"DELETE FROM t WHERE id = {key}")
            self.model.replace(key, None)

    def wait(self):
        """ON CONFLICT waits for all who hold a key, and then works on what they left."""
        held = [key for key in KEYS if self.model.holders(key)]
        if not held:
            return
        key = self.rng.choice(held)
        started = self.database.start(f"INSERT INTO t VALUES ({key}, 1, 0, 0, false) ON CONFLICT "
                                      "(id) DO UPDATE SET a = coalesce(t.a, 0) + 1", self.waiter)
        for name in sorted(self.model.holders(key)):
            assert started.waits()
            self.end(name)
        assert started.result() == "INSERT 0 1"
        if self.model.row(key):
            self.bump(key)
        else:
            self.model.replace(key, Row(key, 1, 0, 0, False))

    def skip_locked(self):
        got = {key for key, in self.db.rows("SELECT id FROM t FOR UPDATE SKIP LOCKED")}
        free = {key for key in self.free_keys() if self.model.row(key)}
        assert got <= free if self.with_worker else got == free

    def lock(self):
        keys = [key for key in self.free_keys() if self.model.row(key)]
        if self.locked is not None:
            self.locker.run("COMMIT")
            self.locked = None
        elif keys and self.rng.random() < 0.3:
            self.locked = self.rng.choice(keys)
            self.locker.run(f"BEGIN; SELECT FROM t WHERE id = {self.locked} FOR UPDATE")

    def old_snapshot(self):
        if self.old_rows is None:
            self.old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
            self.old_rows = self.model.rows()
            return
        self.rng.choice([self.old.compact, self.old.merge_runs])("t")
        assert_same_rows(self.old.rows("TABLE t ORDER BY id"), self.old_rows, "an old snapshot")
        self.old.run("COMMIT")
        self.old_rows = None

    def compact(self):
        self.db.compact("t")

    def merge(self):
        self.db.merge_runs("t")

    def vacuum(self):
        self.db.run("VACUUM (TRUNCATE false) t, hudimerge.delta, hudimerge.commits")

    def step(self):
        weighted(self.rng, {self.upsert: 10, self.prepare: 8, self.end: 5, self.update: 3,
                            self.delete: 1, self.wait: 2, self.skip_locked: 2, self.lock: 2,
                            self.old_snapshot: 3, self.compact: 1 if self.with_worker else 5,
                            self.merge: 4, self.vacuum: 1})()
        self.check()

    def check(self):
        assert_same_rows(self.db.rows("TABLE t ORDER BY id"), self.model.rows(), "the rows")


@contextlib.contextmanager
def leaving_none_prepared(database):
    try:
        yield
    finally:
        for name, in database.watcher.rows("SELECT gid FROM pg_prepared_xacts"):
            database.watcher.run(f"ROLLBACK PREPARED '{name}'")


@pytest.mark.parametrize("with_worker", [False, True])
@pytest.mark.parametrize("seed", seeds(2))
def test_random_history(database, seed, with_worker):
    history = History(database, random.Random(seed * 2 + with_worker), with_worker)
    with leaving_none_prepared(database):
        for _ in range(steps(120)):
            history.step()
        history.locker.close()
        history.old.close()
        while history.prepared:
            history.end()
    history.compact()
    history.check()
    history.db.assert_sound("t")


@pytest.mark.parametrize("seed", seeds(1))
def test_racing_sessions_lose_no_addend(database, db, seed):
    for name, value in {**tiny_thresholds(random.Random(seed)),
                        "hudimerge.prepared_patience": seed % 3 * 5}.items():
        db.run(f"ALTER DATABASE {database.name} SET {name} = {value}")
    db.run("CREATE TABLE t (id int PRIMARY KEY, n numeric) USING hudimerge "
           "WITH (column_merge = 'n:sum', compact_after_records = 20)")
    db.run(f"INSERT INTO t SELECT g, 0 FROM generate_series(0, {KEYS[-1]}) g")
    assert db.status("t", "merges_on_write_because") is None

    def two_phase(session, rng):
        keys = rng.choices(KEYS, k=rng.choice([1, 5]))
        session.run(f"BEGIN; INSERT INTO t VALUES {values((key, 1) for key in keys)}")
        session.run(f"PREPARE TRANSACTION '{session.pid}'")
        time.sleep(rng.choice([0, 0, 0.01]))
        ending = rng.choice(["COMMIT"] * 3 + ["ROLLBACK"])
        session.run(f"{ending} PREPARED '{session.pid}'")
        return keys if ending == "COMMIT" else []

    def update(session, rng):
        time.sleep(rng.uniform(0, 0.02))
        session.run(f"UPDATE t SET n = n + 1 WHERE id = {(key := rng.choice(KEYS))}")
        return [key]

    def tidy(session, rng):
        time.sleep(rng.uniform(0, 0.02))
        session.run(rng.choice(["SELECT hudimerge.compact('t')", "SELECT hudimerge.merge_runs('t')",
                                "VACUUM (TRUNCATE false) t"]))
        return []

    def client(number, act, session):
        rng = random.Random(seed * 10 + number)
        session.run("SET lock_timeout = '20s'")
        return Counter(key for _ in range(steps(200)) for key in act(session, rng))

    with leaving_none_prepared(database), ThreadPoolExecutor(5) as pool:
        added = sum(pool.map(client, range(5), [two_phase] * 3 + [update, tidy],
                             [database.session() for _ in range(5)]), Counter())
    assert db.rows("TABLE t ORDER BY id") == [(key, added[key]) for key in KEYS]
    db.assert_sound("t")


# The isolation level, the statement, and its outcomes after a commit and after a rollback
WAITERS = [
    ("read committed", "UPDATE t SET n = n + 10 WHERE id = 1 RETURNING n", [(12,)], [(11,)]),
    ("read committed", "DELETE FROM t WHERE id = 1 RETURNING n", [(2,)], [(1,)]),
    ("read committed", "SELECT n FROM t WHERE id = 1 FOR SHARE", [(2,)], [(1,)]),
    ("read committed", "UPDATE t SET id = 3 WHERE id = 2", "23505", "UPDATE 1"),
    ("read committed", "INSERT INTO t VALUES (3, 0) ON CONFLICT DO NOTHING",
     "INSERT 0 0", "INSERT 0 1"),
    ("read committed", "MERGE INTO t USING (VALUES (3)) s (k) ON id = k "
     "WHEN NOT MATCHED THEN INSERT VALUES (k, 0)", "23505", "MERGE 1"),
    ("repeatable read", "UPDATE t SET n = 0 WHERE id = 1", "40001", "UPDATE 1"),
    ("serializable", "INSERT INTO t VALUES (1, 0)", "40001", "INSERT 0 1")]


def test_statements_wait_for_a_held_key(database, db):
    waiter = database.session()
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int) USING hudimerge WITH (auto_compact = off)")
    for level, statement, *outcomes in WAITERS:
        waiter.run(f"SET default_transaction_isolation = '{level}'")
        for ending, expected in zip(["COMMIT", "ROLLBACK"], outcomes):
            db.run("TRUNCATE t; INSERT INTO t VALUES (1, 1), (2, 1)")
            db.compact("t")
            with leaving_none_prepared(database):
                db.run("BEGIN; INSERT INTO t VALUES (1, 2), (3, 2); PREPARE TRANSACTION 'p'")
                started = database.start(statement, waiter)
                assert started.waited, statement
                db.run(f"{ending} PREPARED 'p'")
            assert started.result() == expected, f"{statement}, after {ending}"


@pytest.mark.parametrize("columns, options, before", [
    ("", ", history_retention = '1 day'", ""),
    (", serial int GENERATED ALWAYS AS IDENTITY UNIQUE", ", insert_only = serial", ""),
    ("", "", "SELECT FROM t WHERE id = 2 FOR UPDATE; SAVEPOINT s; ROLLBACK TO s;"),
    ("", "", "SELECT hudimerge.compact('t');")], ids=["history", "identity", "locker", "compactor"])
def test_where_it_folds_an_upsert_waits(database, db, columns, options, before):
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, n int{columns}) USING hudimerge "
           f"WITH (auto_compact = off{options}); INSERT INTO t VALUES (2, 0)")
    assert db.status("t", "merges_on_write_because") is None
    with leaving_none_prepared(database):
        db.run(f"BEGIN; {before} INSERT INTO t VALUES (1, 1); PREPARE TRANSACTION 'p'")
        started = database.start("INSERT INTO t VALUES (1, 2)")
        assert started.waited
        db.run("COMMIT PREPARED 'p'")
    assert started.result() == "INSERT 0 1"
    assert db.rows("SELECT id, n FROM t ORDER BY id") == [(1, 2), (2, 0)]
