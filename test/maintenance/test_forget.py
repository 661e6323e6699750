"""After forget() and the steps in the manual, no file of the database has the key or its values."""
import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "repair.md"

# Each is in one kind of place when it is forgotten.  Values are stored uncompressed.
KEY, KEPT = "m-forgotten-key", "m-kept-key"
SECRETS = ["folded-secret", "replaced-secret", "late-secret", "run-secret", "loose-secret",
           "toasted-secret", "rejected-secret"]


def steps_in_manual():
    section = MANUAL.read_text().split("### When the bytes are gone")[1]
    return re.search(r"```sql\n(.*?);\n```", section, re.S)[1].split(";")


def words_in_files(db, words):
    folder = Path(db.value("SHOW data_directory"),
                  db.value("SELECT pg_relation_filepath('devices')")).parent
    found = {}
    for path in folder.iterdir():
        content = path.read_bytes()
        for word in words:
            if word.encode() in content:
                found.setdefault(word, []).append(path.name)
    return found


def send(db, ts, value):
    db.run(f"INSERT INTO devices (id, ts, note) VALUES ('{KEY}', {ts}, {value})")


def test_forgotten_bytes_leave_the_files(start_server):
    db = start_server(autovacuum="off").session()
    db.run("""CREATE TABLE devices (id text PRIMARY KEY, ts int, note text, other text)
              USING hudimerge WITH (ordering = 'ts', partial_update = 'ignore_nulls',
                                    history_retention = '1 day', auto_compact = off);
              ALTER TABLE devices ALTER other SET STORAGE EXTERNAL;
              CREATE INDEX ON devices (note)""")
    db.run(f"""INSERT INTO devices SELECT 'key-' || i, 1, 'note' FROM generate_series(1, 30) i;
               INSERT INTO devices VALUES ('{KEPT}', 1, 'note')""")
    send(db, 10, "'replaced-secret'")
    db.run(f"UPDATE devices SET other = repeat('toasted-secret', 1000) WHERE id = '{KEY}'")
    send(db, 20, "'folded-secret'")
    send(db, 15, "'late-secret'")
    db.run(f"""SELECT hudimerge.delete_event('devices', '{{"id": "{KEY}", "ts": 5}}')""")
    db.compact("devices")
    db.run("ANALYZE devices")
    with db.settings(**{"hudimerge.min_run_records": 1}):
        send(db, 30, "'run-secret'")
    send(db, 40, "'loose-secret'")
    db.run(f"""CREATE TEMP VIEW landed AS
               SELECT '{KEY}'::text AS id, NULL::int AS ts, 'rejected-secret'::text AS note;
               SELECT hudimerge.upsert('devices', 'landed', '{{"on_error": "reject"}}');
               DROP VIEW landed""")
    db.run("CHECKPOINT")
    assert set(words_in_files(db, [KEY, *SECRETS])) == {KEY, *SECRETS}

    assert db.value(f"""SELECT hudimerge.forget('devices', '{{"id": "{KEY}"}}')""")
    for step in steps_in_manual():
        db.run(step)

    found = words_in_files(db, [KEPT, KEY, *SECRETS])
    assert list(found) == [KEPT], found
    assert db.value("SELECT count(*) FROM devices") == 31
    db.assert_sound("devices")
