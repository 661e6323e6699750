"""The settings that steer the workers, and how tables and databases share them."""
import itertools

import pytest

from recovery.background import (HOOK, SLOW_COUNT, client, create, in_base, send,
                                 start_slow_compaction, wait_for_compaction)
from support.session import wait_until

WORKERS = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'hudimerge compactor'"
COMPACTING = "SELECT table_name::text FROM hudimerge.compactions ORDER BY 1"
SLEEPING = WORKERS + " AND wait_event = 'VacuumDelay'"

# A hook that keeps a worker in its step for as long as the test holds advisory lock 1
HELD = "PERFORM pg_advisory_xact_lock_shared(1)"

# A hook under which SLOW_COUNT keys take a worker longer than any test waits
ENDLESS = "PERFORM pg_sleep(0.002)"


def start(start_server, preload="", **settings):
    return start_server(shared_preload_libraries=preload,
                        **{f"hudimerge.{name}": value for name, value in settings.items()})


def change(db, name, value):
    """Change a setting, and wait until this session has it."""
    db.run("LOAD 'hudimerge'")
    db.run(f"ALTER SYSTEM SET {name} = '{value}'")
    db.run("SELECT pg_reload_conf()")
    wait_until(lambda: db.value(f"SHOW {name}") == str(value), f"{name} is reloaded")


def other_database(server):
    with server.session("template1") as admin:
        admin.run("CREATE DATABASE other TEMPLATE template0")
    db = client(server, "other")
    db.run("CREATE EXTENSION hudimerge")
    return db


