"""A table with pending runs, a model of its rows, and a look at the pages of its file."""
import hashlib
import struct

from support.session import assert_same_rows, wait_until, with_clause

PAGE = 8192
PAGE_HEADER = 24  # a run's page has its special space, and so its stamp, right after this

# Options under which the worker merges runs, and never folds them
ONLY_MERGES = {"auto_compact": "on", "compact_after_records": 10**8, "compact_after": "1 day"}


def is_of_run(page):
    return struct.unpack_from("H", page, 16) == (PAGE_HEADER,)


def text(key, ts, width):
    return hashlib.md5(f"{key} {ts}".encode()).hexdigest() * width


def set_worker(db, state):
    db.run(f"ALTER SYSTEM SET hudimerge.auto_compact = {state}")
    db.run("SELECT pg_reload_conf()")
    wait_until(lambda: db.value("SHOW hudimerge.auto_compact") == state, "the setting is read")


class Table:
    """Each batch is newer than all before it.  'rows' is what has been committed."""

    def __init__(self, server, db=None, **options):
        self.server, self.db = server, db or server.session()
        self.rows, self.ts = {}, 0
        self.db.run("CREATE TABLE t (id int PRIMARY KEY, ts int, v text) USING hudimerge "
                    + with_clause({"ordering": "ts", "auto_compact": "off", **options}))
        self.db.run("ALTER TABLE t SET (autovacuum_enabled = off); CREATE INDEX by_ts ON t (ts)")

    def batch(self, first, last, width=3):
        """A statement, of which the model knows nothing."""
        self.ts += 1
        return (f"INSERT INTO t SELECT g, {self.ts}, repeat(md5(g || ' {self.ts}'), {width}) "
                f"FROM generate_series({first}, {last}) g")

    def send(self, first, last, width=3):
        self.db.run(self.batch(first, last, width))
        self.rows.update((key, (key, self.ts, text(key, self.ts, width)))
                         for key in range(first, last + 1))

    def fill(self):
        """A base, three runs of which one has entries of several pages, and a loose record"""
        self.send(1, 600)
        self.db.compact("t")
        self.send(300, 1500)
        self.send(1000, 1400)
        self.send(1, 40, width=400)
        self.send(77, 77)
        return self

    def check(self, db=None, rows=None):
        db, want = db or self.db, sorted((self.rows if rows is None else rows).values())
        assert_same_rows(db.rows("TABLE t"), want, "a scan")
        with db.settings(enable_seqscan="off"):
            assert_same_rows(db.rows("TABLE t ORDER BY id"), want, "by key", ordered=True)
            assert_same_rows(db.rows("SELECT * FROM t WHERE ts > 1"),
                             [row for row in want if row[1] > 1], "by ts")
        db.assert_sound("t")

    def check_to_the_end(self):
        """The rows stay right when they are folded, and then only a sorted base has pages."""
        self.check()
        self.db.compact("t")
        assert self.db.status("t", "run_bytes") == 0
        self.vacuum_until(self.has_only_live_runs)
        self.check()
        self.db.assert_indexes_sound("t")

    def vacuum_until(self, condition, options="TRUNCATE false"):
        """Any snapshot in the database, such as autovacuum's, can keep pages for a moment."""
        wait_until(lambda: self.db.run(f"VACUUM ({options}) t") and condition(),
                   "vacuum has released the pages", seconds=10)

    def crash(self):
        self.db = self.server.crash().session()

    def file(self):
        return self.server.data / self.db.value("SELECT pg_relation_filepath('t')")

    def blocks(self):
        return self.db.value("SELECT pg_relation_size('t')") // PAGE

    def live_blocks(self):
        return self.db.status("t", "run_bytes + sorted_bytes") // PAGE

    def run_blocks(self):
        """The blocks that have a run's stamp, whether that run is live, retired or lost"""
        self.db.run("CHECKPOINT")
        data = self.file().read_bytes()
        return [at // PAGE for at in range(0, len(data), PAGE) if is_of_run(data[at:at + PAGE])]

    def has_only_live_runs(self):
        return len(self.run_blocks()) == self.live_blocks()

    def wait_for_merges(self):
        wait_until(lambda: self.db.run("SELECT FROM t WHERE id = 1")
                   and not self.db.value("SELECT hudimerge.compaction_due('t')"),
                   "the worker has nothing to do")
