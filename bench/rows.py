"""The rows of the report: what each compares, and its target."""

from collections.abc import Callable
from dataclasses import dataclass

import reads
import writes
from experiment import Experiment, Medians
from writes import StreamSides

WRITE_BASELINES = ("ON CONFLICT", "MERGE")

# Run in this order.
EXPERIMENTS: dict[str, Experiment] = {
    "uniform": lambda data: StreamSides(data, "uniform").sides(),
    "hot": lambda data: StreamSides(data, "hot").sides(),
    "indexed": lambda data: StreamSides(data, "uniform", indexed=True).sides(),
    "deletes": lambda data: StreamSides(data, "deletes").sides(),
    "partial": lambda data: StreamSides(data, "partial").sides(),
    "single-uniform": lambda data: writes.single_rows(data, data.uniform_keys, 2000),
    "single-one-key": lambda data: writes.single_rows(data, 1, 1000),
    "scan-0": lambda data: reads.scan(data, 0),
    "scan-1": lambda data: reads.scan(data, 1),
    "scan-10": lambda data: reads.scan(data, 10),
    "lookup-0": lambda data: reads.key_lookup(data, 0),
    "lookup-10": lambda data: reads.key_lookup(data, 10),
    "lookup-0-busy": lambda data: reads.key_lookup(data, 0, busy=True),
    "lookup-10-busy": lambda data: reads.key_lookup(data, 10, busy=True),
    "lookup-index": reads.index_lookup,
    "lookup-index-busy": lambda data: reads.index_lookup(data, busy=True),
    "update-0": lambda data: reads.update_by_key(data, 0),
    "update-10": lambda data: reads.update_by_key(data, 10),
    "agg-hot": lambda data: reads.aggregate(data, "hot"),
    "agg-uniform": lambda data: reads.aggregate(data, "uniform"),
    "upsert": writes.upsert_function,
    "library": reads.library_overhead,
    "tenfold": writes.ten_times,
}


@dataclass(frozen=True)
class Target:
    bound: float
    at_least: bool

    def is_met(self, value: float) -> bool:
        return value >= self.bound if self.at_least else value <= self.bound


@dataclass(frozen=True)
class Row:
    name: str
    workload: str
    experiment: str
    sides: tuple[str, ...]
    # Gives the result, and the figures behind it.
    compute: Callable[[Medians], tuple[float, str]]
    unit: str
    target: Target | None = None

    def format(self, medians: Medians) -> str:
        value, figures = self.compute(medians)
        result = f"{value:.2f}" if self.unit.startswith("x") else f"{value:.0f}"
        target = met = ""
        if self.target:
            sign = "≥" if self.target.at_least else "≤"
            target = f"{sign} {self.target.bound:g}{self.unit.removesuffix(' the time')}"
            met = "yes" if self.target.is_met(value) else "**no**"
        return self.line(result + self.unit, figures, target.removesuffix(" the speed"), met)

    def line(self, *cells: str) -> str:
        return "| " + " | ".join([f"`{self.name}`", self.workload, *cells]) + " |"


HEADER = "| Row | Workload | Result | Medians | Target | Met |\n|---|---|---|---|---|---|"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def times(medians: Medians, ours: str, measure: str,
          baselines: tuple[str, ...]) -> tuple[float, str]:
    """Our time over the best baseline's."""
    seconds = {ours: medians[ours][measure]} | {
        side: medians[side]["seconds"] for side in baselines}
    return (seconds[ours] / min(seconds[side] for side in baselines),
            ", ".join(f"{side} {duration(value)}" for side, value in seconds.items()))


def speed(name: str, workload: str, experiment: str, at_least: float | None, ours: str = "mor",
          measure: str = "seconds", baselines: tuple[str, ...] = WRITE_BASELINES) -> Row:
    def compute(medians: Medians) -> tuple[float, str]:
        ratio, figures = times(medians, ours, measure, baselines)
        return 1 / ratio, figures

    return Row(name, workload, experiment, (*baselines, ours), compute, "x the speed",
               Target(at_least, at_least=True) if at_least else None)


def cost(name: str, workload: str, at_most: float | None, ours: str = "mor",
         baseline: str = "heap") -> Row:
    return Row(name, workload, name, (baseline, ours),
               lambda medians: times(medians, ours, "seconds", (baseline,)), "x the time",
               Target(at_most, at_least=False) if at_most else None)


def ingest_and_sustained(stream: str, description: str, ingest: float,
                         sustained: float | None) -> list[Row]:
    return [speed(f"ingest-{stream}", f"Ingest, {description}", stream, ingest),
            speed(f"sustained-{stream}", "Sustained: the same, and `compact()`", stream, sustained,
                  measure="sustained")]


