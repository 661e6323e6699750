"""A dump keeps the rows, the rule, the tombstones and the column versions, but no history."""
import itertools
import re

import pytest

import chronicle
import ledger
from support.consumer import Consumer
from support.server import Server
from support.session import with_clause

names = (f"copy{n}" for n in itertools.count())

SUPERUSERS_PART = re.compile(r"^.*(SCHEMA|EXTENSION)( -)? hudimerge\b.*$", re.MULTILINE)


@pytest.fixture(scope="module")
def source(template):
    """A server whose database 'source' belongs to the ordinary role 'owner'."""
    with Server() as server:
        server.copy_of(template).start().session().run("CREATE ROLE owner LOGIN")
        ledger.create(db := server.session(new_database(server, "source"), "owner"))
        ledger.fill(db)
        yield server


def new_database(server, name=None, extension=True):
    name = name or next(names)
    with server.session() as db:
        db.run(f"CREATE DATABASE {name} OWNER owner")
    if extension:
        with server.session(name) as db:
            db.run("CREATE EXTENSION hudimerge")
    return name


def copy_database(server, origin, target, dump=("-Fc",), restore=(), user="postgres"):
    def needed(script):
        """An ordinary role restores where a superuser has made the extension and its schema."""
        return script if user == "postgres" else SUPERUSERS_PART.sub("", script)

    path = server.home / f"{target}.dump"
    server.run("pg_dump", "--no-sync", *dump, "--file", path, origin, user=user)
    if "-Fp" in dump:
        path.write_text(needed(path.read_text()))
        server.run("psql", "-Xq", "-vON_ERROR_STOP=1", *restore, "--file", path, target, user=user)
    else:
        items = server.home / "items"
        items.write_text(needed(server.run("pg_restore", "--list", path)))
        server.run("pg_restore", "--exit-on-error", *restore, "--use-list", items,
                   "--dbname", target, path, user=user)


def assert_intact(server, name):
    with server.session(name, "owner") as db:
        ledger.assert_intact(db)


@pytest.mark.parametrize("user", ["postgres", "owner"])
@pytest.mark.parametrize("dump, restore", [
    ("-Fp", ""), ("-Fp", "--single-transaction"), ("-Fp --column-inserts", "--single-transaction"),
    ("-Fp --load-via-partition-root", ""), ("-Fc", ""), ("-Ft", "--single-transaction"),
    ("-Fd --jobs=3", "--jobs=3"),
])
def test_dump_and_restore(source, dump, restore, user):
    target = new_database(source, extension=user != "postgres")
    copy_database(source, "source", target, dump.split(), restore.split(), user)
    assert_intact(source, target)


def test_dump_of_a_restored_database(source):
    first, second = (new_database(source, extension=False) for _ in range(2))
    copy_database(source, "source", first)
    copy_database(source, first, second)
    assert_intact(source, second)


def test_restore_one_section_at_a_time(source):
    target = new_database(source, extension=False)
    for section in "pre-data", "data", "post-data":
        copy_database(source, "source", target, restore=[f"--section={section}"])
    assert_intact(source, target)


def test_restore_over_an_existing_copy(source):
    target = new_database(source, extension=False)
    copy_database(source, "source", target)
    assert_intact(source, target)
    source.session(target).run("DROP TABLE parted")  # pg_restore cannot drop inherited keys
    copy_database(source, "source", target, restore=["--clean", "--if-exists"])
    assert_intact(source, target)


def test_database_as_a_template(source):
    origin, target = new_database(source), next(names)
    with source.session(origin, "owner") as db:
        ledger.create(db)
        ledger.fill(db)
    source.session().run(f"CREATE DATABASE {target} TEMPLATE {origin}")
    assert_intact(source, target)


def test_dump_of_one_table_keeps_its_rows_and_rule(source):
    target = new_database(source)
    copy_database(source, "source", target, ["-Fc", "--table=mor"])
    query = "TABLE mor ORDER BY id"
    with source.session("source") as original, source.session(target) as db:
        assert db.rows(query) == original.rows(query)
        db.run("INSERT INTO mor VALUES (1, 9, 'late', 'late'), (1, 11, NULL, 'b11')")
        assert db.rows("SELECT ts, a, b FROM mor WHERE id = 1") == [(11, "a10", "b11")]


