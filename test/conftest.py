"""Fixtures for the suites that use the server named by PGHOST, PGPORT, PGUSER and PGDATABASE."""
import os

import pytest

pytest.register_assert_rewrite("support")

from support.session import Script, Session  # noqa: E402


@pytest.fixture(scope="module")
def scratch_database():
    """The name of a database of this module's own, with the extension in it."""
    name = f"hudimerge_test_{os.getpid()}"
    with Session() as admin:
        admin.run(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        admin.run(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'")
        with Session(dbname=name) as db:
            db.run("CREATE EXTENSION hudimerge")
        yield name
        admin.run(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def script(scratch_database):
    """Opens sessions in the scratch database, and prints their SQL if the test fails."""
    with Script(dbname=scratch_database) as opened:
        yield opened


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    arguments = getattr(item, "funcargs", {})
    if report.failed and call_has_seed(item):
        report.sections.append(("to repeat", f"HUDIMERGE_SEED={item.callspec.params['seed']}"))
    if report.failed and isinstance(arguments.get("script"), Script):
        report.sections.append(("SQL", arguments["script"].report(item.name)))


def call_has_seed(item):
    return hasattr(item, "callspec") and "seed" in item.callspec.params
