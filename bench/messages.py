"""The experiments that apply the uniform stream as Debezium's messages.  Its ts is the position."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from baselines import LATEST
from data import PAYLOAD, Data
from experiment import Outcome, Round, Side, Trial, alternate, check_rows
from server import Session, new_copy, seconds_and_megabytes
from writes import COMPACT, Workload, send

MESSAGE = """
    jsonb_build_object(
        'before', NULL, 'after', to_jsonb(event) - 'ts', 'op', 'u', 'ts_ms', 1900000000000,
        'source', jsonb_build_object('connector', 'postgresql', 'db', 'rides', 'schema', 'public',
                                     'table', 'trips', 'snapshot', 'false', 'lsn', ts))"""

BY_HAND = replace(LATEST, precombine=f"""
    SELECT DISTINCT ON (uuid) (message -> 'source' ->> 'lsn')::bigint AS position,
           uuid, {", ".join(PAYLOAD)}
    FROM {{batch}}, jsonb_populate_record(NULL::trips, message -> 'after')
    ORDER BY uuid, position DESC""")


def apply_changes(batch: str) -> str:
    return f"""SELECT hudimerge.apply_changes('trips', '{batch}', '{{"format": "debezium"}}')"""


def with_messages(data: Data, method: str, batches: dict[str, Sequence[str]], name: str) -> str:
    """A database with the base, and with tables of messages, each made of some of the stream's."""
    def fill(session: Session) -> None:
        for table, parts in batches.items():
            session.run(f"""CREATE UNLOGGED TABLE {table} (message jsonb)
                            WITH (autovacuum_enabled = off)""",
                        *(f"INSERT INTO {table} SELECT {MESSAGE} FROM {part} AS event"
                          for part in parts),
                        f"VACUUM (FREEZE, ANALYZE) {table}")
            for part in parts:
                session.run(f"DROP TABLE {part}")

    template = Workload(data).template(method)
    return data.database(f"{template}_{name}", template, fill)


def by_extension(data: Data, batches: dict[str, Sequence[str]], name: str) -> Outcome:
    with new_copy(with_messages(data, "hudimerge", batches, name)) as session:
        measures = send(session, [apply_changes(table) for table in batches],
                        data.stream("uniform"))
        measures["sustained"] = measures["seconds"] + seconds_and_megabytes(session, [COMPACT])[0]
        return Outcome(data.fingerprint(session.database), measures)


def batch_by_batch(trial: Trial) -> Iterator[Round]:
    data = trial.data
    stream = data.stream("uniform")
    batches: dict[str, Sequence[str]] = {f"messages_{part}": [part] for part in stream.batches()}

    def by_hand(_: int) -> Outcome:
        with new_copy(with_messages(data, "heap", batches, "messages")) as session:
            measures = send(session, [BY_HAND.on_conflict(table) for table in batches], stream)
            return Outcome(data.fingerprint(session.database), measures)

    return alternate(trial, {"ON CONFLICT": by_hand,
                             "apply_changes()": lambda _: by_extension(data, batches, "messages")})


def ten_times(trial: Trial) -> Iterator[Round]:
    """All the messages in one call."""
    def side(data: Data) -> Side:
        def run(_: int) -> Outcome:
            outcome = by_extension(data, {"messages": data.stream("uniform").batches()}, "dump")
            check_rows(outcome.rows, Workload(data).latest_rows())
            return Outcome(None, outcome.measures)
        return run

    return alternate(trial, {"1x": side(trial.data),
                             "10x": side(trial.data.variant("tenfold", 10))})
