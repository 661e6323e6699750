"""Talking to the server that bench/run started, and measuring what it does."""

import os
import re
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg


class InvalidRun(Exception):
    """The run does not count, for the reason given."""


class Session:
    """A connection on which each statement is a transaction."""

    def __init__(self, database: str) -> None:
        self.database = database
        self.connection = psycopg.connect(dbname=database, autocommit=True, prepare_threshold=None)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def run(self, *statements: str) -> None:
        for statement in statements:
            self.connection.execute(statement)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def value(self, query: str) -> Any:
        return self.rows(query)[0][0]

    def seconds(self, statements: Iterable[str]) -> float:
        started = time.perf_counter()
        self.run(*statements)
        return time.perf_counter() - started

    def wal_position(self) -> int:
        return int(self.value("SELECT pg_current_wal_insert_lsn() - '0/0'"))

    def pending_records(self) -> int:
        return int(self.value("SELECT sum(pending_records) FROM hudimerge.tables"))

    def warm_up_and_checkpoint(self) -> None:
        """Every side starts with its relations in shared buffers, just after a checkpoint."""
        self.run("""SELECT pg_prewarm(oid) FROM pg_class
                    WHERE oid >= 16384 AND relkind IN ('r', 'i', 't')""", "CHECKPOINT")


def copy_database(name: str, template: str) -> None:
    with Session("postgres") as admin:
        admin.run(f"DROP DATABASE IF EXISTS {name} (FORCE)",
                  f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy")


@contextmanager
def scratch_copy(template: str) -> Iterator[str]:
    copy_database("scratch", template)
    try:
        yield "scratch"
    finally:
        with Session("postgres") as admin:
            admin.run("DROP DATABASE scratch (FORCE)")


class PeakMemory:
    """Samples the private resident memory of a session's backend while the block runs."""

    def __init__(self, session: Session) -> None:
        self.megabytes = 0.0
        self.status = Path(f"/proc/{session.connection.info.backend_pid}/status")
        self.done = threading.Event()
        self.sampler = threading.Thread(target=self.sample_until_done)

    def sample(self) -> None:
        if found := re.search(r"RssAnon:\s*(\d+)", self.status.read_text()):
            self.megabytes = max(self.megabytes, int(found[1]) / 1024)

    def sample_until_done(self) -> None:
        self.sample()
        while not self.done.wait(0.02):
            self.sample()

    def __enter__(self) -> "PeakMemory":
        self.sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.done.set()
        self.sampler.join()


def pgbench(database: str, script: str, seed: int, arguments: Sequence[str],
            settings: str = "") -> float:
    """Returns the seconds per transaction, over all clients and without connecting."""
    result = subprocess.run(
        ["pgbench", "--no-vacuum", "--file=-", f"--random-seed={seed}", *arguments, database],
        input=script, capture_output=True, text=True, env={**os.environ, "PGOPTIONS": settings})
    rate = re.search(r"^tps = ([\d.]+)", result.stdout, re.M)
    if result.returncode != 0 or not rate or "failed transactions: 0 " not in result.stdout:
        raise InvalidRun(f"pgbench failed: {result.stderr}")
    return 1 / float(rate[1])
