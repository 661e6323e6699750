"""A standby's snapshot, while the primary releases the pages of its runs and uses them again."""
import psycopg
import pytest

from support.runs import ONLY_MERGES, Table, set_worker
from support.session import wait_until
from support.waiting import old_snapshot
from test_standby import Pair

# The worker's merge deletes no row of the base, so only the runs can be in conflict.
SETTINGS = {"wal_keep_size": "64MB", "autovacuum": "off", "max_standby_streaming_delay": 0,
            "hudimerge.auto_compact": "off", "hudimerge.merge_after_runs": 3}
RELEASES = ["the worker", "SELECT hudimerge.compact('t')", "VACUUM t", "VACUUM FULL t"]


def start(start_server, new_server, **settings):
    primary = start_server(**SETTINGS, **settings)
    table = Table(primary, **ONLY_MERGES)
    for first in 1, 301, 601:
        table.send(first, first + 499)
    pair = Pair(primary, new_server().standby_of(primary).start())
    pair.catch_up()
    return table, pair


def release_and_reuse(table, pair, how):
    if how == "the worker":
        set_worker(table.db, "on")
        table.wait_for_merges()
    else:
        table.db.compact("t")
        table.db.run(how)
    table.send(1, 2000)
    pair.catch_up()


@pytest.mark.parametrize("how", RELEASES)
def test_without_feedback_the_reader_is_cancelled(start_server, new_server, how):
    table, pair = start(start_server, new_server)
    old_snapshot(pair.reader)
    release_and_reuse(table, pair, how)
    with pytest.raises(psycopg.OperationalError):
        pair.reader.rows("TABLE t")
    assert "conflict with recovery" in pair.standby.log()
    table.check(pair.standby.session())


def test_with_feedback_the_reader_keeps_its_rows(start_server, new_server):
    table, pair = start(start_server, new_server, hot_standby_feedback="on",
                        wal_receiver_status_interval=1, wal_consistency_checking="heap2")
    seen = dict(table.rows)
    old_snapshot(pair.reader)
    wait_until(lambda: table.db.value("SELECT count(backend_xmin) FROM pg_stat_replication"),
               "the primary knows of the snapshot")
    for how in RELEASES:
        release_and_reuse(table, pair, how)
    table.check(pair.reader, seen)
    pair.reader.run("COMMIT")
    pair.promote()
    table.server, table.db = pair.standby, pair.reader
    set_worker(table.db, "off")
    table.check_to_the_end()
