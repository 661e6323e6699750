"""A prepared transaction's records stay pending through whatever happens to the server."""
import pytest

from support.session import wait_until
from support.waiting import Started

SEND = "INSERT INTO t SELECT g, '{}' FROM generate_series({}, {}) g"
COUNTS = "SELECT who, count(*) FROM t GROUP BY 1 ORDER BY 1"


def prepare(db, options):
    """It holds keys 1 to 500 in a run, and key 2000 in a loose entry."""
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, who text) USING hudimerge WITH ({options})")
    db.run(SEND.format("before", 1, 2000))
    db.compact("t")
    db.run(f"BEGIN; SAVEPOINT s; {SEND.format('prepared', 1, 500)}")
    db.run(f"{SEND.format('prepared', 2000, 2000)}; PREPARE TRANSACTION 'p'")


def restart(server, new_server):
    return server.stop().start()


def crash(server, new_server):
    return server.crash()


def fail_over(server, new_server):
    standby = new_server().standby_of(server).start()
    assert standby.session().rows(COUNTS) == [("before", 2000)]
    server.stop("immediate")
    standby.session().run("SELECT pg_promote()")
    return standby


@pytest.mark.parametrize("event, ending", [(restart, "COMMIT"), (crash, "COMMIT"),
                                           (crash, "ROLLBACK"), (fail_over, "COMMIT")])
def test_it_holds_only_its_keys(start_server, new_server, event, ending):
    server = start_server(wal_keep_size="64MB")
    prepare(server.session(), "auto_compact = off")
    server = event(server, new_server)
    db = server.session()
    db.run("SET lock_timeout = '10s'")
    db.run(SEND.format("later", 401, 1000))
    assert db.status("t", "pending_records") == 600
    db.compact("t")
    db.run("VACUUM (DISABLE_PAGE_SKIPPING, TRUNCATE false) t")
    assert db.status("t", "pending_records") == 100
    db.run("UPDATE t SET who = 'updated' WHERE id BETWEEN 1001 AND 1999")
    assert db.value("SELECT count(*) FROM (SELECT FROM t FOR UPDATE SKIP LOCKED) s") == 1499

    update = Started(db, server.session(),
                     "UPDATE t SET who = who || '!' WHERE id IN (1, 2000) RETURNING who")
    assert db.value("SELECT transactionid = (SELECT transaction FROM pg_prepared_xacts) "
                    "FROM pg_locks WHERE NOT granted")
    db.run(f"{ending} PREPARED 'p'")
    winner = "prepared" if ending == "COMMIT" else "before"
    assert update.result() == [(winner + "!",)] * 2
    for _ in "pending", "compacted":
        assert dict(db.rows(COUNTS)) == {winner: 399, winner + "!": 2, "later": 600, "updated": 999}
        db.assert_sound("t")
        db.compact("t")
    assert db.status("t", "pending_records") == 0


def test_a_standby_puts_its_records_before_later_ones(start_server, new_server):
    db = (primary := start_server(wal_keep_size="64MB")).session()
    reader = new_server().standby_of(primary).start().session()
    prepare(db, "auto_compact = off")
    db.run(SEND.format("later", 401, 1000))
    db.compact("t")
    db.run("COMMIT PREPARED 'p'")
    wait_until(lambda: reader.value("SELECT to_regclass('t')")
               and reader.rows("SELECT FROM t WHERE who = 'prepared'"), "the commit is replayed")
    assert dict(reader.rows(COUNTS)) == {"before": 999, "prepared": 401, "later": 600}


def test_the_worker_goes_past_an_orphan_and_then_rests(start_server):
    db = start_server(**{"hudimerge.prepared_patience": 200,
                         "hudimerge.max_slice_keys": 100}).session()
    prepare(db, "compact_after_records = 50")
    db.run(SEND.format("later", 401, 1000))
    wait_until(lambda: db.status("t", "pending_records") == 100, "the other keys are folded")
    wait_until(lambda: not db.value("SELECT hudimerge.compaction_due('t')"), "nothing is due")
    db.run("COMMIT PREPARED 'p'")
    wait_until(lambda: db.status("t", "pending_records") == 0, "all is folded")
    assert dict(db.rows(COUNTS)) == {"before": 999, "prepared": 401, "later": 600}
    db.assert_sound("t")
