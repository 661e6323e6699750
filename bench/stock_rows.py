"""The rows of the stock workload.  Their runs vary widely, so each figure comes with its range."""

import hashlib
import statistics
from collections.abc import Callable, Sequence

import hot_key
import stock
import stock_reads
import stock_singles
from experiment import Experiment, Round
from row import SIZE, SPEED, TIME, Computed, Row, duration, label, memory, readings
from stock import StockWorkload

# initdb's, in megabytes.
WORK_MEM = 4
MAINTENANCE_WORK_MEM = 64

SIDES = ("heap", "mor")

# With a heap base, and with a sorted one; or none.
Targets = tuple[float, ...]

EXPERIMENTS: dict[str, Experiment] = {
    "stock": lambda trial: stock.sustained(trial, StockWorkload(trial.data)),
    "stock-indexed": lambda trial: stock.sustained(trial, StockWorkload(trial.data, indexed=True)),
    "stock-clients": lambda trial: stock.sustained(
        trial, StockWorkload(trial.data, transaction_size=50, clients=4)),
    "stock-wide": lambda trial: stock.sustained(
        trial, StockWorkload(trial.data.variant("stock_wide", 0.1, columns=200))),
    "stock-ascending": lambda trial: stock.sustained(
        trial, StockWorkload(trial.data.variant("ascending", 1, ascending=True), "ascending")),
    "stock-during": stock_reads.during,
    "stock-single": stock_singles.single_rows,
    "stock-pgbench": stock_singles.pgbench_own_script,
    "stock-copy": stock_reads.count_after_copy,
    "stock-snapshot": lambda trial: stock.sustained(trial, StockWorkload(trial.data),
                                                    hold_snapshot=True),
    "stock-tenfold": stock.ten_times,
    "stock-hot-key": hot_key.memory,
}


def megabytes(size: float) -> str:
    return f"{size / 2**20:,.0f} MB"


def factor(value: float) -> str:
    return f"{value:.2f}x"


def spread(values: Sequence[float], show: Callable[[float], str]) -> str:
    """The median, and the range if there is one."""
    low, high = show(min(values)), show(max(values))
    return show(statistics.median(values)) + (f" ({low} to {high})" if low != high else "")


def figures(rounds: Sequence[Round], sides: Sequence[str], measure: str,
            show: Callable[[float], str] = duration) -> str:
    return ", ".join(f"{label(rounds, side)} {spread(readings(rounds, side, measure), show)}"
                     for side in reversed(sides))


def raw_figures(experiment: str, rounds: Sequence[Round], side: str) -> str:
    """Every measure of one side.  A query's is over all of its moments."""
    values: dict[str, list[float]] = {}
    for measure in rounds[0][side].measures:
        values.setdefault(measure.split()[0], []).extend(readings(rounds, side, measure))

    def show(measure: str) -> Callable[[float], str]:
        if measure.endswith("megabytes"):
            return "{:.0f} MB".format
        return megabytes if measure in ("wal", "disk", "peak_disk") else duration

    lines = {measure: spread(each, show(measure)) for measure, each in values.items()}
    # A run that lasts for a set time has no fixed rows to end with.
    if experiment != "stock-single" and (rows := rounds[0][side].rows) is not None:
        lines["checksum"] = hashlib.sha256(repr(rows).encode()).hexdigest()[:12]
    return "\n".join([f"{experiment}, {label(rounds, side)}:",
                      *(f"  {name:22}{text}" for name, text in lines.items())])


def ratios(rounds: Sequence[Round], sides: Sequence[str], measure: str) -> list[float]:
    baseline, ours = (readings(rounds, side, measure) for side in sides)
    return [one / other for one, other in zip(ours, baseline)]


def summary(values: Sequence[float], *details: str) -> Computed:
    runs = [f"runs {factor(min(values))} to {factor(max(values))}"] if len(values) > 1 else []
    return [statistics.median(values)], "; ".join([*runs, *details])


def ratio(unit: str, name: str, workload: str, targets: Targets, experiment: str = "",
          measure: str = "seconds", beside: tuple[str, str] | None = None,
          sides: tuple[str, str] = SIDES, times_the_data: int = 1) -> Row:
    """'beside' is the title and the name of a time that is reported too."""
    def compute(rounds: Sequence[Round]) -> Computed:
        values = [each / times_the_data for each in ratios(rounds, sides, measure)]
        return summary([1 / value for value in values] if unit == SPEED else values,
                       figures(rounds, sides, measure, megabytes if unit == SIZE else duration),
                       *([f"{beside[0]}: {figures(rounds, sides, beside[1])}"] if beside else []))

    return Row(name, workload, experiment or name, sides, compute, unit, targets[:1], targets[1:])


