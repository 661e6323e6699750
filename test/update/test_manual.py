"""The SQL in an earlier commit's manual still prints what that manual says."""
import os
from pathlib import Path

import pytest

from docs.examples import check_page, find_statements
from support.server import Server

PAGES = [path for tree in map(Path, os.environ.get("HUDIMERGE_EARLIER_TREES", "").split())
         for path in [tree / "README.md", *sorted(tree.glob("docs/*.md"))]
         if find_statements(path.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_page(path, monkeypatch):
    with Server() as server:
        # As users have it, so that new tables get the default layout.
        server.initdb().configure(wal_level="replica").start()
        monkeypatch.chdir(server.home)
        for name, value in ("PGHOST", server.home), ("PGPORT", server.port), ("PGUSER", "postgres"):
            monkeypatch.setenv(name, str(value))
        problems = check_page(path.read_text(encoding="utf-8"), "postgres")
    assert not problems, "\n".join(problems)
