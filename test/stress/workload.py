"""Concurrent clients whose every commit can be accounted for.

Each transaction also adds a row to the heap table journal.  In any snapshot, and after any crash,
the journal says which transactions committed, and so what the hudimerge tables must hold:

events    event time, with delete events and partial records: equal to the same rules in plain SQL
counters  upserts and UPDATEs both add to a sum: no addition is lost or made twice
latest    commit time: each transaction writes all the keys, so they all show the same one

Meanwhile an administrator reindexes, rewrites, builds indexes, changes layouts, and splits
partitions off parted, which is sent the same records as events.
"""
import itertools
import random
from collections import Counter

from support import plans

KEYS = 1500
COUNTERS = 40
MOST_PARTITIONS = 40

SCHEMA = f"""
    CREATE EXTENSION hudimerge;
    CREATE EXTENSION amcheck;
    CREATE TABLE journal (txn int PRIMARY KEY, kind text, first int, size int, stamp int);
    CREATE TABLE events (id int PRIMARY KEY, ts bigint, txn int, a text, gone boolean)
        USING hudimerge WITH (ordering = 'ts', partial_update = 'ignore_nulls',
                              delete_column = 'gone', compact_after_records = 1000);
    CREATE INDEX ON events (txn);
    CREATE TABLE parted (LIKE events INCLUDING ALL) PARTITION BY RANGE (id) USING hudimerge;
    CREATE TABLE rest PARTITION OF parted DEFAULT;
    CREATE TABLE counters (id int PRIMARY KEY, n numeric)
        USING hudimerge WITH (column_merge = 'n: sum', compact_after_records = 500);
    INSERT INTO counters SELECT generate_series(0, {COUNTERS} - 1), 0;
    CREATE TABLE latest (id int PRIMARY KEY, txn int)
        USING hudimerge WITH (compact_after_records = 500);

    -- What the journal's rows stand for.  No two records of a key have the same ts.
    CREATE VIEW event_records AS
        SELECT txn, (first + g * 7) % {KEYS} AS id, stamp * 10000000::bigint + txn AS ts,
               CASE WHEN (txn + g) % 3 > 0
                    THEN repeat(md5(txn::text), CASE WHEN g = 9 THEN 300 ELSE 1 END) END AS a,
               (txn + g) % 11 = 0 AS gone
        FROM journal, generate_series(0, size - 1) g WHERE kind = 'events';
    CREATE VIEW additions AS
        SELECT txn, (first + g) % {COUNTERS} AS id, 1 AS n
        FROM journal, generate_series(0, size - 1) g WHERE kind = 'counters';

    -- The journal is summed up into these after each crash, so that checks stay quick.
    CREATE TABLE old_events (LIKE event_records);
    CREATE TABLE old_additions (id int, n numeric);
    CREATE VIEW all_events AS TABLE event_records UNION ALL TABLE old_events;
    CREATE VIEW expected_counters AS
        SELECT id, sum(n) AS n
        FROM (SELECT id, n FROM additions UNION ALL TABLE old_additions) s GROUP BY id;
    INSERT INTO old_additions TABLE counters;
    CREATE VIEW expected_events AS
        SELECT id, max(ts) AS ts, (array_agg(txn ORDER BY ts DESC))[1] AS txn,
               (array_agg(a ORDER BY ts DESC) FILTER (WHERE a IS NOT NULL))[1] AS a
        FROM (SELECT *, max(ts) FILTER (WHERE gone) OVER (PARTITION BY id) AS deleted_at
              FROM all_events) s
        WHERE ts > coalesce(deleted_at, -1) GROUP BY id;
"""

# Of a key's records, only the last delete, the last record and the last with an a can matter.
SUM_UP = """
    CREATE TEMP TABLE kept_events AS
        SELECT DISTINCT ON (id, gone, a IS NULL) * FROM all_events
        ORDER BY id, gone, a IS NULL, ts DESC;
    CREATE TEMP TABLE kept_additions AS TABLE expected_counters;
    TRUNCATE journal, old_events, old_additions;
    INSERT INTO old_events TABLE kept_events;
    INSERT INTO old_additions TABLE kept_additions
"""


def difference(got, want):
    return f"""
        WITH got AS ({got}), want AS ({want})
        (SELECT 'unexpected', left(s::text, 80) FROM (TABLE got EXCEPT ALL TABLE want) s LIMIT 5)
        UNION ALL
        (SELECT 'absent', left(s::text, 80) FROM (TABLE want EXCEPT ALL TABLE got) s LIMIT 5)"""


