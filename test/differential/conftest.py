import pytest

from support.session import Session


@pytest.fixture(scope="module", autouse=True)
def amcheck(scratch_database):
    with Session(dbname=scratch_database) as db:
        db.run("CREATE EXTENSION amcheck")
