"""Sessions that race for natural keys: across partitions, and beside a generated id."""
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

RETRIED = {"40001", "40P01"}


def race(database, work, sessions=4):
    with ThreadPoolExecutor(sessions) as pool:
        return list(pool.map(work, [database.session() for _ in range(sessions)], range(sessions)))


def commit(db, statement):
    while state := db.sqlstate(statement):
        assert state in RETRIED, statement


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
def test_a_global_key_ends_with_its_newest_record(database, db, isolation):
    db.run("""
        CREATE TABLE t (k int, p int, ts int, gone bool, PRIMARY KEY (k, p)) PARTITION BY LIST (p)
          USING hudimerge WITH (merge_key = k, ordering = ts, delete_column = gone);
        CREATE TABLE t0 PARTITION OF t FOR VALUES IN (0);
        CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1, 2);
        CREATE TABLE t3 PARTITION OF t DEFAULT""")

    def work(session, number):
        draw, sent = random.Random(number), []
        session.run(f"SET default_transaction_isolation = '{isolation}'")
        for step in range(150):
            record = (step // 15, draw.randrange(4), 4 * (step + draw.randrange(9)) * 1000
                      + 4 * step + number, draw.random() < 0.3)
            commit(session, f"INSERT INTO t VALUES {record}")
            assert session.rows("SELECT FROM t GROUP BY k HAVING count(*) > 1") == []
            sent.append(record)
        return sent

    newest = {record[0]: record
              for record in sorted(sum(race(database, work), []), key=lambda record: record[2])}
    assert db.rows("TABLE t ORDER BY k") == sorted(r for r in newest.values() if not r[3])
    db.assert_sound("t")


USERS = """
    CREATE TABLE users (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name int NOT NULL UNIQUE,
                        ts int)
      USING hudimerge WITH (merge_key = name, ordering = ts, report = record, auto_compact = off)"""
GIVE_ID = "INSERT INTO users OVERRIDING SYSTEM VALUE VALUES ({}, {}, 1)"


def test_an_id_that_is_given_waits_for_the_transaction_that_generated_it(database, db):
    db.run(USERS)
    db.run("BEGIN; INSERT INTO users (name, ts) VALUES (7, 1)")
    other = database.start(GIVE_ID.format(1, 8))
    db.run("COMMIT")
    assert other.result() == "23505"
    assert db.rows("TABLE users") == [(1, 7, 1)]


def test_a_generated_id_waits_for_the_transaction_that_gave_it(database, db):
    db.run(USERS)
    db.run("BEGIN;" + GIVE_ID.format(1, 8))
    other = database.start("INSERT INTO users (name, ts) VALUES (7, 1)")
    db.run("COMMIT")
    assert other.result() == "23505"
    assert db.rows("TABLE users") == [(1, 8, 1)]


def test_a_row_keeps_the_id_that_it_was_first_seen_with(database, db):
    db.run(USERS)

    def work(session, number):
        draw, seen = random.Random(number), set()
        for step in range(60):
            commit(session, f"""INSERT INTO users (name, ts)
                                SELECT {step} + g, {draw.randrange(99)}
                                FROM generate_series(0, {draw.choice([0, 3, 40])}) g""")
            if draw.random() < 0.1:
                session.compact("users")
            seen |= set(session.rows("SELECT name, id FROM users"))
        return seen

    seen = set().union(*race(database, work))
    assert sorted(seen) == db.rows("SELECT name, id FROM users ORDER BY name")
    assert len({id for _, id in seen}) == len(seen)
    db.compact("users")
    assert db.status("users", "pending_records") == 0
    db.assert_sound("users")
    db.assert_indexes_sound("users")