def background(stream: str, target: float) -> Row:
    return speed(f"background-{stream}", "Sustained: the same, with background compaction", stream,
                 target, "background", "sustained")


def wal(medians: Medians) -> tuple[float, str]:
    return medians["mor"]["wal"], ", ".join(f"{side} {medians[side]['wal']:.0f} B"
                                            for side in (*WRITE_BASELINES, "append"))


def memory(side: str) -> Callable[[Medians], tuple[float, str]]:
    def compute(medians: Medians) -> tuple[float, str]:
        ingest, compaction = medians[side]["megabytes"], medians[side]["compaction_megabytes"]
        return max(ingest, compaction), f"ingest {ingest:.0f} MB, compaction {compaction:.0f} MB"
    return compute


def scan_memory(medians: Medians) -> tuple[float, str]:
    return medians["mor"]["megabytes"], f"heap {medians['heap']['megabytes']:.0f} MB"


def tenfold(name: str, workload: str, measure: str) -> Row:
    def compute(medians: Medians) -> tuple[float, str]:
        small, large = medians["1x"][measure], medians["10x"][measure]
        return large / 10 / small, f"{duration(large)} against {duration(small)}"

    return Row(name, workload, "tenfold", ("1x", "10x"), compute, "x the time",
               Target(2, at_least=False))


ROWS = [
    *ingest_and_sustained("uniform", "`mor`, uniform", 5, 1),
    background("uniform", 1),
    speed("ingest-cow", "Ingest, `cow`, uniform", "uniform", 1, "cow"),
    Row("limit", "Ingest, `mor`, uniform, against appending to a heap with no index", "uniform",
        ("append", "MERGE", "mor"), lambda medians: times(medians, "mor", "seconds", ("append",)),
        "x the time"),
    Row("wal", "WAL per record ingested, uniform", "uniform", (*WRITE_BASELINES, "append", "mor"),
        wal, " B", Target(150, at_least=False)),
    Row("memory-write", "Peak private memory of the writing backend, uniform", "uniform",
        ("MERGE", "mor"), memory("mor"), " MB"),
    *ingest_and_sustained("hot", "`mor`, hot", 5, 3),
    background("hot", 3),
    *ingest_and_sustained("indexed", "`mor`, uniform, two more indexes", 10, None),
    *ingest_and_sustained("deletes", "`mor`, uniform, 5% delete events", 5, None),
    *ingest_and_sustained("partial", "`mor`, uniform, partial updates", 5, None),
    speed("single-uniform", "Single-row upserts, prepared, 8 clients, uniform", "single-uniform",
          0.7, baselines=("ON CONFLICT",)),
    speed("single-one-key", "The same on one key", "single-one-key", 1, baselines=("ON CONFLICT",)),
    cost("scan-0", "Full scan with an aggregate, nothing pending", 1.1),
    cost("scan-1", "The same, 1% of the keys pending", 1.6),
    cost("scan-10", "The same, 10% of the keys pending", 3),
    Row("memory-scan", "Peak private memory of that scan", "scan-10", ("heap", "mor"), scan_memory,
        " MB"),
    cost("lookup-0", "Key lookup, prepared, nothing pending", 1.4),
    cost("lookup-10", "The same, 10% pending", 2.5),
    cost("lookup-0-busy", "Key lookup after a commit, nothing pending", 1.4),
    cost("lookup-10-busy", "The same, 10% pending", 2.5),
    cost("lookup-index", "Lookup by another index, 1% pending", None),
    cost("lookup-index-busy", "The same after a commit", None),
    cost("update-0", "`UPDATE` by key, prepared, nothing pending", None),
    cost("update-10", "The same, 10% pending", None),
    speed("agg-hot", "`event_time_agg` by key, hot", "agg-hot", 1.5, "event_time_agg",
          baselines=("DISTINCT ON",)),
    speed("agg-uniform", "The same, uniform", "agg-uniform", 0.8, "event_time_agg",
          baselines=("DISTINCT ON",)),
    speed("upsert", "`upsert()` of the whole stream into a heap, uniform", "upsert", 0.9,
          "upsert()", baselines=("MERGE",)),
    cost("library", "Key lookup in an ordinary table, with the library loaded", None, "loaded",
         "not loaded"),
    tenfold("tenfold-ingest", "Ten times the data: ingest, per record", "seconds"),
    tenfold("tenfold-sustained", "Ten times the data: sustained, per record", "sustained"),
    Row("tenfold-memory", "Ten times the data: peak private memory", "tenfold", ("10x",),
        memory("10x"), " MB"),
]
