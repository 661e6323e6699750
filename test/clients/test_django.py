import shutil
import sys
import textwrap

import pytest


class Project:
    """A copy of the example, which a test may change."""

    def __init__(self, app, folder):
        self.app, self.folder = app, shutil.copytree(app.examples / "with_django", folder)
        app.environment["DJANGO_SETTINGS_MODULE"] = "settings"

    def manage(self, *arguments):
        return self.app.run(sys.executable, "-m", "django", *arguments, cwd=self.folder)

    def python(self, code):
        setup = "import django; django.setup(); from trips.models import Rider, Trip\n"
        return self.app.run(sys.executable, "-c", setup + textwrap.dedent(code), cwd=self.folder)

    def change_model(self, old, new):
        models = self.folder / "trips" / "models.py"
        assert old in models.read_text()
        models.write_text(models.read_text().replace(old, new))
        self.manage("makemigrations", "--no-input")
        self.manage("migrate")


@pytest.fixture
def project(app, tmp_path):
    project = Project(app, tmp_path / "project")
    project.manage("migrate")
    return project


@pytest.fixture
def pending(app, project):
    app.db.run("ALTER TABLE trips SET (auto_compact = off)")
    app.db.run("INSERT INTO trips VALUES ('a', 1, 1), ('b', 5, 1)")
    app.db.compact("trips")
    app.db.run("INSERT INTO trips VALUES ('a', 5, 2), ('b', 1, 2), ('c', 5, 3)")
    return [("a", 5, 2), ("b", 5, 1), ("c", 5, 3)]


def test_example(app, project):
    assert app.run_example(sys.executable, "upsert.py", cwd=project.folder) == [
        "2 Bob", "1 Ann B.", "updated trip-0", "created trip-3"]


def test_a_rider_keeps_the_id_that_trips_point_at(app, project):
    assert project.python("""
        first = Rider.objects.create(email="a", name="first")
        Trip.objects.create(uuid="t", ts=1, fare=1, rider=first)
        second = Rider.objects.create(email="a", name="second")
        stored = Trip.objects.get().rider
        print(second.id == first.id, stored.name, stored.joined == first.joined)
        print(Rider.objects.get_or_create(email="a")[1], Rider.objects.count())
    """) == ["True second True", "False 1"]
    app.db.assert_sound("riders")


def test_introspection_sees_an_ordinary_table(project):
    assert project.manage("makemigrations", "--check", "--dry-run") == ["No changes detected"]
    models = project.manage("inspectdb")
    assert [line for line in models if line.startswith("class")] == [
        "class DjangoMigrations(models.Model):", "class Riders(models.Model):",
        "class Trips(models.Model):"]
    assert "    uuid = models.TextField(primary_key=True)" in models


def test_later_migrations_keep_the_rows_and_the_rule(app, project, pending):
    fare = "fare = models.FloatField()"
    for old, new in [(fare, f"{fare}\n    tip = models.IntegerField(default=0, db_index=True)"),
                     ("models.BigIntegerField()", "models.IntegerField(db_column='at')"),
                     (fare, "fare = models.DecimalField(max_digits=6, decimal_places=2)")]:
        project.change_model(old, new)
        project.python("Trip.objects.create(uuid='a', ts=4, fare=9)")
        assert app.db.rows("TABLE trips ORDER BY 1") == [(*row, None, 0) for row in pending]
    assert app.db.status("trips", "ordering") == "at"
    project.manage("migrate", "trips", "0002")
    assert app.trips() == pending
    app.db.assert_sound("trips")


def test_dropping_a_fields_check_cannot_take_the_rule(app, project):
    """Django finds a field's CHECK by its column, and the rule's constraint has the same one."""
    project.change_model("models.BigIntegerField()", "models.PositiveBigIntegerField()")
    with pytest.raises(AssertionError, match='"hudimerge_rule" holds the rule'):
        project.change_model("models.PositiveBigIntegerField()", "models.BigIntegerField()")
    assert app.db.status("trips", "ordering") == "ts"


def test_migrating_back_gives_a_heap_with_the_merged_rows(app, project, pending):
    app.server.session().run("ALTER ROLE app SUPERUSER")
    project.manage("migrate", "trips", "0001")
    assert app.trips() == pending
    assert app.db.sqlstate("INSERT INTO trips VALUES ('a', 9, 9)") == "23505"


def test_querysets_work_on_merged_rows(project, pending):
    assert project.python("""
        from django.db.models import F, Sum
        print(Trip.objects.count(), Trip.objects.aggregate(total=Sum("fare"))["total"])
        print(Trip.objects.get_or_create(uuid="c", defaults={"ts": 9, "fare": 9})[1])
        Trip.objects.bulk_create([Trip("c", 9, 9), Trip("d", 1, 4)], ignore_conflicts=True)
        Trip.objects.bulk_update([Trip("b", 5, 7)], ["fare"])
        print(Trip.objects.filter(ts=5).update(fare=F("fare") + 1))
        print(Trip.objects.filter(fare=3).delete()[0])
        print(*(f"{trip.uuid}={trip.fare}" for trip in Trip.objects.order_by("pk").iterator()))
    """) == ["3 6.0", "False", "3", "1", "b=8.0 c=4.0 d=4.0"]


@pytest.mark.parametrize("on_stale_update, ts", [("apply", 1), ("skip", 5)])
def test_a_late_update_or_create(app, project, pending, on_stale_update, ts):
    app.db.run(f"ALTER TABLE trips SET (on_stale_update = {on_stale_update})")
    project.python("""
        Trip.objects.update_or_create(uuid="a", defaults={"ts": 1})
        Trip(uuid="c", ts=1, fare=0).save()""")
    assert app.db.rows("SELECT ts FROM trips WHERE uuid <> 'b'") == [(ts,), (ts,)]


def test_flush_and_fixtures(app, project, pending):
    project.manage("dumpdata", "--output=trips.json")
    project.manage("flush", "--no-input")
    assert app.db.rows("TABLE trips") == []
    project.manage("loaddata", "trips.json")
    assert app.trips() == pending
