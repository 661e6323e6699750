"""In transaction mode, each transaction may get a backend that is new, or was another client's."""
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.session import Session, assert_same_rows, values, wait_until


@pytest.fixture
def start_pool(app):
    """Starts PgBouncer from the example's file, with our sockets, and returns a way to connect."""
    home, processes = app.server.home, []

    def start(more_settings=""):
        settings = (app.examples / "pgbouncer.ini").read_text()
        for theirs, ours in [("= /tmp", f"= {home}"), ("host=/var/run/postgresql port=5432",
                                                       f"host={home} port={app.server.port}")]:
            assert theirs in settings
            settings = settings.replace(theirs, ours)
        (home / "pgbouncer.ini").write_text(settings + more_settings)
        (home / "userlist.txt").write_text(f'"app" "{app.password}"\n')
        program = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")
        processes.append(subprocess.Popen([program, "pgbouncer.ini"], cwd=home))
        wait_until((home / ".s.PGSQL.6432").exists, "PgBouncer listens")
        app.environment.update(PGHOST=str(home), PGPORT="6432")
        return lambda: Session(host=str(home), port=6432, user="app", password=app.password,
                               dbname="app")

    yield start
    for process in processes:
        process.kill()
        process.wait()
        (home / ".s.PGSQL.6432").unlink()


def test_an_example_runs_through_it(app, start_pool):
    start_pool()
    app.run_example(sys.executable, "with_sqlalchemy.py")


@pytest.mark.parametrize("settings", [
    "", "server_lifetime = 0", "server_reset_query_always = 1",
], ids=["shared backends", "a new backend each time", "DISCARD ALL each time"])
def test_clients_share_two_backends(app, start_pool, settings):
    connect = start_pool(settings)
    app.db.run("CREATE TABLE t (id int PRIMARY KEY, hits numeric) USING hudimerge "
               "WITH (column_merge = 'hits: sum', compact_after_records = 100)")

    def client(n):
        """Adds to a key of its own, and to some that all clients share."""
        rng, committed = random.Random(n), 0
        with connect() as db:
            for _ in range(25):
                records = [(n, 1)] + [(key, 1) for key in range(100, 200)]
                end = rng.choice(["COMMIT", "COMMIT", "ROLLBACK"])
                db.run("BEGIN")
                if rng.random() < 0.5:
                    db.copy_in("t", records)
                else:
                    for part in records[:1], records[1:]:
                        db.run(f"INSERT INTO t VALUES {values(part)}")
                own = f"SELECT coalesce(sum(hits), 0) FROM t WHERE id = {n}"
                assert db.value(own) == committed + 1
                db.run(end)
                committed += end == "COMMIT"
                assert db.value(own) == committed
        return committed

    with ThreadPoolExecutor(6) as threads:
        counts = list(threads.map(client, range(6)))
    want = list(enumerate(counts)) + [(key, sum(counts)) for key in range(100, 200)]
    assert_same_rows(app.db.rows("TABLE t"), want, "t")
    app.db.assert_sound("t")
