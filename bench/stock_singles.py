"""The stock workload's experiments with pgbench's clients."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack

from baselines import LATEST
from data import COLUMNS, Data
from experiment import Outcome, Round, Trial, alternate
from server import InvalidRun, Session, new_copy, pgbench, seconds_each, untimed_session
from singles import CLIENTS, FEWEST_FOR_EACH_CLIENT, ON_CONFLICT, latencies
from stock import METHODS, new_table, set_aside

SECONDS = 600
ARGUMENTS = ["--protocol=prepared", f"--client={CLIENTS}", "--jobs=2"]

# As many accounts as the stock table has rows.
PGBENCH_SCALE = 40
PGBENCH_TRANSACTIONS_EACH = 25_000
# The columns that do not depend on when a transaction ran.
PGBENCH_TABLES = {"pgbench_accounts": "aid, bid, abalance", "pgbench_branches": "bid, bbalance",
                  "pgbench_tellers": "tid, bid, tbalance",
                  "pgbench_history": "tid, bid, aid, delta"}


def upsert_for_a_time(data: Data, side: str, database: str) -> tuple[dict[str, float], list[int]]:
    """Also returns how many each client sent.  Its nth is an event that depends on n alone."""
    event = re.sub(r"\bi\b", ":i::bigint", data.event("uniform"))
    script = rf"""
        \set i {data.base_rows} + :n * {CLIENTS} + :client_id
        \set n :n + 1
        INSERT INTO trips AS t VALUES ({event}) {ON_CONFLICT if side == "heap" else ""};"""
    done = pgbench(database, script, 0,
                   [*ARGUMENTS, "--define=n=0", f"--time={data.scaled(SECONDS)}"])
    percentile, slowest = latencies(done)
    sent = {each.client: each.number for each in done}
    return ({"seconds": seconds_each(done), "percentile": percentile, "slowest": slowest},
            [sent.get(client, 0) for client in range(CLIENTS)])


def catch_up(data: Data, side: str, database: str, sent: list[int], goal: int) -> None:
    """Sends the events that each client lacks to have sent 'goal' of them."""
    batch = f"""(SELECT {data.event("uniform")}
                 FROM unnest(ARRAY{sent}) WITH ORDINALITY AS clients (sent, client),
                      generate_series(sent::bigint, {goal - 1}) AS n,
                      LATERAL (SELECT {data.base_rows} + n * {CLIENTS} + client - 1) AS events (i)
                ) AS batch ({COLUMNS})"""
    with untimed_session(database) as session:
        session.run(LATEST.on_conflict(batch) if side == "heap"
                    else f"INSERT INTO trips SELECT * FROM {batch}")


def single_rows(trial: Trial) -> Iterator[Round]:
    """In the same time the sides get unequally far, so they catch up before they are compared."""
    data = trial.data
    for turn in range(trial.runs):
        databases, measures, sent = {}, {}, {}
        with ExitStack() as stack:
            for side in trial.order(turn):
                session = stack.enter_context(new_table(data, side, data.base(METHODS[side])))
                databases[side] = session.database
                measures[side], sent[side] = upsert_for_a_time(data, side, session.database)
                set_aside(side, session)
            # One more, as the log need not have the transaction during which the time ran out.
            goal = max(count for counts in sent.values() for count in counts) + 1
            for side, database in databases.items():
                catch_up(data, side, database, sent[side], goal)
            outcomes = {side: Outcome(data.fingerprint(database), measures[side],
                                      "ON CONFLICT" if side == "heap" else side)
                        for side, database in databases.items()}
        yield outcomes


def pgbench_own_script(trial: Trial) -> Iterator[Round]:
    """Each client's draws depend only on the seed, and the balances add up in any order."""
    data = trial.data
    each = max(FEWEST_FOR_EACH_CLIENT, data.scaled(PGBENCH_TRANSACTIONS_EACH))

    def run(method: str) -> Outcome:
        def fill(session: Session) -> None:
            result = subprocess.run(
                ["pgbench", "--initialize", f"--scale={data.scaled(PGBENCH_SCALE)}",
                 f"dbname={session.database} options=-cdefault_table_access_method={method}"],
                capture_output=True, text=True)
            tables = session.value(f"""SELECT count(*) FROM pg_class JOIN pg_am ON pg_am.oid = relam
                                       WHERE relname LIKE 'pgbench%' AND amname = '{method}'""")
            if result.returncode != 0 or tables != len(PGBENCH_TABLES):
                raise InvalidRun(f"pgbench did not make its tables as {method}: {result.stderr}")

        with new_copy(data.database(f"pgbench_{method}", data.empty(), fill)) as session:
            done = pgbench(session.database, None, 0, [*ARGUMENTS, f"--transactions={each}"])
            rows = [session.rows(f"""SELECT count(*), sum(hash_record_extended(ROW({columns}), 0))
                                     FROM {table}""") for table, columns in PGBENCH_TABLES.items()]
            return Outcome(rows, {"seconds": seconds_each(done)})

    return alternate(trial, {"heap": lambda _: run("heap"), "mor": lambda _: run("hudimerge")})
