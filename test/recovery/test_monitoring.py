"""Counters and progress reports, on servers that preload nothing."""
from pathlib import Path

from background import SLOW_COUNT, client, create, send, start_slow_compaction, wait_for_compaction
from support.session import wait_until


def test_progress_of_the_worker_spans_its_transactions(server):
    db = start_slow_compaction(server)
    wait_until(lambda: db.rows("""
        SELECT FROM hudimerge.compactions JOIN pg_stat_activity USING (pid)
        WHERE backend_type = 'hudimerge compactor' AND table_name = 't'::regclass
          AND records_done > 1500 AND records_total = {}""".format(SLOW_COUNT)),
               "the worker reports more than one slice")


def test_counters_add_up_and_start_afresh_after_a_crash(server):
    create(db := client(server))
    send(db, 5000, ts=2)
    send(db, 3000, ts=1)
    wait_for_compaction(db)
    wait_until(lambda: db.status("t", "records_won") == 5000
               and db.status("t", "records_late") == 3000, "the worker has counted")
    assert db.status("t", "records_received") == 8000
    server.crash()
    db = client(server)
    assert db.status("t", "records_received") == 0
    send(db, 10)
    assert db.status("t", "records_received") == 10


def test_writes_go_on_without_shared_memory(start_server):
    server = start_server(dynamic_shared_memory_type="mmap")
    create(db := client(server), auto_compact="off")
    segments = Path(db.value("SHOW data_directory")) / "pg_dynshmem"
    segments.chmod(0o500)
    try:
        db = client(server)
        send(db, 10)
        assert db.value("SELECT hudimerge.compact('t')") == 10
        assert db.rows("SELECT FROM hudimerge.compactions") == []
        assert db.status("t", "records_received") is None
    finally:
        segments.chmod(0o700)
    send(db := client(server), 5)
    assert db.status("t", "records_received") == 5
