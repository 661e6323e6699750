"""The rows of the report: what each compares, and its target."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

import history
import messages
import natural_key
import reads
import singles
import stock_rows
import writes
from experiment import Experiment, Round
from row import SPEED, TIME, Computed, Row, duration, label, memory, readings
from writes import Workload

# In megabytes, as bench/run and the sides set them.
WORK_MEM = 64
SMALL_WORK_MEM = 4
MAINTENANCE_WORK_MEM = 64

EXPERIMENTS: dict[str, Experiment] = {
    "uniform": lambda trial: writes.whole_runs(trial, Workload(trial.data)),
    "hot": lambda trial: writes.whole_runs(trial, Workload(trial.data, "hot")),
    "limit": lambda trial: writes.batch_by_batch(trial, Workload(trial.data)),
    "limit-hot": lambda trial: writes.batch_by_batch(trial, Workload(trial.data, "hot")),
    "indexed": lambda trial: writes.whole_runs(trial, Workload(trial.data, indexed=True)),
    "deletes": lambda trial: writes.whole_runs(trial, Workload(trial.data, "deletes")),
    "partial": lambda trial: writes.whole_runs(trial, Workload(trial.data, "partial")),
    "wide": lambda trial: writes.whole_runs(
        trial, Workload(trial.data.variant("wide", 0.1, columns=200))),
    "partitions": lambda trial: writes.whole_runs(
        trial, Workload(trial.data.variant("partitioned", 0.25, partitions=1000))),
    "single-uniform": lambda trial: singles.throughput(trial, trial.data.uniform_keys, 250),
    "single-one-key": lambda trial: singles.throughput(trial, 1, 125),
    "single-p99": singles.latency_during_compaction,
    "scan-0": lambda trial: reads.scan(trial, 0),
    "scan-1": lambda trial: reads.scan(trial, 1),
    "scan-10": lambda trial: reads.scan(trial, 10),
    "scan-small": lambda trial: reads.scan(trial, 10, [writes.SMALL_WORK_MEM]),
    "scan-parallel-1": lambda trial: reads.parallel_scan(trial, 1),
    "scan-parallel-10": lambda trial: reads.parallel_scan(trial, 10),
    "ordered-first": lambda trial: reads.in_key_order(trial, from_any_key=False),
    "ordered-next": lambda trial: reads.in_key_order(trial, from_any_key=True),
    "lookup-0": lambda trial: reads.key_lookup(trial, 0),
    "lookup-10": lambda trial: reads.key_lookup(trial, 10),
    "lookup-0-busy": lambda trial: reads.key_lookup(trial, 0, busy=True),
    "lookup-10-busy": lambda trial: reads.key_lookup(trial, 10, busy=True),
    "lookup-index": reads.index_lookup,
    "lookup-index-busy": lambda trial: reads.index_lookup(trial, busy=True),
    "lookup-index-first": reads.first_index_lookup,
    "update-0": lambda trial: reads.update_by_key(trial, 0),
    "update-10": lambda trial: reads.update_by_key(trial, 10),
    "agg-hot": lambda trial: reads.aggregate(trial, "hot"),
    "agg-uniform": lambda trial: reads.aggregate(trial, "uniform"),
    "natural-key": natural_key.upserts,
    "upsert": writes.upsert_function,
    "library": reads.library_overhead,
    "history-ingest": lambda trial: writes.batch_by_batch(trial, Workload(trial.data)),
    "history": lambda trial: writes.whole_runs(trial, Workload(trial.data)),
    "history-single": lambda trial: singles.throughput(trial, trial.data.uniform_keys, 250),
    "history-changes-pending": lambda trial: history.changes_by_size(trial, compacted=False),
    "history-changes-compacted": lambda trial: history.changes_by_size(trial, compacted=True),
    "history-as-of-pending": lambda trial: history.time_travel(trial, compacted=False),
    "history-as-of-compacted": lambda trial: history.time_travel(trial, compacted=True),
    "messages": messages.batch_by_batch,
    "messages-tenfold": messages.ten_times,
    "tenfold": writes.ten_times,
    **stock_rows.EXPERIMENTS,
}


def times(rounds: Sequence[Round], *sides: tuple[str, str]) -> tuple[float, str]:
    """The median ratio of the first side's measure to the second's, round by round."""
    seconds = [readings(rounds, side, measure) for side, measure in sides]
    return (statistics.median(first / second for first, second in zip(*seconds)),
            ", ".join(f"{label(rounds, side)} {duration(statistics.median(each))}"
                      for (side, _), each in zip(sides, seconds)))


def ratio(unit: str, name: str, workload: str, target: float | None = None, experiment: str = "",
          ours: str = "mor", baseline: str = "heap", measure: str = "seconds") -> Row:
    def compute(rounds: Sequence[Round]) -> Computed:
        value, figures = times(rounds, (ours, measure), (baseline, "seconds"))
        return [1 / value if unit == SPEED else value], figures

    return Row(name, workload, experiment or name, (baseline, ours), compute, unit,
               (target,) if target else ())


def ingest_and_sustained(stream: str, description: str, ingest: float | None = None,
                         sustained: float | None = None, experiment: str = "",
                         ours: str = "mor") -> list[Row]:
    experiment = experiment or stream
    return [ratio(SPEED, f"ingest-{stream}", f"Ingest, {description}", ingest, experiment, ours),
            ratio(SPEED, f"sustained-{stream}", "Sustained: the same, and `compact()`", sustained,
                  experiment, ours, measure="sustained")]


def background(stream: str, target: float) -> Row:
    return ratio(SPEED, f"background-{stream}", "Sustained: the same, with background compaction",
                 target, stream, "background", measure="sustained")


def wal(rounds: Sequence[Round]) -> Computed:
    mor, heap = (statistics.median(readings(rounds, side, "wal")) for side in ("mor", "heap"))
    return [mor], f"{label(rounds, 'heap')} {heap:.0f} B"


def write_memory(name: str, experiment: str, ours: str = "mor", baseline: str = "heap",
                 work_mem: int = WORK_MEM) -> Row:
    return memory(name, "Peak private memory of that ingest, and that compaction", experiment, ours,
                  baseline, {"megabytes": 3 * work_mem,
                             "compaction_megabytes": MAINTENANCE_WORK_MEM})


def scan_memory(name: str, experiment: str, work_mem: int = WORK_MEM) -> Row:
    return memory(name, "Peak private memory of that scan", experiment, "mor", "heap",
                  {"megabytes": 3 * work_mem})


def percentile(rounds: Sequence[Round]) -> Computed:
    sides = ("mor", "ON CONFLICT")
    value, figures = times(rounds, *((side, "seconds") for side in sides))
    slowest = " and ".join(duration(max(readings(rounds, side, "slowest"))) for side in sides)
    return [value], f"{figures}; the slowest {slowest}"


def tenfold(name: str, workload: str, measure: str) -> Row:
    def compute(rounds: Sequence[Round]) -> Computed:
        value, figures = times(rounds, ("10x", measure), ("1x", measure))
        return [value / 10], figures

    return Row(name, workload, "tenfold", ("1x", "10x"), compute, TIME, (1.5,))


ROWS = [
    *stock_rows.ROWS,

    *ingest_and_sustained("uniform", "`mor`, uniform", 8, 1.3),
    write_memory("memory-write", "uniform"),
    background("uniform", 1.3),
    ratio(SPEED, "ingest-cow", "Ingest, `cow`, uniform", 1.2, "uniform", "cow"),
    Row("wal", "WAL per record ingested, uniform", "uniform", ("heap", "mor"), wal, " B", (100,)),
    *ingest_and_sustained("small", "`mor`, uniform, `work_mem` of 4 MB", experiment="uniform",
                          ours="mor at 4 MB"),
    write_memory("memory-small", "uniform", "mor at 4 MB", work_mem=SMALL_WORK_MEM),
    *ingest_and_sustained("hot", "`mor`, hot", 7, 4),
    background("hot", 4),
    ratio(TIME, "limit", "Ingest, `mor`, uniform, against appending to a heap with no index", 1.15,
          baseline="append"),
    ratio(TIME, "limit-hot", "The same, hot", 1.15, baseline="append"),
    *ingest_and_sustained("indexed", "`mor`, uniform, two more indexes", 15),
    *ingest_and_sustained("deletes", "`mor`, uniform, 5% delete events", 8),
    *ingest_and_sustained("partial", "`mor`, uniform, partial updates", 8),
    *ingest_and_sustained("wide", "`mor`, uniform, 200 columns"),
    write_memory("memory-wide", "wide"),
    *ingest_and_sustained("partitions", "`mor`, uniform, 1,000 partitions"),
    write_memory("memory-partitions", "partitions"),
    ratio(SPEED, "natural-key-outcome", "Ingest by a natural key, with an identity id", None,
          "natural-key", "outcome", "ON CONFLICT"),
    ratio(SPEED, "natural-key-record", "The same with `report = 'record'`", None, "natural-key",
          "record", "ON CONFLICT"),
    ratio(SPEED, "natural-key-sustained", "Sustained: the same, and `compact()`", None,
          "natural-key", "record", "ON CONFLICT", "sustained"),

    ratio(SPEED, "single-uniform", "Single-row upserts, prepared, 8 clients, uniform", 1,
          baseline="ON CONFLICT"),
    ratio(SPEED, "single-one-key", "The same on one key", 2, baseline="ON CONFLICT"),
    Row("single-p99", "Their 99th percentile, uniform, while compaction runs", "single-p99",
        ("ON CONFLICT", "mor"), percentile, TIME),

    ratio(TIME, "scan-0", "Full scan with an aggregate, nothing pending", 1.05),
    ratio(TIME, "scan-1", "The same, 1% of the keys pending", 1.3),
    ratio(TIME, "scan-10", "The same, 10% of the keys pending", 2),
    scan_memory("memory-scan", "scan-10"),
    ratio(TIME, "scan-small", "Full scan, 10% pending, `work_mem` of 4 MB"),
    scan_memory("memory-scan-small", "scan-small", SMALL_WORK_MEM),
    ratio(TIME, "scan-parallel-1", "Parallel full scan, 1% pending"),
    ratio(TIME, "scan-parallel-10", "The same, 10% pending"),
    ratio(TIME, "ordered-first", "`ORDER BY` the key `LIMIT 100`, 10% pending"),
    ratio(TIME, "ordered-next", "The same, from a random key on"),
    ratio(TIME, "lookup-0", "Key lookup, prepared, nothing pending", 1.15),
    ratio(TIME, "lookup-10", "The same, 10% pending", 1.5),
    ratio(TIME, "lookup-0-busy", "Key lookup after a commit, nothing pending", 1.15),
    ratio(TIME, "lookup-10-busy", "The same, 10% pending", 1.5),
    ratio(TIME, "lookup-index", "Lookup by another index, 1% pending", 3),
    ratio(TIME, "lookup-index-busy", "The same after a commit", 3),
    ratio(TIME, "lookup-index-first", "The same, as a new session's first query"),
    ratio(TIME, "update-0", "`UPDATE` by key, prepared, nothing pending"),
    ratio(TIME, "update-10", "The same, 10% pending"),

    ratio(SPEED, "agg-hot", "`event_time_agg` by key, hot", 2.5, ours="event_time_agg",
          baseline="DISTINCT ON"),
    ratio(SPEED, "agg-uniform", "The same, uniform", 1, ours="event_time_agg",
          baseline="DISTINCT ON"),
    ratio(SPEED, "upsert", "`upsert()` of the whole stream into a heap, uniform", 1,
          ours="upsert()", baseline="MERGE"),
    ratio(TIME, "library", "Key lookup in an ordinary table, with the library loaded", 1.02,
          ours="loaded", baseline="not loaded"),

    ratio(TIME, "history-ingest", "Ingest with history, uniform, against ingest without", 1.2,
          ours="history", baseline="mor"),
    ratio(SPEED, "history-ingest-trigger", "The same, against a heap with a history trigger", None,
          "history", "history", "row trigger"),
    ratio(SPEED, "history-sustained", "Sustained: the same, and `compact()`", 2, "history",
          "history", "row trigger", "sustained"),
    ratio(SPEED, "history-sustained-statement", "The same, if the trigger fires once a statement",
          None, "history", "history", "statement trigger", "sustained"),
    ratio(SPEED, "history-single", "Single-row upserts with history, 8 clients, uniform",
          ours="history", baseline="ON CONFLICT and trigger"),
    ratio(TIME, "history-changes-pending",
          "`changes`: 10,000 pending, in a table ten times larger", 2, ours="large",
          baseline="small"),
    ratio(TIME, "history-changes-compacted", "The same after compaction", 2, ours="large",
          baseline="small"),
    ratio(TIME, "history-as-of-pending", "Full scan `as_of` 10,000 pending changes ago", 2,
          ours="as_of", baseline="current"),
    ratio(TIME, "history-as-of-compacted", "The same after compaction", 2, ours="as_of",
          baseline="current"),

    replace(ratio(SPEED, "messages", "Debezium messages, uniform, against `jsonb_populate_record`",
                  3, ours="apply_changes()", baseline="ON CONFLICT"), sorted_targets=(3,)),
    ratio(SPEED, "messages-sustained", "Sustained: the same, and `compact()`", None, "messages",
          "apply_changes()", "ON CONFLICT", "sustained"),
    memory("messages-tenfold-memory", "Peak private memory of ten times the messages, in one call",
           "messages-tenfold", "10x", "1x", {"megabytes": 3 * WORK_MEM}),

    tenfold("tenfold-ingest", "Ten times the data: ingest, per record", "seconds"),
    tenfold("tenfold-sustained", "Ten times the data: sustained, per record", "sustained"),
    write_memory("tenfold-memory", "tenfold", "10x", "1x"),
]
