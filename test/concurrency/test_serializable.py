"""SERIALIZABLE fails the transactions that it must, and spares those on unrelated keys."""
import pytest

from support.waiting import outcome


@pytest.fixture(params=["pending", "compacted"])
def pair(database, db, request):
    """Two open transactions, and tables t and u with 5000 rows."""
    for table in "tu":
        db.run(f"CREATE TABLE {table} (id int PRIMARY KEY, v int) USING hudimerge "
               f"WITH (auto_compact = off); INSERT INTO {table} SELECT generate_series(1, 5000), 0")
        if request.param == "compacted":
            db.compact(table)
    sessions = database.session(), database.session()
    for session in sessions:
        session.run("SET enable_seqscan = off; COMMIT; BEGIN ISOLATION LEVEL SERIALIZABLE")
    return sessions


def failures(pair, reads, writes):
    """Both read, both write, and both commit."""
    results = [outcome(session, statement) for statements in (reads, writes, ["COMMIT"] * 2)
               for session, statement in zip(pair, statements)]
    return results.count("40001")


@pytest.mark.parametrize("write", [
    "INSERT INTO t VALUES (1, 1)", "UPDATE t SET v = 1 WHERE id = 1"])
def test_no_update_is_lost(pair, db, write):
    a, b = pair
    a.run("SELECT v FROM t WHERE id = 1")
    b.run("INSERT INTO t VALUES (1, 100); COMMIT")
    assert a.sqlstate(f"{write}; COMMIT") == "40001"
    assert db.value("SELECT v FROM t WHERE id = 1") == 100


@pytest.mark.parametrize("reads, keys", [
    (["id = 4000", "id = 1"], [1, 4000]),
    (["id = 9000", "id = -9"], [-9, 9000]),
    (["id BETWEEN 3990 AND 4010", "id < 5"], [1, 4000]),
    (["id > 5000", "id < 0"], [-9, 9000]),
    (["v = 1", "v = 1"], [1, 4000])], ids=["rows", "absent", "ranges", "gaps", "whole"])
@pytest.mark.parametrize("compact", [False, True])
def test_write_skew_is_caught(pair, db, reads, keys, compact):
    for session, condition in zip(pair, reads):
        session.run(f"SELECT * FROM t WHERE {condition}")
    if compact:
        db.compact("t")
    assert failures(pair, [], [f"INSERT INTO t VALUES ({key}, 1)" for key in keys]) == 1


@pytest.mark.parametrize("rows", [[("t", 1), ("t", 4000)], [("t", 1), ("u", 1)]],
                         ids=["keys", "tables"])
def test_unrelated_transactions_both_commit(pair, rows):
    assert failures(pair, [f"SELECT v FROM {table} WHERE id = {key}" for table, key in rows],
                    [f"INSERT INTO {table} VALUES ({key}, 1)" for table, key in rows]) == 0