def keep_busy(db, *tables):
    for table in tables:
        create(db, table, hook=ENDLESS, compact_after_records=SLOW_COUNT // 2)
        send(db, SLOW_COUNT, table=table)
    wait_until(lambda: all(in_base(db, table) for table in tables), "each has had a turn")


def test_defaults_and_bounds(server):
    db = client(server)
    db.run("LOAD 'hudimerge'")
    assert db.rows("SELECT name, setting FROM pg_settings WHERE name LIKE 'hudimerge.%' "
                   "AND context = 'sighup' ORDER BY 1") == [
        ("hudimerge.auto_compact", "on"), ("hudimerge.cost_delay", "0"),
        ("hudimerge.cost_limit", "200"), ("hudimerge.max_workers", "-1"),
        ("hudimerge.worker_mem", "-1")]
    assert db.sqlstate("SET hudimerge.auto_compact = off") == "55P02"
    for bad in "max_workers = -2", "cost_limit = 0", "cost_delay = 101", "worker_mem = -2":
        assert db.sqlstate(f"ALTER SYSTEM SET hudimerge.{bad}") == "22023"


def test_a_session_cannot_set_one_before_the_library_is_loaded(start_server):
    db = client(start(start_server, max_workers=1))
    db.run("SET hudimerge.max_workers = 5; LOAD 'hudimerge'")
    assert db.value("SHOW hudimerge.max_workers") == "1"


@pytest.mark.parametrize("preload", ["", "hudimerge"])
def test_off_leaves_a_backlog_alone_until_it_is_on_again(start_server, preload):
    db = client(start(start_server, preload, auto_compact="off"))
    create(db)
    for ts in range(30):
        send(db, 1000, ts)
        assert db.rows(WORKERS) == []
    assert db.status("t", "pending_records") == db.compact("t") == 30_000
    send(db, 1000, 30)
    change(db, "hudimerge.auto_compact", "on")
    db.run("INSERT INTO t VALUES (0, 30)")
    wait_until(lambda: in_base(db, ts=30) >= 1000, "the backlog is compacted")


def test_off_stops_a_worker_in_the_middle_of_a_round(server):
    db = start_slow_compaction(server)
    change(db, "hudimerge.auto_compact", "off")
    wait_until(lambda: db.rows(WORKERS) == [], "the worker has left")
    assert in_base(db) < db.value("SELECT count(*) FROM t") == SLOW_COUNT
    db.assert_sound("t")


def test_writers_compact_if_no_worker_is_allowed(start_server):
    server = start(start_server, max_workers=0)
    create(db := client(server))
    for ts in range(10):
        send(db, 200, ts)
        assert db.rows(WORKERS) == []
    assert db.status("t", "pending_records") < 2000
    assert "WARNING" not in server.log()


@pytest.mark.parametrize("preload", ["", "hudimerge"])
def test_worker_mem_takes_the_place_of_maintenance_work_mem(start_server, preload):
    server = start(start_server, preload, worker_mem="7MB")
    create(db := client(server), hook="IF id % 100 = 0 THEN RAISE LOG 'has %.', "
                                      "current_setting('maintenance_work_mem'); END IF")
    starts = itertools.count(1, 100)

    def worker_has(memory):
        def reported():
            # New keys, since the hook runs only for a new index entry
            db.run(f"INSERT INTO t SELECT {next(starts)} + generate_series(0, 99), 1")
            wait_for_compaction(db)
            return f"compactor: LOG:  has {memory}." in server.log()
        wait_until(reported, f"the worker has {memory}")

    worker_has("7MB")
    change(db, "maintenance_work_mem", "9MB")
    change(db, "hudimerge.worker_mem", "3MB")
    worker_has("3MB")
    assert "compactor: LOG:  has 9MB." not in server.log()
    change(db, "hudimerge.worker_mem", -1)
    worker_has("9MB")
    db.run("ALTER SYSTEM SET hudimerge.worker_mem = '1kB'")
    db.run("SELECT pg_reload_conf()")
    worker_has("1MB")


def test_the_cost_delay_is_slept_off_without_locks(start_server):
    """At this rate the first slice costs minutes."""
    server = start(start_server, cost_delay=100, cost_limit=1)
    create(db := client(server), compact_after_records=1000)
    send(db, 900)
    db.compact("t")  # a session is not delayed
    send(db, 1000, ts=2)
    wait_until(lambda: in_base(db, ts=2) == 1000, "the slice has committed")
    wait_until(lambda: db.rows(SLEEPING + " AND xact_start IS NULL"), "the worker sleeps")
    assert len(db.rows("SELECT FROM t FOR UPDATE NOWAIT")) == 1000

    send(db, 1000, ts=3)
    assert in_base(db, ts=3) == 0
    change(db, "hudimerge.cost_delay", 0)
    wait_until(lambda: in_base(db, ts=3) == 1000, "the delay is lifted")


def test_a_worker_sleeps_between_keys_too(start_server):
    create(db := client(start(start_server, cost_delay=5, cost_limit=20)))

    def sleeps_in_a_slice():
        if db.status("t", "pending_records") == 0:
            send(db, 200)
        return db.rows(SLEEPING + " AND xact_start IS NOT NULL")
    wait_until(sleeps_in_a_slice, "the worker sleeps in a transaction")


def test_a_delayed_worker_yields_to_drop_database(start_server):
    server = start(start_server, cost_delay=100, cost_limit=1)
    with other_database(server) as db:
        create(db)
        send(db, 1000)
        wait_until(lambda: db.rows(SLEEPING), "the worker sleeps")
    assert client(server).sqlstate("DROP DATABASE other") is None


def test_writers_start_more_workers_up_to_the_limit(start_server):
    db = client(start(start_server, max_workers=3))
    db.run("SELECT pg_advisory_lock(1)")
    for table in "abcd":
        create(db, table, hook=HELD, compact_after="1 second" if table == "c" else "1 hour")

    def held(count):
        return len(db.rows(WORKERS + " AND wait_event = 'advisory'")) == count

    # One commit that makes a table due is enough, once the other workers are deep in theirs.
    for count, table in enumerate("ab", 1):
        send(db, 1000, table=table)
        wait_until(lambda: held(count), f"{table} has a worker")
        db.run("SELECT pg_sleep(0.1)")
    wait_until(lambda: db.run("INSERT INTO c VALUES (1, 1)") and held(3), "a trickle gets one")
    send(db, 1000, table="c")
    for _ in range(5):
        send(db, 1000, table="d")
        db.run("SELECT pg_sleep(0.1)")
    assert db.rows(COMPACTING) == [("a",), ("b",), ("c",)]
    assert len(db.rows(WORKERS)) == 3

    db.run("SELECT pg_advisory_unlock(1)")
    wait_until(lambda: all(in_base(db, table) == 1000 for table in "abcd"), "all are compacted")


def test_the_number_of_workers_follows_the_setting(start_server):
    db = client(start(start_server, max_workers=1))
    keep_busy(db, "a", "b")
    assert len(db.rows(WORKERS)) == 1
    change(db, "hudimerge.max_workers", 2)
    wait_until(lambda: db.rows(COMPACTING) == [("a",), ("b",)], "both are compacted at once")
    change(db, "hudimerge.max_workers", 1)
    wait_until(lambda: len(db.rows(WORKERS)) == 1, "one has left")
    db.run(HOOK.format("NULL"))
    for table in "ab":
        wait_for_compaction(db, table)
        db.assert_sound(table)


@pytest.mark.parametrize("max_workers, slots", [(1, 8), (2, 8), (8, 3)])
def test_busy_tables_starve_no_other(start_server, max_workers, slots):
    """In the last case the busy tables get every slot that logical replication leaves."""
    server = start_server(max_worker_processes=slots, **{"hudimerge.max_workers": max_workers})
    db, other = client(server), other_database(server)
    keep_busy(db, "a", "b")
    wait_until(lambda: len(db.rows(WORKERS)) == min(max_workers, 2), "the workers have started")
    for session in db, other:
        create(session)
        send(session, 1000)
        wait_until(lambda: in_base(session) == 1000, "the small table is compacted")

    done = {table: in_base(db, table) for table in "ab"}
    wait_until(lambda: all(in_base(db, table) > done[table] for table in "ab"), "they go on")
    assert max(done.values()) < SLOW_COUNT


def test_a_databases_next_worker_goes_on_with_the_next_table(start_server):
    """One step on the first table uses up the database's turn."""
    server = start(start_server, max_workers=1, auto_compact="off")
    db, other = client(server), other_database(server)
    create(db, "slow", hook="IF id % 100 = 1 AND id NOT BETWEEN 2 AND 1000 "
                            "THEN PERFORM pg_sleep(2.1); END IF")
    create(db)
    send(db, SLOW_COUNT, table="slow")
    send(db, 1000)
    create(other, hook=ENDLESS, compact_after_records=SLOW_COUNT // 2)
    send(other, SLOW_COUNT)
    for session in db, other:
        change(session, "hudimerge.auto_compact", "on")
        session.run("INSERT INTO t VALUES (1, 1)")
    wait_until(lambda: in_base(db) == 1000, "the second table is compacted")
    assert in_base(db, "slow") <= 1000
