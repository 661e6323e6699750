"""SQLAlchemy 1.4 or 2, Core and ORM.  Connects by the PG* environment variables."""
from typing import Any

from sqlalchemy import DDL, BigInteger, Column, Float, Text, create_engine, event, insert, select
from sqlalchemy.orm import Session, declarative_base

Base: Any = declarative_base()


class Trip(Base):
    __tablename__ = "trips"
    uuid = Column(Text, primary_key=True)
    ts = Column(BigInteger, nullable=False)
    fare = Column(Float)


event.listen(Trip.__table__, "after_create",
             DDL("ALTER TABLE %(fullname)s SET ACCESS METHOD hudimerge, SET (ordering = 'ts')"))

engine = create_engine("postgresql+psycopg2://", future=True)
Base.metadata.create_all(engine)

with Session(engine) as session:
    # A plain insert is an upsert.
    session.execute(insert(Trip), [{"uuid": f"trip-{n % 3}", "ts": n, "fare": 10.0}
                                   for n in range(1000)])
    session.commit()

    # So is a new object.  The second is late and loses, which it learns when COMMIT expires it.
    session.add_all([Trip(uuid="trip-0", ts=2000, fare=19.5), Trip(uuid="trip-1", ts=5, fare=99.0),
                     Trip(uuid="trip-3", ts=1, fare=5.0)])
    session.commit()

    # Changing an object that was loaded is an UPDATE, as on any table.
    query = select(Trip).filter_by(uuid="trip-3").with_for_update()
    session.execute(query).scalar_one().fare = 7.5
    session.commit()

    for trip in session.scalars(select(Trip).order_by(Trip.uuid)):
        print(trip.uuid, trip.ts, trip.fare)
