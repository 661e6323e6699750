"""Database sessions that remember their SQL, and the checks that every suite makes."""
import contextlib
import re
import tempfile
import time
from collections import Counter
from pathlib import Path

import psycopg

# The server only warns of a resource that was not released.
LEAK = re.compile("leak|was not closed|still active|problem in alloc set")


def literal(value):
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


def values(rows):
    return ", ".join("(" + ", ".join(map(literal, row)) + ")" for row in rows)


def with_clause(options):
    return "WITH (" + ", ".join(f"{name} = {literal(v)}" for name, v in options.items()) + ")"


def shorten(text, limit):
    return text if len(text) <= limit else f"{text[:limit]}... [{len(text)} characters]"


def assert_same_rows(got, want, what, ordered=False):
    """Compare two lists of rows, and name only those that differ."""
    if got == want:
        return
    extra, absent = Counter(got) - Counter(want), Counter(want) - Counter(got)
    lines = [f"{what}: got {len(got)} rows, expected {len(want)}"]
    for title, rows in ("unexpected", extra), ("absent", absent):
        for row in sorted(rows.elements(), key=str)[:5]:
            lines.append(f"  {title}: {[shorten(repr(value), 60) for value in row]}")
    if extra or absent:
        raise AssertionError("\n".join(lines))
    if ordered:
        at = next(i for i, pair in enumerate(zip(got, want)) if pair[0] != pair[1])
        raise AssertionError(
            f"{what}: wrong order at row {at}: "
            f"got {shorten(str(got[at]), 200)}, expected {shorten(str(want[at]), 200)}")


def wait_until(condition, what, seconds=60):
    """Poll until the condition holds.  The limit only turns a hang into a failure."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.02)
    return result


class Session:
    """One connection in autocommit mode.  Statements go as they are written."""

    def __init__(self, name="db", log=None, **where):
        self.name, self.log = name, log
        self.connection = psycopg.connect(autocommit=True, prepare_threshold=None, **where)
        self.leaks = []
        self.connection.add_notice_handler(self.note_leak)
        self.pid = self.connection.info.backend_pid
        self.version = self.connection.info.server_version // 10000

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.connection.close()

    def note(self, text):
        if self.log is not None:
            self.log.append(f"/* {self.name} */ {text}")

    def note_leak(self, notice):
        if LEAK.search(notice.message_primary):
            self.leaks.append(notice.message_primary)

    def run(self, statement):
        self.note(statement + ";")
        cursor = self.connection.execute(statement)
        assert not self.leaks, f"{self.leaks} from {statement}"
        return cursor

    def rows(self, query):
        return self.run(query).fetchall()

    def value(self, query):
        [(value,)] = self.rows(query)
        return value

    def copy_in(self, target, rows):
        """COPY rows of text, none of which holds a tab or a line break."""
        data = "".join(
            "\t".join("\\N" if v is None else str(v).replace("\\", "\\\\") for v in row) + "\n"
            for row in rows)
        self.note(f"COPY {target} FROM STDIN;\n{data}\\.")
        cursor = self.connection.cursor()
        with cursor.copy(f"COPY {target} FROM STDIN") as copy:
            copy.write(data)
        return cursor

    def copy_out(self, source):
        self.note(f"COPY {source} TO STDOUT;")
        with self.connection.cursor().copy(f"COPY {source} TO STDOUT") as copy:
            return list(copy.rows())

    def sqlstate(self, statement):
        """The SQLSTATE with which the statement fails, or None."""
        try:
            self.run(statement)
        except psycopg.Error as error:
            if error.sqlstate is None:
                raise
            return error.sqlstate
        return None

    @contextlib.contextmanager
    def settings(self, **chosen):
        if chosen:
            self.run("; ".join(f"SET {name} = {literal(v)}" for name, v in chosen.items()))
        yield
        if chosen:
            self.run("; ".join(f"RESET {name}" for name in chosen))

    def status(self, table, column):
        return self.value(
            f"SELECT {column} FROM hudimerge.tables WHERE table_name = '{table}'::regclass")

    def compact(self, table):
        return self.value(f"SELECT hudimerge.compact('{table}')")

    def merge_runs(self, table):
        self.run(f"SELECT hudimerge.merge_runs('{table}')")

    def assert_sound(self, table):
        assert self.rows(f"SELECT * FROM hudimerge.verify('{table}')") == []

    def assert_indexes_sound(self, table):
        """Have amcheck, which must be installed, compare each btree with the base."""
        self.run(f"""
            SELECT bt_index_check(indexrelid, heapallindexed => true)
            FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = c.relam
            WHERE indrelid = '{table}'::regclass AND amname = 'btree' AND relkind = 'i'
              AND indisvalid""")


class Script:
    """The sessions of one test, with their statements in the order in which they ran."""

    def __init__(self, **where):
        self.where, self.log, self.sessions = where, [], []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for session in self.sessions:
            session.close()

    def session(self, name="db"):
        # One thread drives all the sessions, so a wait for a lock would never end.
        options = "-c lock_timeout=10s -c TimeZone=UTC -c DateStyle=ISO -c jit=off"
        self.sessions.append(Session(name, self.log, options=options, **self.where))
        return self.sessions[-1]

    def report(self, test_name):
        path = Path(tempfile.gettempdir(), re.sub(r"\W+", "_", test_name) + "failed.sql")
        path.write_text("\n".join(self.log) + "\n")
        shown = self.log if len(self.log) <= 50 else [*self.log[:10], "...", *self.log[-40:]]
        return "\n".join([*(shorten(line, 500) for line in shown), f"-- in full: {path}"])
