"""A table with a sorted base, whatever layout the other suites are run under."""
from support.session import wait_until, with_clause


def create(db, rows=1000, **options):
    options = {"ordering": "ts", "base_layout": "sorted", "auto_compact": "off",
               "delete_column": "gone", **options}
    db.run("CREATE TABLE t (id int PRIMARY KEY, ts int, v int, gone bool) USING hudimerge "
           + with_clause(options))
    send(db, 1, rows)
    db.compact("t")


def send(db, first, last, ts=1, gone=False):
    db.run(f"INSERT INTO t SELECT g, {ts}, g, {gone} FROM generate_series({first}, {last}) g")


def sorted_rows(db, table="t"):
    return db.status(table, "sorted_rows")


def in_heap(db, table="t"):
    """Rows outside the heap have a ctid beyond the end of any file."""
    return db.value(f"SELECT count(*) FROM {table} "
                    f"WHERE (ctid::text::point)[0] < pg_relation_size('{table}') / 8192")


def take_back(db, table="t"):
    """A row is not cold while any snapshot, such as autovacuum's, is older."""
    wait_until(lambda: db.compact(table) is not None and in_heap(db, table) == 0,
               "the heap is empty")


def plan(db, query):
    return db.value(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT json) {query}")[0]["Plan"]


def nodes(node):
    return [node, *(each for child in node.get("Plans", []) for each in nodes(child))]


def sorted_scan(db, query):
    [scan] = [node for node in nodes(plan(db, query))
              if node.get("Custom Plan Provider") == "hudimerge Sorted Scan"]
    return scan
