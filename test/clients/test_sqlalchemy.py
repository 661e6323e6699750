import sys

import pytest
from sqlalchemy import MetaData, Table, create_engine, select, text
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.automap import automap_base
from sqlalchemy.orm import Session
from sqlalchemy.orm.exc import StaleDataError


@pytest.fixture
def engine(app):
    assert app.run_example(sys.executable, "with_sqlalchemy.py") == ["2 Bob", "1 Ann B."]
    app.db.run("ALTER TABLE trips SET (auto_compact = off)")
    app.db.run("INSERT INTO trips VALUES ('pending', 1, 1), ('trip-1', 1000, 1)")
    engine = create_engine("postgresql+psycopg2://app@/app", future=True,
                           connect_args={"host": str(app.server.home), "port": app.server.port})
    yield engine
    engine.dispose()


def mapped_class(engine):
    base = automap_base()
    base.prepare(autoload_with=engine)
    return base.classes.trips


@pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")
def test_a_reflected_table_can_be_created_again(app, engine):
    """Reflection carries the rule's constraint, but not the access method."""
    metadata = MetaData()
    trips = Table("trips", metadata, autoload_with=engine)
    assert [column.name for column in trips.primary_key] == ["uuid"]
    assert {constraint.name for constraint in trips.constraints} == {
        "trips_pkey", "trips_rider_id_fkey", "hudimerge_rule"}
    with engine.begin() as connection:
        metadata.drop_all(connection)
        connection.execute(text("SET LOCAL default_table_access_method = hudimerge"))
        metadata.create_all(connection)
    assert app.db.status("trips", "ordering") == "ts"
    assert app.db.value("SELECT hudimerge.options('riders')")["merge_key"] == "email"


def test_a_rider_keeps_the_id_that_trips_point_at(app, engine):
    assert app.db.rows("SELECT name FROM trips JOIN riders ON id = rider_id") == [("Ann B.",)]
    app.db.assert_sound("riders")


def test_the_unit_of_work_gets_the_row_counts_it_checks(app, engine):
    Trip = mapped_class(engine)
    with Session(engine) as session:
        for trip in session.scalars(select(Trip)):
            trip.fare = 2
        session.merge(Trip(uuid="trip-1", ts=1, fare=3))
        session.delete(session.get(Trip, "pending"))
        session.commit()
    assert app.db.rows("SELECT ts, fare FROM trips ORDER BY uuid") == [
        (2000, 2), (1, 3), (998, 2), (1, 2)]


def test_a_skipped_update_is_stale_data(app, engine):
    app.db.run("ALTER TABLE trips SET (on_stale_update = skip)")
    with Session(engine) as session, pytest.raises(StaleDataError):
        session.get(mapped_class(engine), "trip-1").ts = 1
        session.commit()


def test_existing_on_conflict_code_still_works(engine):
    trips = Table("trips", MetaData(), autoload_with=engine)
    statement = insert(trips).values(uuid="pending", ts=2, fare=5)
    statement = statement.on_conflict_do_update(
        index_elements=["uuid"], set_={"fare": trips.c.fare + statement.excluded.fare})
    with engine.begin() as connection:
        assert connection.execute(statement.returning(trips.c.fare)).scalar_one() == 6
