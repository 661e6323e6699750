"""Talking to the server that bench/run started, and measuring what it does."""

import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import psycopg
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

COPY_NUMBERS = count()


class InvalidRun(Exception):
    """The run does not count, for the reason given."""


class Session:
    """A connection on which each statement is a transaction."""

    def __init__(self, database: str) -> None:
        self.database = database
        self.connection = psycopg.connect(dbname=database, autocommit=True, prepare_threshold=None)
        self.pid = self.connection.info.backend_pid

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def run(self, *statements: str) -> None:
        for statement in statements:
            self.connection.execute(statement)

    def run_lightly(self, statement: str) -> PGresult:
        """Bypasses the driver, whose own work would take longer than a short statement."""
        result = self.connection.pgconn.exec_(statement.encode())
        if result.status == ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result)
        return result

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
        return int(self.value("""SELECT pending_records FROM hudimerge.tables
                                 WHERE table_name = 'trips'::regclass"""))

    def expect_pending(self, records: int) -> None:
        if (pending := self.pending_records()) != records:
            raise InvalidRun(f"{pending} records are pending, not {records}")

    def warm_up_and_checkpoint(self) -> None:
        """Every side starts with its relations in shared buffers, just after a checkpoint."""
        self.run("""SELECT pg_prewarm(oid) FROM pg_class
                    WHERE oid >= 16384 AND relkind IN ('r', 'i', 't')""", "CHECKPOINT")
        # Or the kernel would write out the files of the set-up while the clock runs.
        os.sync()


def untimed_session(database: str) -> Session:
    """For set-up and checks, which may use all the memory and cores that help."""
    session = Session(database)
    session.run("SET work_mem = '1GB'", "SET maintenance_work_mem = '1GB'",
                "SET max_parallel_workers_per_gather = 2", "SET synchronous_commit = off",
                "SET jit = off")
    return session


def copy_database(name: str, template: str) -> None:
    with Session("postgres") as admin:
        admin.run(f"DROP DATABASE IF EXISTS {name} (FORCE)",
                  f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy")


@contextmanager
def new_copy(template: str, setup: Sequence[str] = (),
             settle: Callable[[Session], object] = lambda _: None) -> Iterator[Session]:
    """Yields a new session on a new copy of a database, ready for the clock."""
    database = f"copy_{next(COPY_NUMBERS)}"
    copy_database(database, template)
    try:
        with Session(database) as session:
            session.run(*setup)
            settle(session)
            session.warm_up_and_checkpoint()
        with Session(database) as session:
            yield session
    finally:
        with Session("postgres") as admin:
            admin.run(f"DROP DATABASE {database} (FORCE)")


@contextmanager
def sampling(read: Callable[[], float],
             interval: float = 0.02) -> Iterator[list[tuple[float, float]]]:
    """Yields a list that gets the time and a reading at each interval, and when the block ends."""
    samples = [(time.time(), read())]
    done = threading.Event()

    def sample_until_done() -> None:
        while not done.wait(interval):
            samples.append((time.time(), read()))

    with ThreadPoolExecutor(1) as pool:
        sampler = pool.submit(sample_until_done)
        try:
            yield samples
        finally:
            done.set()
        sampler.result()
    samples.append((time.time(), read()))


def peak(samples: Iterable[tuple[float, float]]) -> float:
    return max(reading for _, reading in samples)


def private_megabytes(pid: int) -> float:
    """Zero for a process that has ended."""
    try:
        found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return int(found[1]) / 1024 if found else 0


def seconds_and_megabytes(session: Session, statements: Sequence[str]) -> tuple[float, float]:
    """The time that the statements take, and the peak of the backend's private memory."""
    with sampling(lambda: private_megabytes(session.pid)) as samples:
        seconds = session.seconds(statements)
    return seconds, peak(samples)


class Transaction(NamedTuple):
    start: float
    end: float
    client: int
    # Among those of its client.
    number: int


def pgbench(database: str, script: str | None, seed: int, arguments: Sequence[str],
            settings: str = "") -> list[Transaction]:
    """Returns the transactions from the moment when each client has warmed up by a first one.

    Without a script, pgbench runs its own.
    """
    source = ["--file=-"] if script else []
    with tempfile.TemporaryDirectory() as logs:
        result = subprocess.run(
            ["pgbench", "--no-vacuum", *source, f"--random-seed={seed}", "--log",
             f"--log-prefix={logs}/log", *arguments, database],
            input=script, capture_output=True, text=True, env={**os.environ, "PGOPTIONS": settings})
        if result.returncode != 0 or "failed transactions: 0 " not in result.stdout:
            raise InvalidRun(f"pgbench failed: {result.stderr}")
        lines = [line for log in Path(logs).iterdir() for line in log.read_text().splitlines()]

    transactions = []
    first_ends: dict[int, float] = {}
    for line in lines:
        client, number, latency, _, second, microsecond = map(int, line.split())
        end = second + microsecond / 1e6
        transactions.append(Transaction(end - latency / 1e6, end, client, number))
        first_ends.setdefault(client, end)
    warm = max(first_ends.values())
    return [transaction for transaction in transactions if transaction.end >= warm]


def seconds_each(transactions: Sequence[Transaction]) -> float:
    """The time from one transaction's end to the next one's, over all clients."""
    ends = [transaction.end for transaction in transactions]
    return (max(ends) - min(ends)) / (len(ends) - 1)
