"""The stress workload's writers and reader, while workers merge and fold in tiny steps."""
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import workload
from support.levels import tiny_thresholds
from support.seeds import seeds, steps
from support.server import Server


@pytest.mark.parametrize("seed", seeds(1))
def test_workers_cross_levels_under_writers(seed):
    rng = random.Random(seed)
    load, failed = workload.Workload(rng), threading.Event()
    settings = {**tiny_thresholds(rng), "hudimerge.max_slice_keys": 30, "deadlock_timeout": "20ms"}

    def client(db, actions, rng):
        try:
            for _ in range(steps(100)):
                if failed.is_set():
                    break
                try:
                    rng.choice(actions)(db, rng)
                except (psycopg.errors.DeadlockDetected, psycopg.errors.SerializationFailure):
                    db.run("ROLLBACK")
        except BaseException:
            failed.set()
            db.close()
            raise

    writes = [load.send_events, load.send_events, load.add, load.overwrite]
    roles = [writes, writes, [load.update, load.mix], [load.update, load.add], [load.read]]
    with Server() as server:
        db = server.initdb().configure(**settings).start().session()
        db.run(workload.SCHEMA)
        with ThreadPoolExecutor(len(roles)) as pool:
            clients = [pool.submit(client, server.session(), actions, random.Random(rng.random()))
                       for actions in roles]
        for finished in clients:
            finished.result()
        assert db.status("counters", "write_amplification") > 1
        assert db.rows("SELECT last_error FROM hudimerge.tables WHERE last_error IS NOT NULL") == []
        load.check(db)
