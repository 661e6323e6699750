"""A server of a test's own, in a temporary directory and on a private Unix socket."""
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from support.session import Session, literal, wait_until

# Of the tables that name none.  "none" leaves it to the server, as users have it.
LAYOUT = os.environ.get("HUDIMERGE_LAYOUT", "none")

IS_SORTED = LAYOUT == "sorted"
heap_base_only = pytest.mark.skipif(IS_SORTED, reason="it looks into a heap base")

SETTINGS = {
    "hudimerge.assume_layout": LAYOUT,
    "listen_addresses": "",
    "fsync": "off",  # the operating system never crashes here
    "shared_buffers": "16MB",
    "max_connections": 30,
    "wal_level": "logical",
    "max_prepared_transactions": 5,
    "wal_retrieve_retry_interval": "100ms",
    "jit": "off",
    "log_line_prefix": "%m [%p] %b: ",
}

CRASH = re.compile(r"TRAP:|PANIC:|terminated by signal (?!9\b)|runtime error:|AddressSanitizer")


class Server:
    def __init__(self, bindir=None, port=5432):
        self.port = port
        self.bindir = Path(bindir or Path(shutil.which("pg_ctl")).parent)
        self.home = Path(tempfile.mkdtemp(prefix="hm"))
        self.data, self.log_file = self.home / "data", self.home / "log"
        self.postmaster, self.sessions = None, []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close_sessions()
        self.stop("immediate")
        log = self.log()
        # A fixture is not told of a failure, but pytest shows its output only after one.
        if exception[0] or "PYTEST_CURRENT_TEST" in os.environ:
            print(f"-- the end of the log of {self.home}\n{log[-4000:]}")
        shutil.rmtree(self.home)
        assert not (crash := CRASH.search(log)), log[max(crash.start() - 500, 0):][:3000]

    def run(self, program, *arguments, user="postgres"):
        """Run one of PostgreSQL's programs against this server, and give its output."""
        where = {"PGHOST": str(self.home), "PGPORT": str(self.port), "PGUSER": user,
                 "PGDATABASE": "postgres"}
        done = subprocess.run([self.bindir / program, *map(str, arguments)], cwd=self.home,
                              env={**os.environ, **where}, capture_output=True, text=True,
                              stdin=subprocess.DEVNULL, timeout=300)
        assert done.returncode == 0, f"{program} {arguments}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def initdb(self, *arguments):
        self.run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8",
                 "--locale=C", "--data-checksums", "--wal-segsize=1", *arguments, self.data)
        return self.configure(**SETTINGS)

    def copy_of(self, stopped):
        shutil.copytree(stopped.data, self.data)
        return self

    def standby_of(self, primary):
        primary.run("pg_basebackup", "--no-sync", "--checkpoint=fast", "--write-recovery-conf",
                    "--pgdata", self.data)
        return self

    def configure(self, **settings):
        with open(self.data / "postgresql.conf", "a") as conf:
            conf.writelines(f"{name} = {literal(value)}\n" for name, value in settings.items())
        return self

    def start(self, before_exec=None):
        """Start the postmaster as a child, so that its end can be waited for."""
        with open(self.log_file, "a") as log:
            self.postmaster = subprocess.Popen(
                [self.bindir / "postgres", "-D", self.data, "-k", self.home, "-p", str(self.port)],
                cwd=self.home, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                preexec_fn=before_exec)
        return self.wait_until_ready()

    def wait_until_ready(self):
        def ready():
            assert self.postmaster.poll() is None, self.log()[-3000:]
            try:
                psycopg.connect(self.conninfo()).close()
            except psycopg.OperationalError:
                return False
            return True
        wait_until(ready, "the server accepts connections")
        return self

    def stop(self, mode="fast"):
        if self.postmaster and self.postmaster.poll() is None:
            self.postmaster.send_signal({"fast": signal.SIGINT, "immediate": signal.SIGQUIT}[mode])
            self.postmaster.wait(timeout=120)
        return self

    def crash(self):
        """Stop without a checkpoint, and recover."""
        return self.stop("immediate").start()

    def log(self):
        return self.log_file.read_text(errors="replace") if self.log_file.exists() else ""

    def conninfo(self, dbname="postgres", user="postgres"):
        return f"host={self.home} port={self.port} dbname={dbname} user={user}"

    def session(self, dbname="postgres", user="postgres"):
        self.sessions = [s for s in self.sessions if not s.connection.closed]
        self.sessions.append(Session(conninfo=self.conninfo(dbname, user)))
        return self.sessions[-1]

    def close_sessions(self):
        for session in self.sessions:
            session.close()
