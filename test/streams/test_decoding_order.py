"""Random Debezium streams: the replica equals the source, however the messages come."""
import json
import random

import pytest

from debezium import PLACEHOLDER, applying, change
from support.seeds import seeds
from support.session import literal

COLUMNS = "id int PRIMARY KEY, n int CHECK (n >= 0), body text"
TABLES = {
    "event time": f"({COLUMNS}, lsn pg_lsn) USING hudimerge WITH (ordering = 'lsn')",
    "copy on write": f"""({COLUMNS}, lsn numeric) USING hudimerge
                         WITH (ordering = 'lsn', table_type = 'cow')""",
    "commit time": f"({COLUMNS}) USING hudimerge",
}


def history(draw, moves_leave_out):
    """A source's final rows, and the messages of each of its statements."""
    rows, statements = {}, []
    for lsn in range(1, 300):
        key, other = draw.sample(range(12), 2)
        row = {"id": key, "n": lsn, "body": draw.choice([None, f"body {lsn}"])}
        unchanged = key in rows and rows[key]["body"] is not None and draw.random() < 0.6
        luck = draw.random()
        if luck < 0.01:
            rows.clear()
            statements.append([change("t", lsn)])
        elif key not in rows:
            rows[key] = row
            statements.append([change("c", lsn, row)])
        elif luck < 0.2:
            del rows[key]
            statements.append([change("d", lsn, before={"id": key, "n": None}), None])
        elif luck < 0.5 and other not in rows:
            rows[other] = {**rows.pop(key), "id": other}
            sent = {**rows[other], "body": PLACEHOLDER} if unchanged and moves_leave_out else None
            statements.append([change("d", lsn, before={"id": key}), None,
                               change("c", lsn, sent or rows[other])])
        else:
            rows[key] = {**row, "body": rows[key]["body"]} if unchanged else row
            sent = {**row, "body": PLACEHOLDER} if unchanged else row
            statements.append([change("u", lsn, sent)])
    return [tuple(row.values()) for _, row in sorted(rows.items())], statements


def apply_in_calls(db, draw, statements, **options):
    totals = [0, 0, 0]
    while statements:
        size = draw.choice([1, 10, 200])
        [counts] = db.rows(applying(sum(statements[:size], []), draw.random() < 0.5, **options))
        totals = [total + count for total, count in zip(totals, counts)]
        statements = statements[size:]
    return totals


@pytest.fixture
def db(script):
    session = script.session()
    session.run("DROP TABLE IF EXISTS t")
    return session


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("seed", seeds(2))
def test_in_order_and_again(db, table, seed):
    draw = random.Random(seed)
    rows, statements = history(draw, moves_leave_out=True)
    db.run(f"CREATE TABLE t {TABLES[table]}")
    for _ in range(2):
        apply_in_calls(db, draw, statements)
        assert db.rows("SELECT id, n, body FROM t ORDER BY id") == rows
        db.compact("t")
    db.assert_sound("t")


@pytest.mark.parametrize("seed", seeds(3))
def test_shuffled(db, seed):
    draw = random.Random(seed)
    rows, statements = history(draw, moves_leave_out=False)
    messages = [[message] for message in sum(statements, [])]
    db.run(f"CREATE TABLE t {TABLES['event time']}")
    apply_in_calls(db, draw, draw.sample(messages * 2, len(messages) * 2))
    assert db.rows("SELECT id, n, body FROM t ORDER BY id") == rows


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("seed", seeds(1))
def test_bad_messages_are_rejected_and_no_other(db, table, seed):
    draw = random.Random(seed)
    rows, statements = history(draw, moves_leave_out=True)
    good = sum(statements, [])
    bad = [change("u", 1000 + i, {"id": i % 12, "n": draw.choice([-1, "many"]), "body": ""})
           for i in range(25)]
    for message in bad:
        statements.insert(draw.randrange(len(statements)), [message])

    # The padding makes a few messages fill work_mem, so that batches end within changes of key.
    padded = [message and {**message, "padding": "x" * draw.randrange(20000)}
              for message in sum(statements, [])]
    db.run(f"CREATE TABLE t {TABLES[table]}; SET work_mem = '64kB'")
    db.run("CREATE TEMP TABLE lines (n serial, message text)")
    db.copy_in("lines (message)", [[json.dumps(message)] for message in padded])
    db.run("CREATE TEMP VIEW in_order AS SELECT message FROM lines ORDER BY n")
    options = literal(json.dumps({"format": "debezium", "on_error": "reject"}))
    assert db.rows(f"SELECT * FROM hudimerge.apply_changes('t', 'in_order', {options})") == [
        (len(good) - good.count(None), good.count(None), len(bad))]
    assert db.rows("SELECT id, n, body FROM t ORDER BY id") == rows
    assert db.rows("""SELECT record - 'padding' FROM hudimerge.rejected('t')
                      ORDER BY record->'source'->'lsn'""") == [(message,) for message in bad]
