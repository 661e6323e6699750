"""Every shape of definition comes back from pg_dump with the same rule, and still merges by it."""
import subprocess

import pytest

from support.session import Session

DEFINITIONS = """
CREATE TYPE operation AS ENUM ('c', 'd');
CREATE TABLE bare (id int PRIMARY KEY, n int) USING hudimerge;
CREATE TABLE plain_after_ours (id int) PARTITION BY LIST (id);
CREATE TABLE plain_after_ours_1 PARTITION OF plain_after_ours DEFAULT;
CREATE TABLE preset (id int PRIMARY KEY, junk int, _event_lsn int, _change_operation_type operation)
  USING hudimerge WITH (payload = 'PostgresDebeziumAvroPayload', compact_after = '1 day 2 s',
                        unavailable_value = 'it''s \\ gone', fillfactor = 50);
ALTER TABLE preset RENAME _event_lsn TO "L S N";
ALTER TABLE preset DROP junk;

CREATE TABLE custom (id int PRIMARY KEY, n int) USING hudimerge;
CREATE FUNCTION add(a custom, b custom) RETURNS custom IMMUTABLE
  RETURN ROW(a.id, a.n + b.n)::custom;
ALTER TABLE custom SET (merge_function = add);

CREATE TABLE parent (id int PRIMARY KEY, n int) USING hudimerge WITH (ordering = 'n desc');
CREATE TABLE heap_child () INHERITS (parent);
CREATE TABLE our_child (PRIMARY KEY (id)) INHERITS (parent) USING hudimerge WITH (ordering = n);

CREATE TABLE mixed (id int PRIMARY KEY, n int) PARTITION BY LIST (id);
CREATE TABLE mixed_1 PARTITION OF mixed FOR VALUES IN (1) USING hudimerge WITH (ordering = n);
CREATE TABLE mixed_2 PARTITION OF mixed FOR VALUES IN (2);
"""

PARTITIONED = """
CREATE TABLE {0} (id int PRIMARY KEY, n int) PARTITION BY LIST (id) USING hudimerge;
CREATE TABLE {0}_1 (n int, id int PRIMARY KEY) USING hudimerge;
ALTER TABLE {0} ATTACH PARTITION {0}_1 FOR VALUES IN (1);
CREATE TABLE {0}_rest PARTITION OF {0} DEFAULT PARTITION BY LIST (id);
CREATE TABLE {0}_2 PARTITION OF {0}_rest DEFAULT;
"""

PARTITIONED_RULES = """
ALTER TABLE ordered SET (ordering = 'n desc');
CREATE FUNCTION add(a summed, b summed) RETURNS summed IMMUTABLE LANGUAGE sql
  AS 'SELECT a.id, a.n + b.n';
ALTER TABLE summed SET (merge_function = add);
"""

# What the records 5 and then, after the restore, 3 leave in column n of key 1
MERGED = {"bare": 3, "custom": 8, "parent": 3, "our_child": 5, "mixed": 5, "no_options": 3,
          "ordered": 3, "summed": 8}

CATALOG = """
SELECT relname, amname, reloptions, hudimerge.options(c.oid),
       (SELECT array_agg(attname ORDER BY attname) FROM pg_attribute
        WHERE attrelid = c.oid AND attnotnull AND attnum > 0),
       (SELECT row(pg_get_constraintdef(oid), coninhcount)::text FROM pg_constraint
        WHERE conrelid = c.oid AND conname = 'hudimerge_rule')
FROM pg_class c LEFT JOIN pg_am a ON a.oid = relam
WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') ORDER BY relname
"""


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def source(scratch_database):
    with Session(dbname=scratch_database) as db:
        db.run(DEFINITIONS)
        for name in "no_options", "ordered", "summed":
            db.run(PARTITIONED.format(name))
        db.run(PARTITIONED_RULES)
        for name in MERGED:
            db.run(f"INSERT INTO {name} VALUES (1, 5)")
        return db.rows(CATALOG)


def check_copy(name, source):
    with Session(dbname=name) as db:
        assert db.rows(CATALOG) == source
        for table, merged in MERGED.items():
            db.run(f"INSERT INTO {table} VALUES (1, 3)")
            only = "ONLY" if table == "parent" else ""
            assert db.rows(f"SELECT n FROM {only} {table}") == [(merged,)], table


def test_script(scratch_database, source, copy, tmp_path):
    run("pg_dump", "-f", tmp_path / "dump", scratch_database)
    run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", tmp_path / "dump", copy)
    check_copy(copy, source)


@pytest.mark.parametrize("way", ["--single-transaction", "--jobs=2"])
def test_archive(scratch_database, source, copy, tmp_path, way):
    run("pg_dump", "-Fc", "-f", tmp_path / "dump", scratch_database)
    run("pg_restore", "--exit-on-error", way, "-d", copy, tmp_path / "dump")
    check_copy(copy, source)


def test_restore_over_a_table_with_a_merge_function(scratch_database, source, copy, tmp_path):
    """Its marker is dumped apart from it, so --clean drops that first."""
    run("pg_dump", "-Fc", "-f", tmp_path / "dump", scratch_database)
    run("pg_restore", "--exit-on-error", "-d", copy, tmp_path / "dump")
    contents = subprocess.check_output(["pg_restore", "--list", tmp_path / "dump"], text=True)
    (tmp_path / "list").write_text(
        "\n".join(line for line in contents.splitlines() if "custom" in line))
    run("pg_restore", "--exit-on-error", "--clean", "-L", tmp_path / "list", "-d", copy,
        tmp_path / "dump")
    check_copy(copy, source)
