"""Merge keys, column groups and unlisted columns come back from pg_dump, and merge as before."""
import pytest

from support.session import Session
from test_dump_definitions import CATALOG, run

DEFINITIONS = """
CREATE TABLE users (id bigserial PRIMARY KEY, junk int, email text NOT NULL UNIQUE, joined int,
                    ts int, gone boolean)
  USING hudimerge WITH (merge_key = email, ordering = ts, insert_only = joined,
                        delete_column = gone, upsert_needs = insert);
ALTER TABLE users DROP junk;
CREATE TABLE orders (user_id bigint REFERENCES users);
INSERT INTO users (email, joined, ts, gone) VALUES ('a', 1, 5, false), ('b', 1, 5, true);
INSERT INTO orders VALUES (1);

CREATE TABLE deferring (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                        email text NOT NULL UNIQUE, ts int)
  USING hudimerge WITH (merge_key = email, ordering = ts, report = record, auto_compact = off);
INSERT INTO deferring (email, ts) VALUES ('a', 5), ('a', 6);

CREATE TABLE trips (uuid text, city text, ts int, gone boolean, PRIMARY KEY (uuid, city))
  PARTITION BY LIST (city)
  USING hudimerge WITH (global_key = on, ordering = ts, delete_column = gone);
CREATE TABLE north PARTITION OF trips FOR VALUES IN ('oslo');
CREATE TABLE south (gone boolean, ts int, city text NOT NULL, uuid text NOT NULL UNIQUE)
  USING hudimerge WITH (merge_key = uuid, ordering = ts, delete_column = gone);
ALTER TABLE trips ATTACH PARTITION south FOR VALUES IN ('rome');
INSERT INTO trips VALUES ('moved', 'oslo', 1, false), ('moved', 'rome', 5, false),
                         ('deleted', 'rome', 5, true);

CREATE TABLE indexed (uuid text NOT NULL, city text, ts int) PARTITION BY LIST (city)
  USING hudimerge;
CREATE TABLE indexed_north PARTITION OF indexed FOR VALUES IN ('oslo');
CREATE TABLE indexed_rest PARTITION OF indexed DEFAULT;
CREATE INDEX ON indexed (uuid);
ALTER TABLE indexed SET (merge_key = uuid);
INSERT INTO indexed VALUES ('k', 'oslo', 1);

CREATE TABLE items (sku int PRIMARY KEY, "price;at" int, price int, stock_at int, stock int)
  USING hudimerge WITH (column_groups = '"price;at": price; stock_at: stock', auto_compact = off);
INSERT INTO items VALUES (1, 5, 50, NULL, NULL), (1, NULL, NULL, 7, 70);

CREATE TABLE profiles (id int PRIMARY KEY, at date, a text DEFAULT 'default', b text, c text)
  USING hudimerge WITH (ordering = at, partial_update = ignore_unlisted, max_future = '1 day',
                        auto_compact = off);
INSERT INTO profiles (id, at, b) VALUES (1, '2001-01-01', 'first');
INSERT INTO profiles (id, at, c) VALUES (1, '2001-01-05', NULL);
"""

# What is sent after the restore, and the table's rows then
LATER = {
    "users": ("(email, joined, ts) VALUES ('a', 2, 6), ('b', 2, 4)", ["(1,a,1,6,)"]),
    "deferring": ("(email, ts) VALUES ('a', 7), ('b', 1)", ["(1,a,7)", "(4,b,1)"]),
    "trips": ("VALUES ('moved', 'oslo', 4), ('deleted', 'oslo', 4)", ["(moved,rome,5,f)"]),
    "indexed": ("VALUES ('k', 'rome', 2)", ["(k,rome,2)"]),
    "items": ("VALUES (1, 4, 40, 8, NULL)", ["(1,5,50,8,)"]),
    "profiles": ("(id, at, a, b, c) VALUES (1, '2001-01-03', 'late', 'late', 'late')",
                 ["(1,2001-01-05,late,late,)"]),
}


@pytest.fixture(scope="module")
def source(scratch_database):
    with Session(dbname=scratch_database) as db:
        db.run(DEFINITIONS)
        return db.rows(CATALOG)


def check_copy(name, source):
    with Session(dbname=name) as db:
        assert db.rows(CATALOG) == source
        assert db.status("deferring", "merges_on_write_because") is None
        for table, (records, rows) in LATER.items():
            db.run(f"INSERT INTO {table} {records}")
            assert [row for row, in db.rows(f"SELECT t::text FROM {table} t ORDER BY 1")] == rows
            db.assert_sound(table)
        assert db.sqlstate("INSERT INTO profiles VALUES (2, '2999-01-01')") == "23514"
        assert db.sqlstate("INSERT INTO users (email, ts, gone) VALUES ('a', 9, true)") == "23503"


@pytest.mark.parametrize("how", [[], ["--column-inserts", "--load-via-partition-root"]])
def test_script_with_keys(scratch_database, source, copy, tmp_path, how):
    run("pg_dump", *how, "-f", tmp_path / "dump", scratch_database)
    run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", tmp_path / "dump", copy)
    check_copy(copy, source)


def test_parallel_restore_with_keys(scratch_database, source, copy, tmp_path):
    run("pg_dump", "-Fc", "-f", tmp_path / "dump", scratch_database)
    run("pg_restore", "--exit-on-error", "--jobs=2", "-d", copy, tmp_path / "dump")
    check_copy(copy, source)
