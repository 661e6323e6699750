"""A key with more pending records than memory holds."""
import pytest

from support import plans


@pytest.mark.parametrize("ordering", ["", "ordering = 'ts',"])
def test_a_hot_key_whose_records_all_count(db, ordering):
    """Far more of them than work_mem holds: they are read again, and merged in stretches."""
    db.run(f"""CREATE TABLE t (id int PRIMARY KEY, ts int, n numeric, v int) USING hudimerge
               WITH ({ordering} column_merge = 'n: sum', partial_update = 'ignore_nulls',
                     auto_compact = off);
               CREATE INDEX ON t (v);
               INSERT INTO t SELECT g, 0, 0, g FROM generate_series(2, 2000) g""")
    db.compact("t")
    db.run("SET work_mem = '64kB'; SET maintenance_work_mem = '1MB'")

    def send(first, last):
        for start in range(first, last, 1000):
            db.run("INSERT INTO t SELECT 1, g, g, CASE WHEN g = 7 THEN -7 END "
                   f"FROM generate_series({start}, {start + 999}) g")

    def check(row):
        for plan, condition in ((plans.SEQUENTIAL, "id = 1"), (plans.INDEX, "id = 1"),
                                (plans.INDEX, "id < 2"), (plans.INDEX, "v < 0")):
            db.run("BEGIN; " + "".join(f"SET LOCAL {name} = {plan[name]}; " for name in plan))
            assert db.run(f"SELECT ts, n, v FROM t WHERE {condition}").fetchall() == [row]
            db.run("COMMIT")

    send(1, 3000)
    db.run("UPDATE t SET n = 0 WHERE id = 1")
    send(3001, 12000)
    row = (12000, sum(range(3001, 12001)), -7)
    check(row)
    db.run("SELECT hudimerge.merge_runs('t')")
    check(row)
    assert db.value("SELECT pending_records FROM hudimerge.tables") == 9000
    assert db.compact("t") == 9000
    check(row)
    assert db.value("SELECT records_won FROM hudimerge.tables") == 1999 + 12000
    db.assert_sound("t")
