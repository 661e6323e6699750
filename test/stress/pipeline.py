"""Writers of every kind, and consumers of their history on the primary and on a standby.

The tables keep no history but for a savepoint, which follows the slowest consumer.  So clean-up
runs all the time, right behind them.
"""
import itertools
import random
import time
from collections import Counter

from support.consumer import Consumer

KEYS = 300
TABLES = ["mor", "cow", "parted"]

COLUMNS = "(id int PRIMARY KEY, ts int, a text, n int, gone boolean)"
RULE = """ordering = 'ts', partial_update = 'ignore_nulls', delete_column = 'gone',
          history_retention = '0 seconds', compact_after_records = 200"""
SCHEMA = f"""
    CREATE EXTENSION hudimerge;
    CREATE TABLE mor {COLUMNS} USING hudimerge WITH ({RULE});
    CREATE TABLE cow {COLUMNS} USING hudimerge WITH ({RULE}, table_type = 'cow');
    CREATE TABLE parted {COLUMNS} PARTITION BY HASH (id) USING hudimerge WITH ({RULE});
    CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1)
"""


class Pipeline:
    def __init__(self, rng, db):
        self.rng, self.numbers, self.done = rng, itertools.count(1), Counter()
        db.run(SCHEMA)
        self.on_primary = [Consumer(table) for table in TABLES]
        self.on_standby = [Consumer(table) for table in TABLES]
        for consumers in zip(self.on_primary, self.on_standby):
            start = db.value(f"SELECT hudimerge.create_savepoint('{consumers[0].table}', 'start')")
            for consumer in consumers:
                consumer.last = start

    def client(self, *actions):
        rng = random.Random(self.rng.random())

        def step(db):
            action = rng.choice(actions)
            action(db, rng, rng.choice(["mor", *TABLES]))
            self.done[action.__name__] += 1
        return step

    def steps(self):
        """One function for each of the primary's clients to repeat."""
        return [self.client(self.send), self.client(self.send),
                self.client(self.send, self.send, self.lock_rows, self.two_phase),
                self.client(self.compact, self.move_savepoint), self.reader(self.on_primary)]

    def reader(self, consumers):
        rng = random.Random(self.rng.random())

        def step(db):
            consumer = rng.choice(consumers)
            consumer.poll(db)
            if rng.random() < 0.2:
                consumer.check_as_of(db)
        return step

    def upsert(self, rng, table):
        txn, size = next(self.numbers), rng.choice([1, 1, 1, 5, 5, 80])
        return f"""
            INSERT INTO {table}
            SELECT ({rng.randrange(KEYS)} + g * 7) % {KEYS}, {txn // 10 + rng.randrange(30)},
                   CASE WHEN ({txn} + g) % 3 > 0 THEN 'a{txn}' END, {txn}, ({txn} + g) % 11 = 0
            FROM generate_series(1, {size}) g"""

    def row_locking(self, rng, table):
        first = rng.randrange(KEYS)
        chosen = f"id BETWEEN {first} AND {first + rng.randrange(6)}"
        return rng.choice([
            f"UPDATE {table} SET n = n + 1 WHERE {chosen}",
            f"DELETE FROM {table} WHERE {chosen}",
            f"SELECT FROM {table} WHERE {chosen} FOR UPDATE",
            f"INSERT INTO {table} VALUES ({first}, 0, 'new', 0) "
            f"ON CONFLICT (id) DO UPDATE SET n = {table}.n + 1"])

    def send(self, db, rng, table):
        db.run(self.upsert(rng, table))
        time.sleep(rng.uniform(0, 0.004))

    def begin(self, db, rng, table):
        level = rng.choice(["READ COMMITTED", "READ COMMITTED", "REPEATABLE READ"])
        db.run(f"BEGIN ISOLATION LEVEL {level}")
        for _ in range(rng.randint(1, 3)):
            statement = rng.choice([self.upsert, self.row_locking, self.row_locking])(rng, table)
            db.run(f"SAVEPOINT s; {statement}; {rng.choice(['RELEASE'] * 4 + ['ROLLBACK TO'])} s")

    def lock_rows(self, db, rng, table):
        self.begin(db, rng, table)
        db.run(rng.choice(["COMMIT"] * 6 + ["ROLLBACK"]))

    def two_phase(self, db, rng, table):
        self.begin(db, rng, table)
        db.run("PREPARE TRANSACTION 'slow'")
        time.sleep(rng.uniform(0, 0.03))
        db.run(f"{rng.choice(['COMMIT'] * 4 + ['ROLLBACK'])} PREPARED 'slow'")

    def compact(self, db, rng, table):
        time.sleep(rng.uniform(0, 0.1))
        db.run(rng.choice([f"SELECT hudimerge.compact('{table}')"] * 4 + ["VACUUM"]))

    def move_savepoint(self, db, rng, table):
        slowest = min(c.last for c in self.on_primary + self.on_standby if c.table == table)
        name = f"s{next(self.numbers)}"
        db.run(f"""
            SELECT hudimerge.create_savepoint('{table}', '{name}', {slowest});
            SELECT hudimerge.drop_savepoint(table_name, name) FROM hudimerge.savepoints
            WHERE table_name = '{table}'::regclass AND name <> '{name}'""")

    def settle(self, db, consumers):
        """After a crash: read up to the prepared transaction, if any, and then past it."""
        for consumer in consumers:
            consumer.poll(db)
        if db.rows("SELECT FROM pg_prepared_xacts"):
            db.run("COMMIT PREPARED 'slow'")
        for consumer in consumers:
            consumer.check_at_rest(db)
            db.assert_sound(consumer.table)

    def did_everything(self):
        consumers = self.on_primary + self.on_standby
        return len(self.done) == 5 and all(consumer.event_count for consumer in consumers)
