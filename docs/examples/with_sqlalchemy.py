"""SQLAlchemy 1.4 or 2, Core and ORM.  Connects by the PG* environment variables."""
from typing import Any

from sqlalchemy import (DDL, BigInteger, Column, DateTime, Float, ForeignKey, Text, __version__,
                        create_engine, event, func, insert, select)
from sqlalchemy.orm import Session, declarative_base

Base: Any = declarative_base()


class Rider(Base):
    """A serial id, and a natural key that records merge by."""

    __tablename__ = "riders"
    id = Column(BigInteger, primary_key=True)
    email = Column(Text, nullable=False, unique=True)
    name = Column(Text)
    joined = Column(DateTime(timezone=True), server_default=func.now())


class Trip(Base):
    """Records merge by the primary key, and the greatest ts wins."""

    __tablename__ = "trips"
    uuid = Column(Text, primary_key=True)
    ts = Column(BigInteger, nullable=False)
    fare = Column(Float)
    rider_id = Column(ForeignKey(Rider.id))


for table, rule in [(Rider.__table__, "merge_key = email, insert_only = joined"),
                    (Trip.__table__, "ordering = ts")]:
    event.listen(table, "after_create",
                 DDL(f"ALTER TABLE %(fullname)s SET ACCESS METHOD hudimerge, SET ({rule})"))

# Version 2 pairs new objects with their ids by sorting those, which is wrong if some are old.
options = {} if __version__.startswith("1.") else {"use_insertmanyvalues": False}
engine = create_engine("postgresql+psycopg2://", future=True, **options)
Base.metadata.create_all(engine)

with Session(engine) as session:
    # A plain insert is an upsert.
    statement = insert(Rider).values(email="ann@example.org", name="Ann").returning(Rider.id)
    ann = session.execute(statement).scalar_one()
    session.execute(insert(Trip), [{"uuid": f"trip-{n % 3}", "ts": n, "fare": 10.0, "rider_id": ann}
                                   for n in range(1000)])
    session.commit()

    # So is a new object, which gets its row's id.
    riders = [Rider(email="bob@example.org", name="Bob"),
              Rider(email="ann@example.org", name="Ann B.")]
    session.add_all(riders)
    session.flush()
    for rider in riders:
        print(rider.id, rider.name)

    # The second of these is late and loses, which it learns when COMMIT expires it.
    session.add_all([Trip(uuid="trip-0", ts=2000, fare=19.5), Trip(uuid="trip-1", ts=5, fare=99.0),
                     Trip(uuid="trip-3", ts=1, fare=5.0)])
    session.commit()

    # Changing an object that was loaded is an UPDATE, as on any table.
    query = select(Trip).filter_by(uuid="trip-3").with_for_update()
    session.execute(query).scalar_one().fare = 7.5
    session.commit()

    for trip in session.scalars(select(Trip).order_by(Trip.uuid)):
        print(trip.uuid, trip.ts, trip.fare)
