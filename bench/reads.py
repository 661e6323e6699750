"""The experiments on a table at rest: a hudimerge table with records pending, and its heap twin."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache

from baselines import LATEST
from data import COLUMNS, Data, uuid_of
from experiment import Outcome, Round, Side, Trial, alternate, check_rows
from server import InvalidRun, Session, new_copy, pgbench, seconds_and_megabytes, seconds_each
from writes import Stepper, run_in_steps

TURNS_PER_RUN = 7
SECONDS_PER_TURN = 0.15
CHECKED_LOOKUPS = 20
UPDATES_PER_TRANSACTION = 100

BY_DRIVER = "WHERE driver = 'driver-' || :n::text"
AGGREGATES = "SELECT count(*), sum(fare), max(ts)"
PARALLEL = ("SET max_parallel_workers_per_gather = 1", "SET parallel_setup_cost = 0",
            "SET min_parallel_table_scan_size = 0")

# A backend may reuse what it has merged for as long as nothing in the cluster commits.  A query
# with this among its columns commits, so the next one is like one on a busy server.
COMMITS = "pg_current_xact_id() IS NOT NULL"


@cache
def twins(data: Data, percent: int) -> dict[str, str]:
    """Two databases with the same rows.  Those with 1% pending have the secondary indexes."""
    heap, mor = (data.base(method, indexed=percent == 1) for method in ("heap", "hudimerge"))
    if percent:
        stream = data.percent_of_keys(percent)

        def merge(session: Session) -> None:
            # Rewritten, so that the baseline does not pay for the space of the replaced rows.
            session.run(LATEST.merge(stream.load_whole(session)), "VACUUM FULL trips",
                        "VACUUM (FREEZE, ANALYZE) trips")

        def send(session: Session) -> None:
            stream.load_batches(session)
            session.run("RESET ALL", *stream.inserts())
            session.expect_pending(stream.events)

        heap = data.database(f"heap_{percent}", heap, merge)
        mor = data.database(f"mor_{percent}", mor, send)
    check_rows(data.fingerprint(mor), data.fingerprint(heap))
    return {"heap": heap, "mor": mor}


@dataclass(frozen=True)
class Query:
    database: str
    text: str
    # The rows that it must return, if they are not those of the other sides.
    expected: object = None


def repeat_queries(trial: Trial, queries: Mapping[str, Query], settings: Sequence[str] = (),
                   turns_per_run: int = TURNS_PER_RUN) -> Iterator[Round]:
    """Each turn is one query, after a commit.  An untimed first one warms up the session."""
    def side(session: Session, query: Query) -> Side:
        session.warm_up_and_checkpoint()
        session.run(*settings)
        rows = session.rows(query.text)
        if query.expected is not None:
            check_rows(rows, query.expected)

        def run(_: int) -> Outcome:
            session.run(f"SELECT {COMMITS}")
            seconds, megabytes = seconds_and_megabytes(session, [query.text])
            return Outcome(rows if query.expected is None else None,
                           {"seconds": seconds, "megabytes": megabytes})
        return run

    with ExitStack() as stack:
        yield from alternate(trial, {name: side(stack.enter_context(Session(query.database)), query)
                                     for name, query in queries.items()}, turns_per_run)


def scan(trial: Trial, percent: int, settings: Sequence[str] = ()) -> Iterator[Round]:
    return repeat_queries(trial, {side: Query(database, f"{AGGREGATES} FROM trips")
                                  for side, database in twins(trial.data, percent).items()},
                          settings)


def parallel_scan(trial: Trial, percent: int) -> Iterator[Round]:
    for side, database in twins(trial.data, percent).items():
        with Session(database) as session:
            session.run(*PARALLEL)
            plan = session.rows(f"EXPLAIN (ANALYZE, TIMING off) {AGGREGATES} FROM trips")
        if "Workers Launched: 1" not in str(plan):
            raise InvalidRun(f"{side} was not scanned in parallel: {plan}")
    return scan(trial, percent, PARALLEL)


def lookups(database: str, clauses: str, values: int, busy: bool, protocol: str = "prepared",
            settings: str = "") -> Side:
    """Times a query for random values of :n, and returns its rows for a few."""
    query = f"SELECT {COLUMNS}{', ' + COMMITS if busy else ''} FROM trips {clauses}"
    with Session(database) as session:
        session.warm_up_and_checkpoint()
        session.run(f"PREPARE lookup (int) AS {query.replace(':n', '$1')}")
        found = [session.rows(f"EXECUTE lookup ({n})") for n in range(CHECKED_LOOKUPS)]
    rows = found if "ORDER BY" in clauses else [sorted(each) for each in found]

    def seconds(seed: int, transactions: int) -> float:
        return seconds_each(pgbench(
            database, f"\\set n random(0, {values - 1})\n{query};", seed,
            [f"--protocol={protocol}", f"--transactions={transactions}"], settings))

    transactions = max(3, round(SECONDS_PER_TURN / seconds(0, CHECKED_LOOKUPS)))
    return lambda turn: Outcome(rows, {"seconds": seconds(turn, transactions)})


def twin_lookups(trial: Trial, percent: int, clauses: str, values: int,
                 busy: bool) -> Iterator[Round]:
    return alternate(trial, {side: lookups(database, clauses, values, busy)
                             for side, database in twins(trial.data, percent).items()},
                     TURNS_PER_RUN)


def key_lookup(trial: Trial, percent: int, busy: bool = False) -> Iterator[Round]:
    return twin_lookups(trial, percent, f"WHERE uuid = {uuid_of(':n')}", trial.data.base_rows, busy)


def index_lookup(trial: Trial, busy: bool = False) -> Iterator[Round]:
    return twin_lookups(trial, 1, BY_DRIVER, trial.data.drivers, busy)


def first_index_lookup(trial: Trial) -> Iterator[Round]:
    def side(database: str) -> Side:
        with Session(database) as session:
            session.warm_up_and_checkpoint()

        def run(turn: int) -> Outcome:
            query = f"SELECT {COLUMNS} FROM trips {BY_DRIVER.replace(':n', str(turn))}"
            with Session(database) as session:
                seconds = session.seconds([query])
                return Outcome(sorted(session.rows(query)), {"seconds": seconds})
        return run

    return alternate(trial, {name: side(database)
                             for name, database in twins(trial.data, 1).items()}, TURNS_PER_RUN)


def in_key_order(trial: Trial, from_any_key: bool) -> Iterator[Round]:
    start = f"WHERE uuid > {uuid_of(':n')}" if from_any_key else ""
    return twin_lookups(trial, 10, f"{start} ORDER BY uuid LIMIT 100", trial.data.base_rows, True)


def library_overhead(trial: Trial) -> Iterator[Round]:
    """A short query that is planned every time shows the cost of the hooks best."""
    data = trial.data
    database = data.database("ordinary", data.base("heap"),
                             lambda session: session.run("CREATE EXTENSION hudimerge"))
    sides = {side: lookups(database, f"WHERE uuid = {uuid_of(':n')}", data.base_rows, False,
                           "simple", settings)
             for side, settings in [("not loaded", ""),
                                    ("loaded", "-c session_preload_libraries=hudimerge")]}
    # The target is a difference of 2%.
    return alternate(trial, sides, 3 * TURNS_PER_RUN)


def update_by_key(trial: Trial, percent: int) -> Iterator[Round]:
    data = trial.data
    update = (f"\\set n random(0, {data.base_rows - 1})\n"
              f"UPDATE trips SET fare = fare + 1 WHERE uuid = {uuid_of(':n')};\n")
    script = f"BEGIN;\n{update * UPDATES_PER_TRANSACTION}COMMIT;"
    arguments = ["--protocol=prepared", f"--transactions={1 + data.scaled(12)}"]

    def side(template: str) -> Stepper:
        def step(session: Session, number: int) -> float:
            seconds = seconds_each(pgbench(session.database, script, number, arguments))
            return seconds / UPDATES_PER_TRANSACTION / TURNS_PER_RUN
        return Stepper(lambda: new_copy(template), step)

    sides = {name: side(database) for name, database in twins(data, percent).items()}
    return (run_in_steps(trial, sides, TURNS_PER_RUN) for _ in range(trial.runs))


def aggregate(trial: Trial, kind: str) -> Iterator[Round]:
    data = trial.data

    def fill(session: Session) -> None:
        session.run("CREATE EXTENSION pg_prewarm", "CREATE EXTENSION hudimerge")
        data.stream(kind).load_whole(session)

    database = data.database(f"aggregate_{kind}", "template0", fill)
    sources = {
        "DISTINCT ON": f"({LATEST.precombine.format(batch='stream')}) AS merged",
        "event_time_agg": """(SELECT (latest).*
                              FROM (SELECT hudimerge.event_time_agg(s, ts) AS latest
                                    FROM stream AS s GROUP BY uuid) AS groups) AS merged""",
    }
    # With the settings of the timed queries, and so with their plans.
    with Session(database) as session:
        check_rows(*(session.rows(data.fingerprint_query(source)) for source in sources.values()))
    # Counting each column makes the server produce all of them, and costs next to nothing.
    counts = ", ".join(f"count({column})" for column in COLUMNS.split(", "))
    return repeat_queries(trial, {side: Query(database, f"SELECT {counts} FROM {source}")
                                  for side, source in sources.items()}, turns_per_run=3)
