import pytest

import scenario
import sql_types
from support.session import Session


@pytest.fixture(scope="module")
def model_objects(scratch_database):
    with Session(dbname=scratch_database) as session:
        sql_types.set_up(session)
        session.run(scenario.MERGE_FUNCTION)


@pytest.fixture
def db(script, model_objects):
    session = script.session()
    session.run("DROP TABLE IF EXISTS t, staging, target")
    return session
