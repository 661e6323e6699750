import os

import pytest

from support.session import Session


@pytest.fixture
def copy():
    """The name of an empty database to restore into."""
    name = f"hudimerge_copy_{os.getpid()}"
    with Session() as admin:
        admin.run(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'")
        yield name
        admin.run(f"DROP DATABASE {name} WITH (FORCE)")
