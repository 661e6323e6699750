"""Runs the chosen rows and prints them as a Markdown table, each as soon as it is known."""

import argparse
import os
import re
import sys
from pathlib import Path

import psycopg

import chart
import results
import stock
import stock_rows
from data import Data
from experiment import Round, Trial, conduct
from results import Result, Results
from row import LAYOUTS, Row
from rows import EXPERIMENTS, ROWS
from server import InvalidRun, Session

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmark.md"
BEGIN = "<!-- bench/run --publish writes from here -->"
END = "<!-- to here -->"
# A row with one of these in its name is slow, and is chosen only by a name that has it too.
SLOW = ("stock", "tenfold", "peer")
# What --side stands for among the sides of the stock rows.
SIDES = {"hudimerge": ("mor", "1x", "10x"), "heap": ("heap",)}


def choose_rows(names: list[str]) -> list[Row]:
    def is_chosen(row: Row, name: str) -> bool:
        return ((not names or f"-{name}-" in f"-{row.name}-")
                and all(word in name for word in SLOW if word in row.name))

    return [row for row in ROWS if any(is_chosen(row, name) for name in names or [""])]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Measures hudimerge against plain PostgreSQL, in a throwaway cluster.",
        epilog="rows:\n" + "\n".join(f"  {row.name:29}{row.workload}" for row in ROWS))
    parser.add_argument("names", nargs="*", metavar="ROW",
                        help="a row's name or a word of it, such as 'hot' or 'scan' "
                             "(default: all but stock and tenfold)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies all sizes (default: 1)")
    parser.add_argument("--runs", type=int, default=3, help="runs of each side (default: 3)")
    parser.add_argument("--layout", choices=LAYOUTS, default=LAYOUTS[0],
                        help="the base_layout of the hudimerge tables (default: %(default)s)")
    parser.add_argument("--side", choices=list(SIDES),
                        help="runs only that side of the stock rows, and prints its raw figures")
    parser.add_argument("--results", type=Path, metavar="FILE",
                        help="keeps each row's result in FILE, in place of an earlier one")
    parser.add_argument("--publish", action="store_true",
                        help="measures nothing, but rewrites the table and the chart of "
                             "docs/benchmark.md from the --results")
    # For bench/run.
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--server", help=argparse.SUPPRESS)
    parser.add_argument("--list-servers", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--show-layout", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--check-arguments", action="store_true", help=argparse.SUPPRESS)

    arguments = parser.parse_intermixed_args()
    if not 0 < arguments.scale <= 100 or arguments.runs < 1:
        parser.error("--scale must be above 0 and at most 100, and --runs at least 1")
    for name in arguments.names:
        if not name or not choose_rows([name]):
            parser.error(f"no row is named {name!r} (--help lists them)")
    if arguments.side:
        if arguments.results or any(row.server != "stock" for row in choose_rows(arguments.names)):
            parser.error("--side takes only stock rows, and no --results")
        for row in choose_rows(arguments.names):
            if not set(row.sides) & set(SIDES[arguments.side]):
                parser.error(f"{row.name} has no side {arguments.side}")
    if arguments.results and not os.access(arguments.results.parent, os.W_OK):
        parser.error(f"cannot write to {arguments.results.parent}")
    try:
        saved = arguments.results and results.load(arguments.results)
    except (OSError, ValueError, TypeError, AttributeError) as error:
        parser.error(f"{arguments.results} is not a file of results: {error}")
    if arguments.publish and (arguments.names or not saved):
        parser.error("--publish takes no rows, and needs --results with some in it")
    return arguments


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


def measure(experiment: str, rows: list[Row], data: Data, runs: int,
            only: str | None) -> list[Round]:
    """Runs each side that the rows need, once for all of them.  No rounds if it does not count."""
    sides = list(dict.fromkeys(side for row in rows for side in row.sides
                               if not only or side in SIDES[only]))
    try:
        return conduct(experiment, EXPERIMENTS[experiment], Trial(data, sides, runs))
    except (InvalidRun, psycopg.Error) as error:
        print(f"{experiment}: {error}", file=sys.stderr)
        return []


def publish(saved: Results) -> None:
    before, begin, rest = PAGE.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        sys.exit(f"{PAGE} lacks the lines {BEGIN} and {END}")
    picture = PAGE.with_suffix(".svg")
    picture.write_text(chart.draw(saved))
    image = f"![The speed of hudimerge against plain PostgreSQL, by workload]({picture.name})"
    tables = [results.table(saved, server, layout)
              for server in ("stock", "tuned") for layout in LAYOUTS]
    PAGE.write_text("\n\n".join([before + begin, image, *tables, end + after]))
    print(f"Wrote {PAGE} and {picture}.")
    if missing := [key for key in results.KEYS if key not in saved]:
        print("Not measured:", *missing)


def main() -> int:
    arguments = parse_arguments()
    if arguments.publish:
        publish(results.load(arguments.results))
    chosen = choose_rows(arguments.names)
    if arguments.list_servers:
        print(*dict.fromkeys(row.server for row in chosen))
    if arguments.show_layout:
        print(arguments.layout)
    if (arguments.publish or arguments.check_arguments or arguments.list_servers
            or arguments.show_layout):
        return 0
    chosen = [row for row in chosen if row.server == arguments.server]
    on_stock = arguments.server == "stock"
    size = (arguments.scale, arguments.scratch, arguments.layout)
    data = stock.make_data(*size) if on_stock else Data(*size)
    setting = describe_setting(data, arguments.runs)
    print(setting, end="\n\n", flush=True)
    if not arguments.side:
        print(results.HEADER, flush=True)

    all_valid = True
    for experiment in dict.fromkeys(row.experiment for row in chosen):
        rows = [row for row in chosen if row.experiment == experiment]
        rounds = measure(experiment, rows, data, arguments.runs, arguments.side)
        all_valid &= bool(rounds)
        if arguments.side:
            for side in rounds[0] if rounds else ():
                print(stock_rows.raw_figures(experiment, rounds, side), flush=True)
            continue
        measured = {row.key(data.layout):
                    Result(*(row.compute(rounds) if rounds else ([], "")), setting) for row in rows}
        if arguments.results:
            results.save(arguments.results, measured)
        print("\n".join(results.table_line(row, data.layout, measured) for row in rows), flush=True)
    return 0 if all_valid else 1


if __name__ == "__main__":
    sys.exit(main())
