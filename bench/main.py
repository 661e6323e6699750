"""Runs the chosen rows and prints them as a Markdown table, each as soon as it is known."""

import argparse
import os
import re
import sys
from pathlib import Path

import psycopg

from data import Data
from experiment import run_alternately
from rows import EXPERIMENTS, HEADER, ROWS, Row
from server import InvalidRun, Session


def is_named(row: Row, name: str) -> bool:
    return f"-{name}-" in f"-{row.name}-"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Measures hudimerge against plain PostgreSQL, in a throwaway cluster.",
        epilog="rows:\n" + "\n".join(f"  {row.name:20}{row.workload}" for row in ROWS))
    parser.add_argument("names", nargs="*", metavar="ROW",
                        help="a row's name or a word of it, such as 'hot' or 'scan' "
                             "(default: all but tenfold)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies all sizes (default: 1)")
    parser.add_argument("--runs", type=int, default=3, help="runs of each side (default: 3)")
    # For bench/run.
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--check-arguments", action="store_true", help=argparse.SUPPRESS)

    arguments = parser.parse_intermixed_args()
    if not 0 < arguments.scale <= 100 or arguments.runs < 1:
        parser.error("--scale must be above 0 and at most 100, and --runs at least 1")
    for name in arguments.names:
        if not any(is_named(row, name) for row in ROWS):
            parser.error(f"no row is named {name!r} (--help lists them)")
    return arguments


def choose_rows(names: list[str]) -> list[Row]:
    """The tenfold rows are slow, so only a name that says 'tenfold' chooses them."""
    return [row for row in ROWS
            if any(is_named(row, name) and (row.experiment != "tenfold" or "tenfold" in name)
                   for name in names) or (not names and row.experiment != "tenfold")]


def describe_setting(data: Data, runs: int) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    with Session("postgres") as session:
        server = session.value("SHOW server_version")
        extension = session.value(
            "SELECT default_version FROM pg_available_extensions WHERE name = 'hudimerge'")
    return (f"hudimerge {extension} on PostgreSQL {server}; {len(os.sched_getaffinity(0))} cores "
            f"of {processor[1] if processor else os.uname().machine}, {memory:.0f} GiB.\n"
            f"{data.base_rows:,} base rows, {data.events:,} events, runs of each side: {runs}.")


def report(experiment: str, rows: list[Row], data: Data, runs: int) -> bool:
    """Runs each side that the rows need, once for all of them.  False if that did not count."""
    wanted = list(dict.fromkeys(side for row in rows for side in row.sides))
    try:
        medians = run_alternately(experiment, EXPERIMENTS[experiment](data), wanted, runs)
    except (InvalidRun, psycopg.Error) as error:
        print(f"{experiment}: {error}", file=sys.stderr)
        print("\n".join(row.line("failed", "", "", "**no**") for row in rows), flush=True)
        return False
    print("\n".join(row.format(medians) for row in rows), flush=True)
    return True


def main() -> int:
    arguments = parse_arguments()
    if arguments.check_arguments:
        return 0
    data = Data(arguments.scale, arguments.scratch)
    chosen = choose_rows(arguments.names)
    print(describe_setting(data, arguments.runs), HEADER, sep="\n\n", flush=True)

    all_valid = True
    for experiment in EXPERIMENTS:
        if rows := [row for row in chosen if row.experiment == experiment]:
            all_valid &= report(experiment, rows, data, arguments.runs)
    return 0 if all_valid else 1


if __name__ == "__main__":
    sys.exit(main())
