#!/usr/bin/python3
"""Crash a server at random under load, and check that no commit is lost or torn.

usage: test/stress/stress.py [--crashes N] [--seed N]

Run it as an unprivileged user, with the bin directory of a PostgreSQL that has hudimerge and
amcheck first on PATH.  It makes its own server, and removes it afterwards.
"""
import argparse
import os
import random
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import workload  # noqa: E402
from support.server import IS_SORTED, Server  # noqa: E402
from support.session import wait_until  # noqa: E402

# Small buffers and frequent checkpoints vary which pages are on disk when the crash comes.
SETTINGS = {"shared_buffers": "2MB", "max_wal_size": "8MB", "min_wal_size": "2MB",
            "checkpoint_warning": 0, "deadlock_timeout": "20ms", "autovacuum_naptime": "1s",
            "log_min_error_statement": "panic",
            # Several bottom runs, and so parallel workers
            "hudimerge.max_slice_keys": 400 * IS_SORTED}


def until_the_crash(db, step):
    try:
        while True:
            try:
                step(db)
            except (psycopg.errors.DeadlockDetected, psycopg.errors.SerializationFailure):
                db.run("ROLLBACK")
    except psycopg.Error as error:
        if not db.connection.broken or error.sqlstate not in (None, "57P01", "57P02"):
            raise


def crash(server, rng, sessions):
    """Stop the whole server at once, or kill one of its backends so that it resets itself."""
    if rng.random() < 0.5:
        server.crash()
        return
    recoveries = server.log().count("is ready to accept")
    os.kill(rng.choice(sessions).pid, signal.SIGKILL)
    wait_until(lambda: server.log().count("is ready to accept") > recoveries,
               "the server has recovered")


def run(crashes, seed):
    rng = random.Random(seed)
    with Server() as server:
        server.initdb().configure(**SETTINGS).start().session().run(workload.SCHEMA)
        load = workload.Workload(rng)
        for number in range(1, crashes + 1):
            steps = load.steps()
            sessions = [server.session() for _ in steps]
            with ThreadPoolExecutor(len(steps)) as pool:
                clients = [pool.submit(until_the_crash, *pair) for pair in zip(sessions, steps)]
                try:
                    time.sleep(rng.uniform(0.1, 0.9))
                    crash(server, rng, sessions)
                except BaseException:
                    server.stop("immediate")
                    raise
            for client in clients:
                client.result()
            with server.session() as db:
                load.check(db)
            print(f"seed {seed}, crash {number}: {load.summary()}", flush=True)
        assert load.did_everything(), load.summary()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--crashes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    run(arguments.crashes, arguments.seed)
    print(f"{arguments.crashes} crashes, nothing lost or torn")
