"""A key whose row an index will not take stays pending, and holds up no other."""
import pytest

from support.session import wait_until


def create(db, options="auto_compact = off"):
    """Whether the index takes a negative value depends on the table 'mood'."""
    db.run(f"""
        CREATE TABLE mood AS SELECT false AS picky;
        CREATE FUNCTION checked(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            IF v < 0 AND (TABLE public.mood) THEN RAISE 'negative'; END IF;
            RETURN v;
        END $$;
        CREATE TABLE t (id int PRIMARY KEY, v int) USING hudimerge WITH ({options});
        CREATE INDEX ON t (checked(v))""")
    db.run("INSERT INTO t SELECT g, CASE WHEN g IN (7, 2900) THEN -g ELSE g END "
           "FROM generate_series(1, 3000) g")
    db.run("UPDATE mood SET picky = true")


def assert_two_keys_pending(db):
    assert db.status("t", "pending_records") == 2
    assert db.status("t", "last_error") in [
        f"could not fold key (id)=({key}): negative" for key in (7, 2900)]
    assert db.value("SELECT count(*) FROM hudimerge.read_optimized(NULL::t)") == 2998
    assert db.rows("SELECT * FROM t WHERE v < 0 ORDER BY id") == [(7, -7), (2900, -2900)]
    db.assert_sound("t")


@pytest.mark.parametrize("remedy, count", [
    ("INSERT INTO t VALUES (7, 1), (2900, 1)", 3000),
    ("UPDATE t SET v = 1 WHERE v < 0", 3000),
    ("DELETE FROM t WHERE v < 0", 2998),
    ("DROP INDEX t_checked_idx", 3000),
    ("UPDATE mood SET picky = false", 3000)], ids=lambda value: str(value)[:10])
def test_compact_goes_on_and_the_key_can_be_put_right(db, remedy, count):
    create(db)
    assert (db.compact("t"), db.compact("t")) == (2998, 0)
    assert_two_keys_pending(db)
    db.run(remedy)
    db.compact("t")
    assert (db.status("t", "pending_records"), db.status("t", "last_error")) == (0, None)
    assert db.value("SELECT count(*) FROM t") == count
    db.assert_sound("t")
    db.assert_indexes_sound("t")


def test_the_worker_goes_on(db):
    create(db)
    db.run("ALTER TABLE t SET (auto_compact = on, compact_after_records = 100)")
    wait_until(lambda: db.status("t", "pending_records") == 2, "the other keys are folded")
    assert_two_keys_pending(db)


def test_an_index_that_fails_on_a_combination_of_rows(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, u text, v text, w text) "
           "USING hudimerge WITH (auto_compact = off); CREATE INDEX ON t USING brin (u, v, w)")
    for key, column in enumerate("uuvvww"):
        db.run(f"INSERT INTO t (id, {column}) SELECT {key}, string_agg(md5(g || '.{key}'), '') "
               "FROM generate_series(1, 55) g")
    db.run("INSERT INTO t VALUES (9)")
    folded = db.compact("t")
    assert 0 < folded < 7 and db.status("t", "pending_records") == 7 - folded
    assert db.value("SELECT count(*) FROM t") == 7
    db.assert_sound("t")


def test_values_that_cannot_be_compared_fail_for_their_sender(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v json[]) USING hudimerge; CREATE INDEX ON t (v)")
    db.run("INSERT INTO t VALUES (1, '{1}')")
    assert db.sqlstate("INSERT INTO t VALUES (2, '{2}')") == "42883"