# Each returns no row, under any snapshot.
INVARIANTS = [
    difference("SELECT id, ts, txn, a FROM parted", "TABLE expected_events"),
    difference("SELECT id, ts, txn, a FROM events", "TABLE expected_events"),
    difference("SELECT id, txn FROM events WHERE txn > 0", "SELECT id, txn FROM expected_events"),
    difference("SELECT * FROM counters WHERE id >= 0", "TABLE expected_counters"),
    "SELECT array_agg(txn) FROM latest HAVING count(DISTINCT txn) > 1 OR count(*) NOT IN (0, 8)",
]

TABLES = ["events", "parted", "counters", "latest"]
STORAGE = [f"hudimerge.{name}" for name in ("delta", "blocks", "commits", "marks", "generations")]

# What a crash or a deadlock leaves of a concurrent build, and the index that build_index() makes
LEFTOVERS = """
    SELECT indexrelid::regclass::text FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE (NOT indisvalid OR relname LIKE 'extra%') AND NOT relispartition AND relkind = 'i'
"""


class Workload:
    def __init__(self, rng):
        self.rng = rng
        self.numbers = itertools.count(1)
        self.clock = itertools.count()
        self.done = Counter()
        self.acknowledged, self.rolled_back = set(), set()
        self.latest_spans = {}  # txn -> when its COMMIT was sent, and when it was acknowledged
        self.last_latest = None

    def steps(self):
        """One function for each client to repeat."""
        def client(*actions):
            rng = random.Random(self.rng.random())

            def step(db):
                action = rng.choice(actions)
                action(db, rng)
                self.done[action.__name__] += 1
            return step
        writes = self.send_events, self.send_events, self.add, self.overwrite
        return [client(*writes), client(*writes), client(*writes),
                client(self.update, self.mix, self.send_events), client(self.read),
                client(self.compact),
                client(self.reindex, self.reindex, self.rewrite, self.build_index,
                       self.repartition, self.change_layout)]

    def transaction(self, db, rng, kind, size, statements, level="READ COMMITTED"):
        txn = next(self.numbers)
        stamp = txn // 20 + rng.randrange(30)
        db.run(f"BEGIN ISOLATION LEVEL {level}; INSERT INTO journal "
               f"VALUES ({txn}, '{kind}', {rng.randrange(KEYS)}, {size}, {stamp})")
        for statement in statements:
            db.run(statement.format(txn=txn))
        if rng.random() < 0.1:
            self.rolled_back.add(txn)
            db.run("ROLLBACK")
            return
        span = self.latest_spans if kind == "latest" else {}
        span[txn] = [next(self.clock), float("inf")]
        db.run("COMMIT")
        span[txn][1] = next(self.clock)
        self.acknowledged.add(txn)

    def send_events(self, db, rng):
        send, send_parted = (
            f"INSERT INTO {table} SELECT id, ts, txn, a, gone FROM event_records "
            "WHERE txn = {txn}"
            for table in ("events", "parted"))
        undone = "SAVEPOINT s; INSERT INTO events VALUES (1, 9e18, 0); ROLLBACK TO s"
        self.transaction(db, rng, "events", rng.choice([1, 1, 5, 20, 300]),
                         rng.choice([[send], [send + " AND id < 700", undone, send]])
                         + [send_parted])

    def add(self, db, rng):
        self.transaction(db, rng, "counters", rng.choice([1, 3, 100]),
                         ["INSERT INTO counters SELECT id, n FROM additions WHERE txn = {txn}"])

    def update(self, db, rng):
        chosen = "SELECT id FROM additions WHERE txn = {txn}"
        statement = rng.choice([
            f"UPDATE counters SET n = n + 1 WHERE id IN ({chosen})",
            f"MERGE INTO counters c USING ({chosen}) s ON c.id = s.id "
            "WHEN MATCHED THEN UPDATE SET n = n + 1",
            f"INSERT INTO counters {chosen} ON CONFLICT (id) DO UPDATE SET n = counters.n + 1"])
        level = rng.choice(["READ COMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
        self.transaction(db, rng, "counters", rng.choice([1, 3]), [statement], level)

    def mix(self, db, rng):
        """Upserts on both sides of row locks, in all the tables."""
        add = "INSERT INTO counters SELECT id, n FROM additions WHERE txn = {txn} AND id % 2 = "
        self.transaction(db, rng, "counters", 4, [
            add + "0", f"SELECT FROM counters WHERE id = {rng.randrange(COUNTERS)} FOR UPDATE",
            f"SELECT FROM events WHERE id = {rng.randrange(KEYS)} FOR UPDATE",
            f"UPDATE latest SET txn = txn WHERE id = {rng.randrange(8)}", add + "1"])

    def overwrite(self, db, rng):
        keys = rng.sample(range(8), 8)
        self.transaction(db, rng, "latest", 0, [
            "INSERT INTO latest VALUES " + ", ".join(f"({key}, {{txn}})" for key in part)
            for part in (keys[:1], keys[1:])])

    def read(self, db, rng):
        settings = rng.choice([{}, plans.SEQUENTIAL, plans.INDEX_ONLY, plans.BITMAP])
        db.run("; ".join(["RESET ALL", *(f"SET {name} = {v}" for name, v in settings.items())]))
        wrong = db.rows(invariant := rng.choice(INVARIANTS))
        assert wrong == [], f"{wrong} from {invariant} under {settings}"

    def compact(self, db, rng):
        db.run(f"SELECT pg_sleep({rng.uniform(0, 0.15)})")
        db.run(rng.choice(["SELECT hudimerge.compact('{}')"] * 4 + ["VACUUM {}"])
               .format(rng.choice(TABLES)))

    def drop_leftovers(self, db):
        for (index,) in db.rows(LEFTOVERS):
            db.run(f"DROP INDEX {index}")

    def reindex(self, db, rng):
        self.drop_leftovers(db)
        db.run(f"REINDEX TABLE CONCURRENTLY {rng.choice(TABLES + STORAGE)}")

    def rewrite(self, db, rng):
        db.run(f"SELECT pg_sleep({rng.uniform(0, 0.1)})")
        db.run(f"VACUUM FULL {rng.choice(TABLES + STORAGE)}")

    def build_index(self, db, rng):
        self.drop_leftovers(db)
        definition = rng.choice(["events (txn)", "events USING brin (ts)", "counters (n)"])
        db.run(f"CREATE INDEX {rng.choice(['', 'CONCURRENTLY'])} extra ON {definition}")

    def change_layout(self, db, rng):
        """Through the other one, and back.  A crash in between leaves it there for a while."""
        table = rng.choice(TABLES)
        other = {"heap": "sorted", "sorted": "heap"}[db.status(table, "base_layout")]
        db.run(f"ALTER TABLE {table} SET (base_layout = {other})")
        db.compact(table)
        db.run(f"ALTER TABLE {table} RESET (base_layout)")

    def repartition(self, db, rng):
        """Give a deleted key a partition of its own, or take a partition out and put it back."""
        db.run("BEGIN; LOCK parted")
        partitions = db.rows("""
            SELECT relname, pg_get_expr(relpartbound, oid) FROM pg_class
            WHERE relispartition AND relkind = 'r' ORDER BY 1""")
        deleted = db.rows("""
            SELECT id FROM all_events WHERE to_regclass('part' || id) IS NULL
            EXCEPT SELECT id FROM parted ORDER BY 1 LIMIT 1""")
        if deleted and len(partitions) < MOST_PARTITIONS and rng.random() < 0.5:
            [(key,)] = deleted
            db.run(f"CREATE TABLE part{key} PARTITION OF parted "
                   f"FOR VALUES FROM ({key}) TO ({key + 1})")
        else:
            name, bounds = rng.choice(partitions)
            db.run(f"ALTER TABLE parted DETACH PARTITION {name}")
            db.run(f"ALTER TABLE parted ATTACH PARTITION {name} {bounds}")
        db.run("COMMIT")

    def check(self, db):
        self.drop_leftovers(db)
        committed = {txn for (txn,) in db.rows("SELECT txn FROM journal")}
        assert self.acknowledged <= committed and not self.rolled_back & committed
        for invariant in INVARIANTS:
            wrong = db.rows(invariant)
            assert wrong == [], f"{wrong} from {invariant}"
        self.check_last_commit_won(db, committed)
        for table in TABLES:
            db.assert_sound(table)
            db.assert_indexes_sound(table)
        db.run("""
            SELECT bt_index_check(indexrelid, heapallindexed => true)
            FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = c.relam
            WHERE relnamespace = 'hudimerge'::regnamespace AND amname = 'btree'""")
        assert db.rows("""
            SELECT c.oid::regclass, v.* FROM pg_class c, verify_heapam(c.oid) v
            WHERE relnamespace = 'hudimerge'::regnamespace AND relkind = 'r'
              AND relam = (SELECT oid FROM pg_am WHERE amname = 'heap')""") == []
        db.run(SUM_UP)
        self.acknowledged, self.rolled_back, self.latest_spans = set(), set(), {}

    def check_last_commit_won(self, db, committed):
        """No commit began after the winner's had been acknowledged."""
        winner = db.value("SELECT max(txn) FROM latest")
        spans = {txn: span for txn, span in self.latest_spans.items() if txn in committed}
        if spans:
            assert winner in spans
            assert all(sent < spans[winner][1] for sent, _ in spans.values()), (winner, spans)
        else:
            assert winner == self.last_latest
        self.last_latest = winner

    def did_everything(self):
        return len(self.done) == 12

    def summary(self):
        return ", ".join(f"{count} {action}" for action, count in sorted(self.done.items()))
