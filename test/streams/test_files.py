"""The manual's way to load a Kafka dump, on the forms that such files come in."""
import json
import re
import subprocess
from pathlib import Path

import pytest

from debezium import change, wrapped

PAGE = Path(__file__).parents[2] / "docs" / "cdc.md"
RECIPE = re.search(r"## Loading a file\n.*?```sql norun\n(.*?)```", PAGE.read_text(), re.S)[1]

NAME = 'C:\\new\\table "quoted", \\N\t\r\n\\.\n\x01\x02 \u00e9\U0001f600'
MESSAGES = [change("c", 1, {"id": 1, "name": "first"}, table="customers"),
            change("c", 2, {"id": 2, "name": "gone"}, table="customers"),
            change("u", 3, {"id": 1, "name": NAME}, table="customers"),
            change("d", 4, before={"id": 2, "name": None}, table="customers")]


def lines(messages):
    return [json.dumps(message, ensure_ascii=False) for message in messages]


def in_upper_case(message):
    return {**message, **{side: {name.upper(): value for name, value in message[side].items()}
                          for side in ("before", "after") if message[side]}}


PLAIN = lines(MESSAGES)
WRAPPED = lines(wrapped(message, name={"type": "string"}) for message in MESSAGES)
OTHERS = lines([change("c", 9, {"id": 1, "total": "AQ=="}, table="orders"),
                change("t", 9, table="orders"),
                {"ts_ms": 1},
                {"status": "BEGIN", "id": "571:53195829", "event_count": None},
                {"source": {"db": "shop"}, "databaseName": "shop", "ddl": "DROP TABLE x"}])

# A file's contents, and how many of its lines are to be skipped
FILES = {
    "plain": ("\n".join(PLAIN) + "\n", 0),
    "no final newline": ("\n".join(PLAIN), 0),
    "escaped": ("\n".join(json.dumps(message) for message in MESSAGES), 0),
    "tombstones": ("\n".join([*PLAIN, "null", '{"schema":null,"payload":null}']), 2),
    "blank lines": ("\n" + "\n\n".join(PLAIN) + "\n \t\n", 5),
    "crlf": ("\r\n".join([*PLAIN, "", "null"]) + "\r\n", 2),
    "bom": ("\ufeff" + "\n".join(PLAIN), 0),
    "bom, crlf and a blank first line": ("\ufeff\r\n" + "\r\n".join(WRAPPED), 1),
    "wrapped": ("\n".join(WRAPPED), 0),
    "partly wrapped": ("\n".join([WRAPPED[0], PLAIN[1], WRAPPED[2], PLAIN[3]]), 0),
    "several tables": ("\n".join([*PLAIN[:3], *OTHERS, PLAIN[3]]), len(OTHERS)),
    "upper case": ("\n".join(lines(map(in_upper_case, MESSAGES))), 0),
}


@pytest.fixture
def db(script):
    session = script.session()
    session.run("DROP TABLE IF EXISTS customers")
    return session


@pytest.fixture
def load(scratch_database, tmp_path):
    def run(contents):
        (tmp_path / "changes.jsonl").write_bytes(contents.encode())
        return subprocess.run(["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", scratch_database],
                              input=RECIPE, cwd=tmp_path, text=True, capture_output=True)
    return run


@pytest.mark.parametrize("form", FILES)
def test_a_file_is_loaded(db, load, form):
    contents, skipped = FILES[form]
    db.run("""CREATE TABLE customers (id int PRIMARY KEY, name text, lsn bigint)
              USING hudimerge WITH (ordering = 'lsn')""")
    result = load(contents)
    assert (result.stderr, result.stdout) == ("", f"4|{skipped}|0\n")
    assert db.rows("TABLE customers") == [(1, NAME, 3)]


def test_lines_of_any_length_keep_their_order(db, load):
    db.run("CREATE TABLE customers (id int PRIMARY KEY, name text) USING hudimerge")
    names = [str(i).ljust(i * 7919 % 1700) for i in range(3000)]
    updates = [change("u", None, {"id": i // 10, "name": name}, table="customers")
               for i, name in enumerate(names)]
    result = load("\n".join(lines(updates)))
    assert result.stderr == ""
    assert db.rows("SELECT name FROM customers ORDER BY id") == [(name,) for name in names[9::10]]


def test_an_error_names_the_line(db, load):
    db.run("CREATE TABLE customers (id int PRIMARY KEY, name text) USING hudimerge")
    result = load("\n".join([PLAIN[0], "", PLAIN[1][:-9]]))
    assert "invalid input syntax for type json" in result.stderr
    assert "message 3" in result.stderr
    assert db.rows("TABLE customers") == []
