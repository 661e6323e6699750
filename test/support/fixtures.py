"""Fixtures for the suites that start servers of their own."""
import contextlib
import itertools

import pytest

from support.server import Server
from support.waiting import Started

NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def template():
    """A stopped cluster with the extension, which is quicker to copy than to make again."""
    with Server() as server:
        server.initdb().start()
        server.session().run("CREATE EXTENSION hudimerge; CREATE EXTENSION amcheck")
        yield server.stop()


@pytest.fixture
def new_server():
    """Makes servers that have no data directory yet, and removes them after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda bindir=None: stack.enter_context(Server(bindir))


@pytest.fixture
def start_server(new_server, template):
    return lambda **settings: new_server().copy_of(template).configure(**settings).start()


@pytest.fixture
def server(start_server):
    return start_server()


class Database:
    """A test's own, on a server that it shares with others."""

    def __init__(self, cluster):
        self.server, self.name = cluster, f"db{next(NUMBERS)}"
        with cluster.session() as admin:
            admin.run(f"CREATE DATABASE {self.name} TEMPLATE postgres")
        self.watcher = self.session()

    def session(self, user="postgres"):
        return self.server.session(self.name, user)

    def start(self, statement, db=None):
        return Started(self.watcher, db or self.session(), statement)


@pytest.fixture(scope="session")
def cluster(template):
    with Server() as running:
        yield running.copy_of(template).configure(deadlock_timeout="100ms").start()


@pytest.fixture
def database(cluster):
    yield Database(cluster)
    cluster.close_sessions()


@pytest.fixture
def db(database):
    return database.session()
