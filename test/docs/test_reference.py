"""The manual's links lead somewhere, and it names every SQL object and setting."""

import re
from pathlib import Path

import psycopg
import pytest

from examples import FENCE

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_links():
    assert [(page.name, link) for page in PAGES
            for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
            if not leads_somewhere(page, link)] == []


@pytest.fixture(scope="module")
def installed():
    """A session with the extension, which is rolled back afterwards."""
    with psycopg.connect(autocommit=True) as db, db.transaction(force_rollback=True):
        db.execute("CREATE EXTENSION IF NOT EXISTS hudimerge; LOAD 'hudimerge'")
        yield db


RELATIONS = "SELECT relname FROM pg_class WHERE relnamespace = 'hudimerge'::regnamespace"


@pytest.mark.parametrize("query, pages", [
    ("SELECT proname FROM pg_proc WHERE pronamespace = 'hudimerge'::regnamespace", ["functions"]),
    (RELATIONS + " AND relkind = 'v'", ["functions"]),
    (RELATIONS + " AND relkind = 'r'", ["storage"]),
    ("SELECT attname FROM pg_attribute WHERE attrelid = 'hudimerge.tables'::regclass",
     ["monitoring", "options"]),
    ("SELECT name FROM pg_settings WHERE name LIKE 'hudimerge.%'",
     ["compaction", "staging"]),
], ids=["functions", "views", "tables", "columns", "settings"])
def test_everything_is_named(query, pages, installed):
    code = re.findall(r"`([^`]+)`", "".join(prose(DOCS / f"{page}.md") for page in pages))
    names = {name for name, in installed.execute(query)}
    assert names
    assert names - set(re.findall(r"[\w.]+", " ".join(code))) == set()
