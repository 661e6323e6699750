"""Upserts and deletes go on while shards move and split, and a worker is killed."""
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg

from support.session import assert_same_rows, values, wait_until

KEYS = 200
WRITERS = 3


def model(records):
    """Each column has the newest value that was sent after the key's last delete event."""
    rows = {}
    for k, p, ts, a, b, gone in sorted(records, key=lambda record: record[2]):
        old = rows.pop(k, (None,) * 4)
        if not gone:
            rows[k] = (k, ts, a or old[2], b or old[3])
    return list(rows.values())


def insist(server, statement):
    """Under event time, a statement whose fate is unknown can be sent again."""
    def attempt():
        try:
            with psycopg.connect(server.conninfo(), autocommit=True) as connection:
                connection.execute(statement)
        except psycopg.Error as error:
            assert error.sqlstate not in ("0A000", "XX001", "23505"), error
            return False
        return True
    wait_until(attempt, f"this succeeds: {statement[:200]}", seconds=120)


def write(server, number, stop):
    pick = random.Random(number)
    sent, used = [], set()

    def record():
        while (ts := pick.randrange(10 ** 7) * WRITERS + number) in used:
            pass
        used.add(ts)
        return (pick.randrange(KEYS), 0, ts, pick.choice([None, f"a{ts}"]),
                pick.choice([None, f"b{ts}"]), pick.random() < 0.3)

    while not stop.is_set():
        records = sorted(record() for _ in range(pick.choice([1, 1, 10])))
        k, _, ts, _, _, gone = records[0]
        if len(records) == 1 and gone:
            insist(server, f"""SELECT hudimerge.delete_event('t', '{{"k": {k}, "ts": {ts}}}')""")
        else:
            insist(server, f"INSERT INTO t VALUES {values(records)}")
        sent += records
    return sent


def kill(worker):
    """The postmaster answers a killed backend by ending all the others, and recovering."""
    with worker.session() as victim:
        os.kill(victim.pid, signal.SIGKILL)
    wait_until(lambda: "reinitializing" in worker.log(), "the worker has crashed")
    worker.wait_until_ready()


def test_the_result_is_the_models(cluster):
    db = cluster.create(auto_compact="on", compact_after="100ms")
    cluster.distribute()
    stop = threading.Event()

    def settled():
        db.run("SELECT recover_prepared_transactions()")
        return not any(worker.session().rows(
            "SELECT FROM pg_prepared_xacts WHERE prepared < pg_catalog.now() - interval '1s'")
            for worker in cluster.workers)

    with ThreadPoolExecutor(WRITERS + 1) as pool:
        writers = [pool.submit(write, cluster.coordinator, n, stop) for n in range(WRITERS)]
        try:
            for key, mode in enumerate(["force_logical", "block_writes"] * 2):
                insist(cluster.coordinator, cluster.move_of(key, mode))

            move = pool.submit(insist, cluster.coordinator, cluster.move_of(1, "force_logical"))
            wait_until(lambda: move.done() or db.rows("SELECT FROM pg_dist_cleanup "
                                                      "WHERE policy_type = 1"), "a move has begun")
            kill(cluster.workers[0])
            move.result()

            # A half that stays on the node gets its key only after Citus has made the slot, so an
            # update from just then could never be applied.
            for key, mode in enumerate(["force_logical", "block_writes"]):
                insist(cluster.coordinator, cluster.split_of(key, mode, away=True))
                insist(cluster.coordinator, cluster.move_of(key, mode))
        finally:
            stop.set()
        sent = [record for writer in writers for record in writer.result()]

    db = cluster.db = cluster.coordinator.session()
    wait_until(settled, "no transaction is in doubt")
    assert len(sent) > KEYS
    assert_same_rows(db.rows("SELECT k, ts, a, b FROM t"), model(sent), "after the moves")

    # What was deleted or overwritten stays so when everything comes again.
    db.run(f"INSERT INTO t VALUES {values([record for record in sent if not record[5]])}")
    assert_same_rows(db.rows("SELECT k, ts, a, b FROM t"), model(sent), "after a replay")
    db.assert_sound("t")
