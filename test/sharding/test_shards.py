"""What docs/sharding.md says holds across shards, and what it says does not."""
import contextlib
import random

import pytest

from support.server import Server
from support.session import assert_same_rows, values, wait_until

ROWS = "SELECT id, ts, v FROM t"


def merged(records):
    last = {}
    for record in sorted(records, key=lambda record: record[1]):
        last[record[0]] = record
    return [record[:3] for record in last.values() if not record[3]]


def random_records(count):
    rng = random.Random(1)
    return [(rng.randrange(300), rng.randrange(5), f"v{n}", rng.random() < 0.1)
            for n in range(count)]


@pytest.mark.parametrize("table_type", ["mor", "cow"])
@pytest.mark.parametrize("batch_size", [1, 7, 500])
@pytest.mark.parametrize("command", ["INSERT", "COPY"])
def test_batching_changes_no_row(cluster, command, batch_size, table_type):
    db = cluster.create(table_type=table_type)
    for n in 0, 1:
        db.run(f"ALTER SERVER t_{n} OPTIONS (SET batch_size '{batch_size}')")
    records = random_records(1500)
    for start in 0, 500, 1000:
        cluster.compact()
        part = records[start:start + 500]
        sent = (db.copy_in("t", part) if command == "COPY"
                else db.run(f"INSERT INTO t VALUES {values(part)}"))
        assert sent.rowcount == len(part)
        assert_same_rows(db.rows(ROWS), merged(records[:start + 500]), "t")
    first, second = ({key for key, in shard.rows("SELECT id FROM t")}
                     for shard in cluster.on_shards)
    assert first and second and not first & second


def test_which_statements_reach_a_shard_in_batches(cluster):
    """A shard stores one record for each key of a batch, so the pending ones count the batches."""
    db = cluster.create()
    records = [(cluster.keys_of(0)[0], 1, "v", False)] * 200

    def batches(send):
        cluster.compact()
        send()
        return cluster.on_shards[0].status("t", "pending_records")

    insert = f"INSERT INTO t VALUES {values(records)}"
    assert batches(lambda: db.run(insert)) == 2
    assert batches(lambda: db.run(f"{insert} RETURNING id")) == 200
    assert batches(lambda: db.copy_in("t", records)) == (2 if db.version >= 16 else 200)


def test_a_transaction_reads_its_own_records_and_rolls_back_everywhere(cluster):
    db = cluster.create()
    records = random_records(600)
    db.run(f"BEGIN; INSERT INTO t VALUES {values(records[:300])}; SAVEPOINT half")
    db.run(f"INSERT INTO t VALUES {values(records[300:])}")
    assert_same_rows(db.rows(ROWS), merged(records), "t")
    db.run("ROLLBACK TO half")
    assert_same_rows(db.rows(ROWS), merged(records[:300]), "t")
    assert db.sqlstate("INSERT INTO t VALUES (1, NULL)") == "23502"
    db.run("COMMIT")
    assert db.rows(ROWS) == []


def test_upserts_do_not_wait_and_arrive_as_they_commit(cluster):
    db, slow = cluster.create(), cluster.coordinator.session()
    slow.run("BEGIN; INSERT INTO t SELECT g, 1, 'slow' FROM generate_series(1, 20) g")
    db.run("INSERT INTO t SELECT g, 1, 'quick' FROM generate_series(1, 20) g")
    cluster.compact()
    slow.run("COMMIT")
    assert db.rows("SELECT v, count(*) FROM t GROUP BY v") == [("slow", 20)]


def test_commit_is_not_atomic_and_sending_again_repairs_it(cluster):
    db = cluster.create()
    insert = "INSERT INTO t SELECT g, 1, 'v' FROM generate_series(1, 40) g"
    counts = []
    # The shards commit in an order that cannot be chosen, so each takes a turn at failing.
    for shard in cluster.on_shards:
        db.run("TRUNCATE t")
        db.run(f"BEGIN; {insert}")
        shard.run("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
                  "WHERE application_name = 'postgres_fdw'")
        assert db.sqlstate("COMMIT") is not None
        counts.append(db.value("SELECT count(*) FROM t"))
        db.run(insert)
        assert db.value("SELECT count(*) FROM t") == 40
    assert min(counts) == 0 and 0 < max(counts) < 40
    assert db.sqlstate(f"BEGIN; {insert}; PREPARE TRANSACTION 'p'") == "0A000"


