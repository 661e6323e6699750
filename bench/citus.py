"""COPY across shards, beside ON CONFLICT on distributed heaps.  The target is 3x sustained.

It needs a running Citus cluster with hudimerge, whose coordinator the PG* variables name, and works
in a schema of its own.  Each batch reaches every shard, and so commits in two phases.
"""

import argparse
import os
import statistics
import sys
import time

from data import BATCH, COLUMNS, DEFINITION, PAYLOAD, draw, uuid_of
from server import Session

SCHEMA = "hudimerge_bench"
ON_CONFLICT = f"""INSERT INTO trips AS t
                  SELECT DISTINCT ON (uuid) * FROM landed ORDER BY uuid, ts DESC
                  ON CONFLICT (uuid) DO UPDATE
                  SET {", ".join(f"{name} = excluded.{name}" for name in ("ts", *PAYLOAD))}
                  WHERE excluded.ts >= t.ts"""
COMPACT = "SELECT hudimerge.compact('trips')"
FINGERPRINT = f"SELECT count(*), sum(hash_record_extended(ROW({COLUMNS}), 0)) FROM trips"


def records(first: int, count: int, key: str) -> str:
    return f"""SELECT i, {uuid_of(key)}, 'rider-' || {draw("rider", 1_000_000)},
                      'driver-' || {draw("driver", 100_000)}, {draw("fare", 10_000)} / 100::float8,
                      'city-' || {draw("city", 100)}
               FROM generate_series({first}::bigint, {first + count - 1}) i"""


def copy_out(session: Session, query: str) -> bytes:
    with session.connection.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT binary)") as copy:
        return b"".join(copy)


def copy_in(session: Session, table: str, batch: bytes) -> None:
    with session.connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)") as copy:
        copy.write(batch)


def make_base(session: Session, ours: bool, rows: int, shards: int) -> None:
    session.run("DROP TABLE IF EXISTS trips, landed", f"SET citus.shard_count = {shards}",
                f"CREATE TABLE trips ({DEFINITION}, PRIMARY KEY (uuid))"
                + " USING hudimerge WITH (ordering = 'ts')" * ours,
                f"CREATE UNLOGGED TABLE landed ({DEFINITION})",
                "SELECT create_distributed_table('trips', 'uuid')",
                "SELECT create_distributed_table('landed', 'uuid', colocate_with => 'trips')",
                f"INSERT INTO trips {records(0, rows, 'i')}")
    if ours:
        session.run(COMPACT)
    session.run("VACUUM (FREEZE, ANALYZE) trips", "SELECT run_command_on_all_nodes('CHECKPOINT')")


def send(session: Session, ours: bool, batches: list[bytes]) -> tuple[float, float]:
    """The seconds until the last batch has committed, and until nothing is pending."""
    started = time.perf_counter()
    for batch in batches:
        if ours:
            copy_in(session, "trips", batch)
            continue
        with session.connection.transaction():
            copy_in(session, "landed", batch)
            session.run(ON_CONFLICT, "TRUNCATE landed")
    ingest = time.perf_counter() - started
    if ours:
        session.run(COMPACT)
    return ingest, time.perf_counter() - started


def measure(session: Session, arguments: argparse.Namespace) -> None:
    rows, size = arguments.rows, arguments.batch
    batches = [copy_out(session, records(first, size, draw("key", rows * 11 // 10)))
               for first in range(rows, rows + arguments.events, size)]
    seconds: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
    fingerprints = set()
    for run in range(arguments.runs):
        for ours in (False, True) if run % 2 == 0 else (True, False):
            make_base(session, ours, rows, arguments.shards)
            seconds[ours].append(send(session, ours, batches))
            fingerprints.update(session.rows(FINGERPRINT))
    if len(fingerprints) != 1:
        sys.exit(f"The sides ended with different rows: {fingerprints}")

    print(f"{rows:,} base rows, {len(batches)} batches of {size:,}, {arguments.shards} shards")
    for i, name in enumerate(["ingest-citus", "sustained-citus"]):
        heap, mor = (statistics.median(each[i] for each in seconds[side]) for side in (False, True))
        print(f"{name}: {heap / mor:.2f}x the speed (COPY {mor:.3g} s, ON CONFLICT {heap:.3g} s)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000, help="in the base")
    parser.add_argument("--events", type=int, default=8_000_000, help="rounded up to a batch")
    parser.add_argument("--runs", type=int, default=3, help="of each side")
    parser.add_argument("--shards", type=int, default=4)
    parser.add_argument("--batch", type=int, default=4 * BATCH, help="records in a transaction")
    arguments = parser.parse_args()
    if min(vars(arguments).values()) <= 0:
        parser.error("all values must be above 0")
    with Session(os.environ.get("PGDATABASE", "postgres")) as session:
        session.run(f"CREATE SCHEMA {SCHEMA}", f"SET search_path = {SCHEMA}")
        try:
            measure(session, arguments)
        finally:
            session.run(f"DROP SCHEMA {SCHEMA} CASCADE")


if __name__ == "__main__":
    main()
