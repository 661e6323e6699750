"""The SQL in the README and the manual runs, and prints what the page says it does."""

from pathlib import Path

import psycopg
import pytest
from psycopg import sql

from examples import check_page, find_statements

ROOT = Path(__file__).resolve().parents[2]
PAGES = [path for path in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
         if find_statements(path.read_text(encoding="utf-8"))]


@pytest.fixture
def example_database(tmp_path, monkeypatch):
    """A new database, and a directory for \\copy.  Roles that the page makes go with it."""
    monkeypatch.chdir(tmp_path)
    with psycopg.connect(autocommit=True) as admin:
        def roles():
            return {name for name, in admin.execute("SELECT rolname FROM pg_roles")}

        roles_before = roles()
        admin.execute("CREATE DATABASE docs")
        yield "docs"
        admin.execute("DROP DATABASE docs (FORCE)")
        for role in roles() - roles_before:
            admin.execute(sql.SQL("DROP ROLE {}").format(sql.Identifier(role)))


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_page(path, example_database):
    problems = check_page(path.read_text(encoding="utf-8"), example_database)
    if problems:
        pytest.fail("\n".join(f"{path.name}, {problem}" for problem in problems), pytrace=False)


def markdown(statements, output=None):
    return f"```sql\n{statements}\n```\n" + (f"\n```text\n{output}\n```\n" if output else "")


TABLE = " n\n---\n 1"


@pytest.mark.parametrize("page", [
    markdown("SELECT 2 AS n; SELECT 1 AS n;", TABLE),
    markdown("SELECT 1 AS n -- no semicolon", TABLE + "\n(1 row)"),
    markdown("CREATE EXTENSION hudimerge;"),
    markdown("SELECT 1 FROM hudimerge.missing;").replace("```sql", "```sql norun"),
    markdown("-- error: 22012\nSELECT 1 / 0;\nSELECT 1 AS n;", TABLE),
    markdown("-- error: 22012\nSELECT 1 / 0;", "ERROR:  division by zero"),
    markdown("SELECT 2;") + "Something else:\n```text\nunrelated\n```\n",
    markdown("CREATE TABLE t (n int, s text);\nCOPY t FROM stdin;\n1\tit's;\n\\.") +
    markdown("SELECT n AS m FROM t \\gset\nSELECT :m AS n;", TABLE),
    markdown("CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END;\n"
             "DO $x$ BEGIN PERFORM ';', E'\\';'; END $x$; SELECT f() AS n;", TABLE),
])
def test_a_true_page_passes(page, example_database):
    assert check_page(page, example_database) == []


@pytest.mark.parametrize("page, complaint", [
    (markdown("SELECT 1;\nSELECT 1 / 0;"), "line 3: SELECT 1 / 0;\nfailed"),
    (markdown("-- error: 22012\nSELECT 1;"), "should fail with 22012, but gave 00000"),
    (markdown("-- error: 23505\nSELECT 1 / 0;"), "should fail with 23505, but gave 22012"),
    (markdown("-- error: 22012\nSELECT 1 / 0;\nSELECT 2 / 0;"), "line 4"),
    (markdown("SELECT 2 AS n;", TABLE), "should print"),
    (markdown("SELECT 1 AS n FROM generate_series(1, 2);", TABLE), "should print"),
    (markdown("SELECT 1 AS n;", TABLE + "\n(2 rows)"), "should print"),
])
def test_a_false_page_fails(page, complaint, example_database):
    [problem] = check_page(page, example_database)
    assert complaint in problem