def sustained(name: str, workload: str, targets: Targets, experiment: str = "") -> Row:
    return ratio(SPEED, name, workload, targets, experiment, "sustained", ("CPU", "cpu"))


def peer(side: str, workload: str) -> Row:
    return ratio(SPEED, f"stock-peer-{side}", workload, (), "stock", "sustained",
                 ("the stream alone", "seconds"), ("heap", side))


def during(question: str, workload: str, targets: Targets, worst: bool = False) -> Row:
    """A run's ratio is the median of its moments' ratios, or the worst of them."""
    moments = [f"{question} {moment}" for moment in range(stock_reads.MOMENTS)]

    def compute(rounds: Sequence[Round]) -> Computed:
        def at_all_moments(side: str) -> list[float]:
            return [each for moment in moments for each in readings(rounds, side, moment)]

        runs = list(zip(*(ratios(rounds, SIDES, moment) for moment in moments)))
        return summary(
            [max(run) if worst else statistics.median(run) for run in runs],
            f"moments {spread([each for run in runs for each in run], factor)}",
            ", ".join(f"{side} {spread(at_all_moments(side), duration)}" for side in SIDES[::-1]))

    return Row(f"stock-during-{question}", workload, "stock-during", SIDES, compute, TIME,
               targets[:1], targets[1:])


ROWS = [
    sustained("stock-sustained", "Stock server: sustained, until the worker is at rest", (2.5, 6),
              "stock"),
    sustained("stock-indexed", "The same, with indexes on `driver` and `ts`", (3, 8)),
    sustained("stock-clients", "The same, in transactions of 50 from four clients", (1.5, 3)),
    sustained("stock-wide", "The same, 200 columns, a tenth of the size", (1, 2)),
    sustained("stock-ascending", "The same, ascending keys with 5% repeats", (1.5, 3)),
    peer("clickhouse", "The first stream through ClickHouse's `ReplacingMergeTree`"),
    peer("rocksdb", "The same through RocksDB"),
    ratio(SIZE, "stock-wal", "WAL, until at rest", (0.45, 0.2), "stock", "wal"),
    ratio(SIZE, "stock-disk-rest", "Disk at rest", (1.3, 0.6), "stock", "disk"),
    ratio(SIZE, "stock-disk-peak", "Disk at its peak", (2, 1.3), "stock", "peak_disk"),

    during("scan", "Full scan with an aggregate, during the stream: the worst", (3, 2), worst=True),
    ratio(TIME, "stock-compacted-scan", "The same at rest, after `compact()`", (1.05, 0.7),
          "stock-during", "compacted"),
    during("lookup", "Key lookup, prepared, during the stream", (1.5, 1.5)),
    during("range", "A range of 1,000 keys, during the stream", (2, 0.5)),
    during("index", "Ten rows by another btree, during the stream, as a session's first query",
           (3, 3)),
    during("newest", "The same for `ORDER BY ts DESC LIMIT 10`", (3, 3)),

    ratio(SPEED, "stock-single-speed", "Single-row upserts, 8 clients, for ten minutes", (1.3, 2),
          "stock-single"),
    ratio(TIME, "stock-single-p99", "Their 99th percentile", (1.2, 1), "stock-single", "percentile",
          ("the slowest", "slowest")),
    ratio(TIME, "stock-pgbench", "pgbench's own script, on hudimerge tables", (1.2, 1.5)),
    ratio(TIME, "stock-copy", "`count(*)` straight after a first `COPY` of 5 million rows",
          (3, 1.5), beside=("the `COPY`", "copy")),

    sustained("stock-snapshot-speed", "Sustained, with a snapshot held through the stream", (2, 4),
              "stock-snapshot"),
    ratio(SIZE, "stock-snapshot-disk", "Disk at its peak, with that snapshot", (2, 1.5),
          "stock-snapshot", "peak_disk"),
    ratio(TIME, "stock-tenfold", "Ten times the data: sustained, per record", (1.5, 1.5),
          measure="sustained", beside=("CPU", "cpu"), sides=("1x", "10x"), times_the_data=10),

    memory("stock-memory-write", "Peak private memory of the writer, and of the worker", "stock",
           "mor", "heap",
           {"megabytes": 3 * WORK_MEM, "compaction_megabytes": MAINTENANCE_WORK_MEM}),
    memory("stock-memory-read", "Peak private memory of the reader, during the stream",
           "stock-during", "mor", "heap", {"megabytes": 3 * WORK_MEM}),
    memory("stock-memory-hot-key", "Peak private memory for one key: ingest, scan, `compact()`",
           "stock-hot-key", "mor", "heap",
           {"megabytes": 3 * WORK_MEM, "scan_megabytes": 3 * WORK_MEM,
            "compaction_megabytes": MAINTENANCE_WORK_MEM}),
]
