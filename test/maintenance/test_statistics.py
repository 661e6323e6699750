"""What the executor and the statistics system take for granted about a table."""
import tables
from support import plans


def test_a_bitmap_scan_that_needs_no_column_counts_no_superseded_row(db):
    tables.create(db)
    db.run("CREATE INDEX ON t (ts)")
    tables.send(db, 1, 5000, "1, 'old', false")
    db.compact("t")
    db.run("VACUUM t")
    tables.send(db, 1, 1000, "2, 'new', g > 900")
    with db.settings(**plans.BITMAP):
        assert "Bitmap Heap Scan" in str(db.rows("EXPLAIN SELECT count(*) FROM t WHERE ts = 1"))
        assert [db.value(f"SELECT count(*) FROM t WHERE ts = {ts}") for ts in (1, 2)] == [4000, 900]


def test_only_queries_count_as_index_scans(db):
    def scans():
        return db.value("SELECT pg_stat_get_xact_numscans('t_pkey'::regclass)")

    tables.create(db)
    tables.fill(db)
    db.run("BEGIN")
    before = scans()
    db.run("SELECT count(a) FROM t")
    db.compact("t")
    db.run("INSERT INTO t VALUES (1, 1); SELECT hudimerge.verify('t')")
    assert scans() == before
    db.run("SET enable_seqscan = off; SELECT * FROM t WHERE id = 150")
    assert scans() == before + 1
