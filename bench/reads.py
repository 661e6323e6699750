"""The experiments on a table at rest: a hudimerge table with records pending, and its heap twin."""

from collections.abc import Callable

from baselines import LATEST
from data import COLUMNS, Data, fingerprint, uuid_of
from experiment import Outcome, Side
from server import InvalidRun, PeakMemory, Session, copy_database, pgbench
from writes import plain_inserts

SCANS_PER_RUN = 3
CHECKED_LOOKUPS = 20
UPDATES_PER_TRANSACTION = 100

# A backend reuses what it has merged for as long as nothing in the cluster commits.  A query with
# this among its columns commits, so the next one gains nothing from it, as on a busy server.
COMMITS = "pg_current_xact_id() IS NOT NULL"


def twins(data: Data, percent: int) -> dict[str, str]:
    """Two databases with the same rows.  Those with 1% pending have the secondary indexes."""
    names = {"heap": f"heap_{percent}", "mor": f"mor_{percent}"}
    if names["mor"] in data.databases:
        return names
    copy_database(names["heap"], data.base("heap", indexed=percent == 1))
    copy_database(names["mor"], data.base("hudimerge", indexed=percent == 1))
    with Session(names["heap"]) as heap, Session(names["mor"]) as mor:
        if percent:
            stream = data.newer_records(percent)
            # Rewritten, so that the baseline does not pay for the space of the replaced rows.
            heap.run(LATEST.merge(stream.load_whole(heap)), "SET maintenance_work_mem = '1GB'",
                     "VACUUM FULL trips", "VACUUM (FREEZE, ANALYZE) trips")
            mor.run(*plain_inserts(stream.load_batches(mor)))
            if mor.pending_records() != stream.events:
                raise InvalidRun(f"{mor.pending_records()} records pending, not {stream.events}")
        if fingerprint(heap) != fingerprint(mor):
            raise InvalidRun("the table and its heap twin have different rows")
    data.databases.update(names.values())
    return names


def on_database(database: str, measure: Callable[[Session, int], Outcome]) -> Side:
    def run(number: int) -> Outcome:
        with Session(database) as session:
            session.warm_up_and_checkpoint()
            return measure(session, number)
    return run


def on_twins(data: Data, percent: int,
             measure: Callable[[Session, int], Outcome]) -> dict[str, Side]:
    return {side: on_database(name, measure) for side, name in twins(data, percent).items()}


def scan(data: Data, percent: int) -> dict[str, Side]:
    query = f"SELECT count(*), sum(fare), max(ts), {COMMITS} FROM trips"

    def measure(session: Session, _: int) -> Outcome:
        with PeakMemory(session) as memory:
            rows = session.rows(query)
        seconds = session.seconds([query] * SCANS_PER_RUN) / SCANS_PER_RUN
        return Outcome(rows, {"seconds": seconds, "megabytes": memory.megabytes})

    return on_twins(data, percent, measure)


def lookups(data: Data, condition: str, values: int, protocol: str = "prepared",
            settings: str = "", busy: bool = False) -> Callable[[Session, int], Outcome]:
    """Times lookups by 'condition' for random values of :n, and returns the rows of a few."""
    query = f"SELECT {COLUMNS}{', ' + COMMITS if busy else ''} FROM trips WHERE {condition}"
    script = f"\\set n random(0, {values - 1})\n{query};"
    arguments = [f"--protocol={protocol}", f"--time={min(2, data.scaled(2))}"]

    def measure(session: Session, number: int) -> Outcome:
        seconds = pgbench(session.database, script, number, arguments, settings)
        session.run(f"PREPARE lookup (int) AS {query.replace(':n', '$1')}")
        rows = [sorted(session.rows(f"EXECUTE lookup ({n})")) for n in range(CHECKED_LOOKUPS)]
        return Outcome(rows, {"seconds": seconds})
    return measure


def key_lookup(data: Data, percent: int, busy: bool = False) -> dict[str, Side]:
    return on_twins(data, percent,
                    lookups(data, f"uuid = {uuid_of(':n')}", data.base_rows, busy=busy))


def index_lookup(data: Data, busy: bool = False) -> dict[str, Side]:
    return on_twins(data, 1,
                    lookups(data, "driver = 'driver-' || :n::text", data.drivers, busy=busy))


def library_overhead(data: Data) -> dict[str, Side]:
    """A short query that is planned every time shows the cost of the hooks best."""
    copy_database("ordinary", data.base("heap"))
    with Session("ordinary") as session:
        session.run("CREATE EXTENSION hudimerge")
    return {side: on_database("ordinary", lookups(data, f"uuid = {uuid_of(':n')}", data.base_rows,
                                                  "simple", settings))
            for side, settings in [("not loaded", ""),
                                   ("loaded", "-c session_preload_libraries=hudimerge")]}


def update_by_key(data: Data, percent: int) -> dict[str, Side]:
    """Changes the twins, so it runs after all that reads them."""
    update = (f"\\set n random(0, {data.base_rows - 1})\n"
              f"UPDATE trips SET fare = fare + 1 WHERE uuid = {uuid_of(':n')};\n")
    script = f"BEGIN;\n{update * UPDATES_PER_TRANSACTION}COMMIT;"
    arguments = ["--protocol=prepared", f"--transactions={data.scaled(100)}"]

    def measure(session: Session, number: int) -> Outcome:
        seconds = pgbench(session.database, script, number, arguments) / UPDATES_PER_TRANSACTION
        return Outcome(fingerprint(session), {"seconds": seconds})

    return on_twins(data, percent, measure)


def aggregate(data: Data, kind: str) -> dict[str, Side]:
    database = f"aggregate_{kind}"
    copy_database(database, "template0")
    with Session(database) as session:
        session.run("CREATE EXTENSION pg_prewarm", "CREATE EXTENSION hudimerge")
        stream = data.stream(kind).load_whole(session)

    def side(query: str) -> Side:
        # Counting each column makes the server produce all of them, and costs next to nothing.
        counts = ", ".join(f"count({column})" for column in COLUMNS.split(", "))

        def measure(session: Session, _: int) -> Outcome:
            seconds = session.seconds([f"SELECT {counts} FROM ({query}) AS merged"])
            return Outcome(fingerprint(session, f"({query}) AS merged"), {"seconds": seconds})
        return on_database(database, measure)

    return {
        "DISTINCT ON": side(LATEST.precombine.format(batch=stream)),
        "event_time_agg": side(f"""SELECT (latest).*
                                   FROM (SELECT hudimerge.event_time_agg(s, ts) AS latest
                                         FROM {stream} AS s GROUP BY uuid) AS groups"""),
    }
