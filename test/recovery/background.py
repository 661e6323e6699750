"""Tables for the background worker to compact, and ways to slow it down or make it fail."""
from support.session import wait_until, with_clause

EAGER = {"ordering": "ts", "compact_after_records": 100}

# An index expression that does something else in a session that is not one of the test's.
HOOK = """
    CREATE OR REPLACE FUNCTION public.hook(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        IF current_setting('test.is_client', true) IS NULL THEN {}; END IF;
        RETURN id;
    END $$
"""
SLOW_COUNT = 100_000


def client(server, dbname="postgres", user="postgres"):
    db = server.session(dbname, user)
    db.run("SET test.is_client = on; SET lock_timeout = '60s'")
    return db


def create(db, table="t", hook=None, **options):
    db.run(f"CREATE TABLE {table} (id int PRIMARY KEY, ts int) "
           f"USING hudimerge {with_clause({**EAGER, **options})}")
    if hook:
        db.run(HOOK.format(hook))
        db.run(f"CREATE INDEX ON {table} (public.hook(id))")


def send(db, count, ts=1, table="t"):
    db.run(f"INSERT INTO {table} SELECT generate_series(1, {count}), {ts}")


def in_base(db, table="t", ts=1):
    return db.value(f"SELECT count(*) FROM hudimerge.read_optimized(NULL::{table}) WHERE ts = {ts}")


def wait_for_compaction(db, table="t"):
    wait_until(lambda: db.status(table, "pending_records") == 0, f"{table} is compacted")


def start_slow_compaction(server, dbname="postgres"):
    """Leave the worker in a compaction that would take it a minute."""
    db = client(server, dbname)
    create(db, hook="IF id % 50 = 0 THEN PERFORM pg_sleep(0.03); END IF")
    send(db, SLOW_COUNT)
    wait_until(lambda: db.rows("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"),
               "the worker is folding")
    return db
