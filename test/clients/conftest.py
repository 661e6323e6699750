import os
import secrets
import socket
import subprocess
from pathlib import Path

import pytest

from support.server import Server

EXAMPLES = Path(__file__).resolve().parents[2] / "docs" / "examples"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Application:
    """A database, and an ordinary role that owns it and logs in over TCP, which JDBC needs."""

    examples = EXAMPLES

    def __init__(self, server):
        self.server, self.password = server, secrets.token_hex()
        admin = server.session()
        admin.run("DROP DATABASE IF EXISTS app (FORCE)")
        admin.run(f"DROP ROLE IF EXISTS app; CREATE ROLE app LOGIN PASSWORD '{self.password}'")
        admin.run("CREATE DATABASE app OWNER app")
        server.session("app").run("CREATE EXTENSION hudimerge")
        self.db = server.session("app", "app")
        self.environment = {**os.environ, "PGHOST": "127.0.0.1", "PGPORT": str(server.port),
                            "PGUSER": "app", "PGPASSWORD": self.password, "PGDATABASE": "app"}

    def run(self, *command, cwd=EXAMPLES):
        done = subprocess.run(command, cwd=cwd, env=self.environment, capture_output=True,
                              text=True, stdin=subprocess.DEVNULL, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.splitlines()

    def trips(self):
        return self.db.rows("SELECT uuid, ts, fare FROM trips ORDER BY 1")

    def run_example(self, *command, cwd=EXAMPLES):
        """Each example ends by printing the same table.  Returns what it printed before."""
        want = ["trip-0 2000 19.5", "trip-1 997 10.0", "trip-2 998 10.0", "trip-3 1 7.5"]
        printed = self.run(*command, cwd=cwd)
        assert printed[-len(want):] == want
        assert self.db.status("trips", "merge_mode") == "event_time"
        assert self.db.status("trips", "merges_on_write_because") is None
        self.db.compact("trips")
        assert [" ".join(map(str, row)) for row in self.trips()] == want
        self.db.assert_sound("trips")
        return printed[:-len(want)]


@pytest.fixture(scope="session")
def server():
    with Server(port=free_port()) as server:
        server.initdb("--auth-host=scram-sha-256").configure(listen_addresses="127.0.0.1")
        yield server.start()


@pytest.fixture
def app(server):
    yield Application(server)
    server.close_sessions()
