"""Follows a wal2json slot, and applies one table's changes to a hudimerge table.

    follow_slot.py 'dbname=shop' my_slot public.orders 'dbname=replica' orders

Make the slot with pg_create_logical_replication_slot('my_slot', 'wal2json').  The target needs
the source's columns, and an ordering column for the log position.

Changes are only peeked at, and the slot moves on after the target has committed them.  If this is
killed in between, the next run applies them again, which changes nothing.
"""
import argparse
import time
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

# A batch ends with the first commit after this many messages.
BATCH = 10_000

# NaN and infinite numbers arrive as NULL.  If your wal2json has 'numeric-data-types-as-string',
# turn that on here.
PEEK = """
    COPY (SELECT lsn, data FROM pg_logical_slot_peek_changes(
              %s, %s, %s, 'format-version', '2', 'include-lsn', 'on'))
    TO STDOUT"""


def apply_batch(source: psycopg.Connection[Any], target: psycopg.Connection[Any],
                names: argparse.Namespace) -> bool:
    """Apply the slot's next transactions.  Returns whether there may be more."""
    [(log_end,)] = source.execute("SELECT pg_current_wal_flush_lsn()::text")
    with target.transaction():
        with (source.cursor().copy(PEEK, [names.slot, log_end, BATCH]) as messages,
              target.cursor().copy("COPY landed FROM STDIN") as landed):
            for data in messages:
                landed.write(data)
        target.execute("SELECT hudimerge.apply_changes(%s::regclass, 'landed', %s)",
                       [names.target_table,
                        Jsonb({"format": "wal2json", "source_table": names.source_table})])
        [(count, last_commit)] = target.execute("SELECT count(*), max(lsn)::text FROM landed")

    # A batch that is not full has all there was, so an idle slot does not hold back the log.
    is_full: bool = count >= BATCH
    source.execute("SELECT pg_replication_slot_advance(%s, greatest(%s::pg_lsn, %s::pg_lsn))",
                   [names.slot, last_commit, None if is_full else log_end])
    return is_full


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in "source", "slot", "source_table", "target", "target_table":
        parser.add_argument(name)
    parser.add_argument("--once", action="store_true", help="stop after catching up")
    names = parser.parse_args()

    with (psycopg.connect(names.source, autocommit=True, client_encoding="UTF8") as source,
          psycopg.connect(names.target, autocommit=True, client_encoding="UTF8") as target):
        # The plugin prints values under this session's settings.
        source.execute("SET DateStyle = ISO; SET IntervalStyle = postgres; "
                       "SET extra_float_digits = 1; SET bytea_output = hex")
        # A commit that a crash could still lose must not move the slot.
        target.execute("SET synchronous_commit = on")
        target.execute("CREATE TEMP TABLE landed (lsn pg_lsn, message text) "
                       "USING heap ON COMMIT DELETE ROWS")
        while True:
            if apply_batch(source, target, names):
                continue
            if names.once:
                return
            time.sleep(1)


if __name__ == "__main__":
    main()
