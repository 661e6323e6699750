import contextlib

import pytest

from support.server import Server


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
