"""Run after "python3 -m django migrate", with DJANGO_SETTINGS_MODULE=settings."""
import django


def main() -> None:
    from trips.models import Rider, Trip

    # bulk_create() and create() send INSERT, so they are upserts.  Each object gets its row's id.
    ann = Rider.objects.create(email="ann@example.org", name="Ann")
    for rider in Rider.objects.bulk_create([Rider(email="bob@example.org", name="Bob"),
                                            Rider(email="ann@example.org", name="Ann B.")]):
        print(rider.id, rider.name)

    # The last record is late.
    Trip.objects.bulk_create(Trip(uuid=f"trip-{n % 3}", ts=n, fare=10.0, rider=ann)
                             for n in range(1000))
    Trip.objects.create(uuid="trip-1", ts=5, fare=99.0)

    # update_or_create() and save() send UPDATE if there is a row, and that applies whatever its ts.
    for uuid, ts, fare in ("trip-0", 2000, 19.5), ("trip-3", 1, 7.5):
        _, created = Trip.objects.update_or_create(uuid=uuid, defaults={"ts": ts, "fare": fare})
        print("created" if created else "updated", uuid)

    for trip in Trip.objects.order_by("uuid"):
        print(trip.uuid, trip.ts, trip.fare)


django.setup()
main()
