"""Statements that may have to wait for another session."""
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg

THREADS = ThreadPoolExecutor(8)


def outcome(db, statement):
    """The sorted rows, the command tag if there are none, or the SQLSTATE."""
    try:
        cursor = db.run(statement)
    except psycopg.Error as error:
        if error.sqlstate is None:
            raise
        return error.sqlstate
    return sorted(cursor.fetchall()) if cursor.description else cursor.statusmessage


class Started:
    """A statement that has been sent, and has either ended or come to wait for a lock."""

    def __init__(self, watcher, db, statement):
        self.watcher, self.db = watcher, db
        self.future = THREADS.submit(outcome, db, statement)
        self.waited = self.waits()

    def waits(self):
        deadline = time.monotonic() + 60
        while not self.future.done():
            if self.watcher.value(f"SELECT pg_blocking_pids({self.db.pid}) <> '{{}}'"):
                return True
            assert time.monotonic() < deadline, "it neither ends nor waits"
            time.sleep(0.001)
        return False

    def result(self):
        return self.future.result(timeout=60)


def old_snapshot(db):
    """Until it ends, a concurrent index build stops just before it would swap the indexes."""
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    return db
