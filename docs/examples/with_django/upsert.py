"""Run after "python3 -m django migrate", with DJANGO_SETTINGS_MODULE=settings."""
import django


def main() -> None:
    from trips.models import Trip

    # bulk_create() and create() send INSERT, so they are upserts.  The last record is late.
    Trip.objects.bulk_create(Trip(uuid=f"trip-{n % 3}", ts=n, fare=10.0) for n in range(1000))
    Trip.objects.create(uuid="trip-1", ts=5, fare=99.0)

    # update_or_create() and save() send UPDATE if there is a row, and that applies whatever its ts.
    for uuid, ts, fare in ("trip-0", 2000, 19.5), ("trip-3", 1, 7.5):
        _, created = Trip.objects.update_or_create(uuid=uuid, defaults={"ts": ts, "fare": fare})
        print("created" if created else "updated", uuid)

    for trip in Trip.objects.order_by("uuid"):
        print(trip.uuid, trip.ts, trip.fare)


django.setup()
main()
