"""What truncate_event() and on_error = reject store, through dumps, crashes and reindexing."""
import random

import pytest

from support.session import values

FILL = """
    CREATE TABLE one (k int PRIMARY KEY, at timestamptz, tag text, n int CHECK (n >= 0))
        USING hudimerge WITH (ordering = 'at, tag');
    CREATE TABLE parts (k int PRIMARY KEY, at timestamptz, tag text, n int CHECK (n >= 0))
        PARTITION BY HASH (k) USING hudimerge WITH (ordering = 'at, tag');
    CREATE TABLE part PARTITION OF parts FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    CREATE TABLE plain (k int PRIMARY KEY, n int CHECK (n >= 0)) USING heap;
    CREATE TABLE landed AS
        SELECT k, date '2020-01-01' + k AS at, E'it''s\\n"{a}"' AS tag, 3 - k AS n
        FROM generate_series(1, 5) k;
    SELECT hudimerge.upsert(t, 'landed', '{"on_error": "reject"}')
    FROM unnest('{one,parts,plain}'::regclass[]) t;
    SELECT hudimerge.truncate_event(t, '{"at": "2020-01-03", "tag": "z, \\"quoted\\""}')
    FROM unnest('{one,parts}'::regclass[]) t
"""


def stored(db):
    return ([db.rows(f"SELECT * FROM hudimerge.rejected('{t}')")
             for t in ("one", "parts", "plain")],
            [db.value(f"SELECT hudimerge.truncated_at('{t}')") for t in ("one", "parts")])


def assert_floors_hold(db):
    for table in "one", "parts":
        db.run(f"INSERT INTO {table} VALUES (8, '2020-01-02', ''), (9, '2020-01-09', '')")
        assert db.rows(f"SELECT k FROM {table} ORDER BY k") == [(3,), (9,)]


def restored(database, dump=(), restore=(), user="postgres"):
    server, name = database.server, f"{database.name}_copy"
    path = server.home / name
    server.session().run(f"CREATE DATABASE {name} TEMPLATE template0")
    server.run("pg_dump", "--no-sync", "-Fd", *dump, "--file", path, database.name, user=user)
    server.run("pg_restore", "--exit-on-error", *restore, "--dbname", name, path)
    return server.session(name)


def test_a_parallel_dump_has_them(database, db):
    db.run(FILL)
    assert all(len(records) == 2 for records in stored(db)[0])
    copy = restored(database, ["--jobs=3"], ["--jobs=3"])
    assert stored(copy) == stored(db)
    assert_floors_hold(copy)


def test_a_role_for_backups_dumps_them(database, db):
    db.run(f"{FILL}; CREATE ROLE backs_up LOGIN IN ROLE pg_read_all_data")
    assert stored(restored(database, user="backs_up")) == stored(db)


def test_a_dump_leaves_out_those_of_excluded_tables(database, db):
    db.run(FILL)
    script = database.server.run("pg_dump", "--exclude-table=plain", database.name)
    assert "\tone\t{}\tr\t" in script and "\tplain\t" not in script


def test_a_malformed_row_is_refused(db):
    db.run(FILL)
    for kind, fields, sqlstate in [
        ("f", "{at,2020-01-01}", "22023"), ("f", "{tag,a,at,2020-01-01}", "22023"),
        ("f", "{at,never,tag,a}", "22007"), ("r", "{record,1}", "22023"),
        ("r", "{record,no,sqlstate,22000,message,m}", "22P02"),
    ]:
        row = f"(1, 'public', 'one', '{{}}', '{kind}', NULL, now(), '{fields}')"
        assert db.sqlstate(f"INSERT INTO hudimerge.dumped_marks VALUES {row}") == sqlstate


def test_they_are_found_through_new_indexes(db):
    db.run(FILL)
    before = stored(db)
    for side_table in "floors", "rejections":
        db.run(f"REINDEX TABLE CONCURRENTLY hudimerge.{side_table}")
        assert db.sqlstate(f"CREATE UNIQUE INDEX ON hudimerge.{side_table} (relid)") == "0A000"
    assert stored(db) == before
    db.assert_sound("one")


def test_a_crash_takes_only_the_floor_of_an_unlogged_table(server):
    db = server.session()
    db.run(f"""{FILL};
        CREATE UNLOGGED TABLE fast (k int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = ts);
        SELECT hudimerge.truncate_event('fast', '{{"ts": 5}}')""")
    before = stored(db)
    server.crash()
    db = server.start().session()
    assert stored(db) == before
    assert_floors_hold(db)
    db.run("INSERT INTO fast VALUES (1, 1)")
    assert db.rows("TABLE fast") == [(1, 1)]


@pytest.mark.parametrize("options", [
    "on_tie = last", "on_tie = first, type = cow", "partial_update = ignore_nulls",
    "partial_update = ignore_nulls, on_tie = first",
])
def test_a_truncate_event_is_a_delete_event_for_every_key(db, options):
    draw, keys = random.Random(options), 12
    for table in "t", "twin":
        db.run(f"CREATE TABLE {table} (k int PRIMARY KEY, ts int, a int, b int) USING hudimerge "
               f"WITH (ordering = ts, auto_compact = off, {options})")
    for step in range(60):
        def near():
            return step // 3 + draw.randrange(-4, 5)

        if draw.random() < 0.2:
            ts = near() - 2
            db.run(f"""SELECT hudimerge.truncate_event('t', '{{"ts": {ts}}}');
                SELECT hudimerge.delete_event('twin', jsonb_build_object('k', k, 'ts', {ts}))
                FROM generate_series(1, {keys}) k""")
        else:
            rows = values([(draw.randint(1, keys), near(), draw.choice([None, step]),
                            draw.choice([None, step])) for _ in range(4)])
            db.run(f"INSERT INTO t VALUES {rows}; INSERT INTO twin VALUES {rows}")
        if draw.random() < 0.1:
            db.compact("t")
        assert db.rows("TABLE t ORDER BY k") == db.rows("TABLE twin ORDER BY k"), step
