"""The project in with_dbt/.  The docs suite runs the same SQL without dbt."""
import shutil
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"
PROJECT = DOCS / "examples" / "with_dbt"


@pytest.mark.parametrize("file", ["models/trips.sql", "macros/hudimerge.sql"])
def test_the_page_shows_the_projects_files(file):
    assert (PROJECT / file).read_text() in (DOCS / "dbt.md").read_text()


@pytest.mark.skipif(not shutil.which("dbt"), reason="needs dbt and dbt-postgres on PATH")
def test_an_incremental_model_upserts(app, tmp_path):
    project = shutil.copytree(PROJECT, tmp_path / "project")
    app.environment.update(HOME=str(tmp_path), DO_NOT_TRACK="1")
    app.db.run("CREATE TABLE trip_events (uuid text, ts bigint, fare float8, load_id int)")

    def load_and_run(records, *arguments):
        app.db.run(f"INSERT INTO trip_events VALUES {records}")
        app.run("dbt", "run", *arguments, cwd=project)
        assert app.db.status("trips", "ordering") == "ts"
        app.db.assert_sound("trips")
        return app.trips()

    assert load_and_run("('a', 2, 20, 1), ('a', 1, 10, 1), ('b', 5, 50, 1)") == [
        ("a", 2, 20), ("b", 5, 50)]
    assert load_and_run("('a', 3, 30, 2), ('b', 4, 40, 2), ('c', 1, 10, 2)") == [
        ("a", 3, 30), ("b", 5, 50), ("c", 1, 10)]
    assert app.db.status("trips", "records_received") >= 3
    assert load_and_run("('c', 2, 20, 0)", "--full-refresh") == [
        ("a", 3, 30), ("b", 5, 50), ("c", 2, 20)]