def test_rules_and_odd_names_survive(source):
    origin, target = new_database(source), new_database(source, extension=False)
    rule = {"ordering": "at desc", "on_tie": "first", "null_ordering": "lowest",
            "tombstone_retention": "3 days", "auto_compact": "off", "fillfactor": 70}
    odd = '"odd schema"."a\'b ""c"""'
    db = source.session(origin, "owner")
    db.run(f"""
        CREATE SCHEMA "odd schema";
        CREATE TYPE mood AS ENUM ('low', 'high');
        CREATE TABLE {odd} (k text, m mood, at timestamptz, n int, _hoodie_is_deleted boolean,
            _hoodie_commit_time text, _hoodie_commit_seqno text, PRIMARY KEY (k, m))
            USING hudimerge {with_clause(rule)};
        CREATE TABLE sums (id int PRIMARY KEY, ts int, n numeric, f text)
            USING hudimerge WITH (ordering = 'ts', column_merge = 'n: sum, f: first');
        CREATE TABLE custom (id int PRIMARY KEY, n int) USING hudimerge;
        CREATE FUNCTION digits(stored custom, incoming custom) RETURNS custom IMMUTABLE
            LANGUAGE sql AS 'SELECT stored.id, stored.n * 10 + incoming.n';
        ALTER TABLE custom SET (merge_function = 'digits');
        SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Tokyo';
        INSERT INTO {odd} VALUES (E'x\\t,"(', 'high', '2030-02-03 00:00Z', 1, true),
                                 ('y', 'low', '2030-02-03 00:00Z', 2, false);
        INSERT INTO sums VALUES (1, 10, 1, 'f10'), (1, 30, 2, 'f30');
        INSERT INTO custom VALUES (1, 1), (1, 2)""")
    copy_database(source, origin, target)

    copy = source.session(target, "owner")
    db.run("RESET ALL")
    assert copy.rows(f"TABLE {odd}") == db.rows(f"TABLE {odd}")
    copy.run(f"""
        INSERT INTO {odd} VALUES (E'x\\t,"(', 'high', '2030-02-03 00:01Z', 3, false),
            ('y', 'low', '2030-02-03 00:00Z', 4, false), ('y', 'low', NULL, 5, false);
        INSERT INTO sums VALUES (1, 20, 4, 'f20');
        INSERT INTO custom VALUES (1, 3)""")
    assert copy.rows(f"SELECT k, n FROM {odd}") == [("y", 2)]
    assert copy.rows("TABLE sums") == [(1, 30, 7, "f10")]
    assert copy.rows("TABLE custom") == [(1, 123)]
    assert copy.sqlstate("DROP FUNCTION digits") == "2BP01"
    schemas = [[line for line in source.run("pg_dump", "--schema-only", name).splitlines()
                if not line.startswith("\\")] for name in (origin, target)]
    assert schemas[0] == schemas[1]


@pytest.fixture(scope="module")
def old_consumers(source):
    """Consumers that have read all of the database 'chronicle'."""
    with source.session(new_database(source, "chronicle"), "owner") as db:
        return chronicle.Chronicle(db).consumers


def assert_history_starts_afresh(db, old):
    table = old.table
    assert db.status(table, "history_retention") == "1 day"
    assert db.rows("TABLE hudimerge.savepoints") == []
    old.assert_equals(old.rows(db, table))
    new = Consumer(table)
    new.last = db.value(f"SELECT hudimerge.current_instant('{table}')")
    new.from_cdc = new.rows(db, f"hudimerge.as_of(NULL::{table}, {new.last})")
    new.from_changes = dict(new.from_cdc)
    db.run(f"INSERT INTO {table} VALUES (1, 40, 'newest')")
    assert [op for _, op, *_ in new.check_at_rest(db)] == ["u"]
    for call in [f"cdc('{table}', {old.last})", f"changes(NULL::{table}, {old.last})",
                 f"as_of(NULL::{table}, {old.last})"]:
        assert db.sqlstate(f"SELECT hudimerge.{call}") == "55000", call


@pytest.mark.parametrize("dump, restore", [
    ("-Fc", ""), ("-Fp", "--single-transaction"), ("-Fd", "--jobs=3"), ("-Fc --table=kept_*", "")])
def test_old_cursor_fails_after_a_restore(source, old_consumers, dump, restore):
    target = new_database(source, extension="--table" in dump)
    copy_database(source, "chronicle", target, dump.split(), restore.split())
    with source.session(target) as db:
        for old in old_consumers:
            assert_history_starts_afresh(db, old)


def test_old_cursor_fails_after_a_restore_of_data_only(source, old_consumers):
    with source.session(target := new_database(source), "owner") as db:
        chronicle.create(db)
        copy_database(source, "chronicle", target, restore=["--data-only"])
        for old in old_consumers:
            assert_history_starts_afresh(db, old)


def test_old_cursor_fails_in_a_cluster_with_less_wal(source, old_consumers, server):
    """It fails for good, and not just until the new cluster has written as much."""
    path = source.home / "chronicle.sql"
    source.run("pg_dump", "--no-sync", "--no-owner", "--create", "--file", path, "chronicle")
    server.run("psql", "-Xq", "-vON_ERROR_STOP=1", "--file", path)
    db = server.session("chronicle")
    position = "SELECT pg_current_wal_insert_lsn() - '0/0'"
    with source.session() as original:
        behind = original.value(position) - db.value(position)
    assert behind > 0
    first, *others = old_consumers
    assert_history_starts_afresh(db, first)
    db.run(f"SELECT pg_switch_wal(), pg_logical_emit_message(false, '', '') "
           f"FROM generate_series(0, {int(behind) // 2 ** 20 + 2})")
    for old in others:
        assert_history_starts_afresh(db, old)