def test_each_shard_is_read_as_of_its_first_use(cluster):
    db, reader = cluster.create(), cluster.coordinator.session()
    first, second = cluster.keys_of(0)[0], cluster.keys_of(1)[0]
    reader.run(f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT FROM t WHERE id = {first}")
    db.run(f"INSERT INTO t VALUES ({first}, 1), ({second}, 1)")
    assert reader.rows("SELECT id FROM t") == [(second,)]


@pytest.mark.parametrize("table_type, statement, rival_ts, sqlstate", [
    ("mor", "INSERT INTO t VALUES (1, 30)", 20, None),
    ("cow", "INSERT INTO t VALUES (1, 30)", 20, "40001"),
    ("mor", "UPDATE t SET ts = 30", 20, "40001"),
    ("mor", "UPDATE t SET ts = 30", 5, None),
    ("mor", "UPDATE t SET ts = 30 WHERE random() < 2", 20, "40001"),
    ("mor", "UPDATE t SET ts = 30 WHERE random() < 2", 5, None),
])
def test_read_committed_is_repeatable_read_on_a_shard(cluster, table_type, statement, rival_ts,
                                                      sqlstate):
    db, rival = cluster.create(table_type=table_type), cluster.coordinator.session()
    db.run("INSERT INTO t VALUES (1, 10)")
    db.run("BEGIN ISOLATION LEVEL READ COMMITTED; TABLE t")
    rival.run(f"INSERT INTO t VALUES (1, {rival_ts})")
    cluster.compact()
    assert db.sqlstate(statement) == sqlstate
    db.run("COMMIT")
    assert db.rows("SELECT ts FROM t") == [(rival_ts if sqlstate else 30,)]


def test_statements_that_need_the_key_are_refused(cluster):
    db = cluster.create()
    db.run("CREATE EXTENSION IF NOT EXISTS hudimerge; CREATE TEMP TABLE s (LIKE t)")
    for statement, sqlstate in [
            ("INSERT INTO t VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET ts = 1", "42P10"),
            ("MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN DELETE", "0A000"),
            ("""SELECT hudimerge.delete_event('t', '{"id": 1, "ts": 1}')""", "42809"),
            ("SELECT hudimerge.compact('t')", "42809"),
            ("SELECT hudimerge.upsert('t', 's')", "55000")]:
        assert db.sqlstate(statement) == sqlstate, statement
    db.run("DROP EXTENSION hudimerge")


def test_a_delete_event_sent_on_its_shard_stops_late_records(cluster):
    db = cluster.create()
    key = cluster.keys_of(1)[0]
    cluster.on_shards[1].run(f"""SELECT hudimerge.delete_event('t', '{{"id": {key}, "ts": 9}}')""")
    db.run(f"INSERT INTO t VALUES ({key}, 8)")
    assert db.rows(ROWS) == []


def test_reads_from_standbys(cluster):
    db = cluster.create()
    records = random_records(900)
    db.run("DROP TABLE IF EXISTS replica; "
           "CREATE TABLE replica (LIKE t) PARTITION BY HASH (id)")
    with contextlib.ExitStack() as stack:
        standbys = [stack.enter_context(Server()).standby_of(shard).start()
                    for shard in cluster.shards]
        for n, standby in enumerate(standbys):
            cluster.add_partition("replica", n, standby)

        for end in 300, 600, 900:
            cluster.compact()
            db.run(f"INSERT INTO t VALUES {values(records[end - 300:end])}")
            for primary, standby in zip(cluster.on_shards, standbys):
                position = primary.value("SELECT pg_current_wal_flush_lsn()::text")
                reader = standby.session()
                wait_until(lambda: reader.value(f"SELECT pg_last_wal_replay_lsn() >= '{position}'"),
                           "the standby has caught up")
                assert reader.status("t", "pending_records") > 0
            assert_same_rows(db.rows("SELECT id, ts, v FROM replica"), merged(records[:end]), "t")
        assert db.sqlstate("INSERT INTO replica VALUES (1, 1)") == "25006"
