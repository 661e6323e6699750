"""Commits that overlap.  One is kept from becoming visible by a standby that never answers."""
from support.session import wait_until
from support.waiting import THREADS, Started, outcome


def test_no_reader_sees_an_id_change(start_server):
    server = start_server(synchronous_standby_names="absent", synchronous_commit="local")
    db, first = server.session(), server.session()
    db.run("""CREATE TABLE users (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                                  name text NOT NULL UNIQUE)
              USING hudimerge WITH (merge_key = name, report = record, auto_compact = off)""")
    first.run("SET synchronous_commit = on")
    stalled = THREADS.submit(outcome, first, "INSERT INTO users (name) VALUES ('ann')")
    wait_until(lambda: db.rows("SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'"),
               "the first commit waits for the standby")

    second = Started(db, server.session(), "INSERT INTO users (name) VALUES ('ann')")
    assert db.rows("TABLE users") == []
    db.run(f"SELECT pg_cancel_backend({first.pid})")
    assert stalled.result(timeout=60) == second.result() == "INSERT 0 1"
    assert db.rows("TABLE users") == [(1, "ann")]
    assert db.status("users", "pending_records") == 2
