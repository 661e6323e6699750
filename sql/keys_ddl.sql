-- The options for keys and columns: what is refused, and how they follow DDL
\set VERBOSITY terse
CREATE TABLE t (
  id int PRIMARY KEY, email text NOT NULL UNIQUE, nullable text UNIQUE, plain text NOT NULL,
  partial int NOT NULL, late int NOT NULL UNIQUE DEFERRABLE, ts int, at timestamptz, a int, b int,
  doc json, gone boolean, twice int GENERATED ALWAYS AS (a * 2) STORED) USING hudimerge;
CREATE UNIQUE INDEX ON t (partial) WHERE partial > 0;
CREATE INDEX ON t (plain);
CREATE FUNCTION newer(anyelement, anyelement) RETURNS anyelement IMMUTABLE LANGUAGE sql AS 'SELECT $2';
CREATE FUNCTION refusal(options text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('ALTER TABLE t SET (%s)', options);
  RAISE 'accepted';
EXCEPTION WHEN OTHERS THEN
  RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
CREATE FUNCTION refusals(VARIADIC options text[]) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT o || E'\n  ' || refusal(o) FROM unnest(options) o
$$;
\pset format unaligned
\pset tuples_only on

SELECT refusals($$merge_key = nullable$$, $$merge_key = plain$$, $$merge_key = partial$$, $$merge_key = late$$,
  $$merge_key = 'email, plain'$$, $$merge_key = mail$$, $$merge_key = 'email, email'$$, $$merge_key = ''$$,
  $$merge_key = email, column_merge = 'id: max'$$, $$global_key = maybe$$);

SELECT refusals($$insert_only = nothing$$, $$insert_only = 'a, a'$$, $$insert_only = twice$$,
  $$insert_only = ts, ordering = ts$$, $$insert_only = gone, delete_column = gone$$,
  $$insert_only = a, column_merge = 'a: sum'$$, $$insert_only = a, column_groups = 'ts: a'$$);

SELECT refusals($$column_groups = 'ts'$$, $$column_groups = 'ts:'$$, $$column_groups = 'ts: a b'$$,
  $$column_groups = 'ts: a;; at: b'$$, $$column_groups = 'ts: nothing'$$, $$column_groups = 'ts: a; at: a'$$,
  $$column_groups = 'ts: a; ts: b'$$, $$column_groups = 'doc: a'$$, $$column_groups = 'ts: id'$$,
  $$column_groups = 'ts: twice'$$, $$column_groups = 'at: ts', ordering = ts$$,
  $$column_groups = 'ts: gone', delete_column = gone$$, $$column_groups = 'ts: a', column_merge = 'a: sum'$$,
  $$column_groups = 'at: a', ordering = ts, delete_column = gone$$,
  $$column_groups = 'ts: a', merge_function = newer$$, $$partial_update = ignore_unlisted, merge_function = newer$$);

SELECT refusals($$report = outcomes$$, $$upsert_needs = nothing$$, $$max_future = '1 hour'$$,
  $$max_future = '1 hour', ordering = ts$$, $$max_future = '1 hour', ordering = 'ts, at'$$,
  $$max_future = '-1 hour', ordering = at$$, $$max_future = 'soon', ordering = at$$);

ALTER TABLE t SET (column_groups = 'at: a', ordering = ts);
SELECT hudimerge.delete_event('t', '{"id": 1, "ts": 1}');
DROP TABLE t;
DROP FUNCTION newer, refusal, refusals;

-- The options are shown only where they were set, and follow their columns.
CREATE FUNCTION shown(regclass) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT key || ' = ' || value FROM jsonb_each_text(hudimerge.options($1))
  WHERE key IN ('merge_key', 'insert_only', 'column_groups', 'report', 'upsert_needs', 'max_future')
  ORDER BY key COLLATE "C"
$$;
CREATE TABLE t (id int PRIMARY KEY, email text NOT NULL UNIQUE, at date, made int, g_at int, g int)
  USING hudimerge WITH (auto_compact = off);
SELECT shown('t');
INSERT INTO t VALUES (1, 'a', '2001-01-01', 1, 5, 50);
ALTER TABLE t SET (merge_key = email, ordering = at, insert_only = made, column_groups = 'g_at: g',
                   report = record, upsert_needs = insert, max_future = '1 day');
ALTER TABLE t RENAME email TO "e-mail address";
ALTER TABLE t RENAME g TO "g;1";
ALTER TABLE t RENAME made TO created;
ALTER TABLE t ALTER g_at TYPE numeric, ALTER "e-mail address" TYPE varchar(9), ALTER id TYPE bigint;
SELECT shown('t');
INSERT INTO t VALUES (2, 'a', '2001-01-02', 2, 4.5, 45);
TABLE t;
CREATE TABLE copied (LIKE t INCLUDING ALL) USING hudimerge;
SELECT hudimerge.options('copied') = hudimerge.options('t');
DROP TABLE copied;

-- What they need cannot be taken from them.
\set VERBOSITY sqlstate
ALTER TABLE t DROP "e-mail address";
ALTER TABLE t DROP created;
ALTER TABLE t DROP "g;1" CASCADE;
ALTER TABLE t ALTER "e-mail address" DROP NOT NULL;
ALTER TABLE t ALTER at TYPE text;
ALTER TABLE t ALTER g_at TYPE json USING to_json(g_at);
ALTER TABLE t RESET (ordering);
\set VERBOSITY terse

-- Without its index the table has no key, and appends.
ALTER TABLE t DROP CONSTRAINT t_email_key;
INSERT INTO t VALUES (3, 'a', '2001-01-03', 3, NULL, NULL);
SELECT count(*) FROM t;
DELETE FROM t WHERE id = 3;
ALTER TABLE t ADD UNIQUE ("e-mail address");
INSERT INTO t VALUES (4, 'a', '2001-01-04', 4, 6, 60);
TABLE t;

-- Once they are reset, records merge by the primary key and replace every column.
ALTER TABLE t DROP "g;1", RESET (merge_key, insert_only, column_groups, report, upsert_needs, max_future);
SELECT shown('t');
INSERT INTO t VALUES (1, 'b', '2999-01-01', 5, NULL);
TABLE t;
DROP TABLE t;
DROP FUNCTION shown;

-- Tombstones belong to the key, and go when it changes.
CREATE TABLE t (id int PRIMARY KEY, code int NOT NULL UNIQUE, ts int) USING hudimerge WITH (ordering = ts);
SELECT hudimerge.delete_event('t', '{"id": 1, "ts": 9}');
ALTER TABLE t SET (merge_key = code);
INSERT INTO t VALUES (1, 1, 1);
SELECT hudimerge.delete_event('t', '{"code": 2, "ts": 9}');
-- They stay through a rewrite, a reindex and a change of the primary key.
ALTER TABLE t ALTER code TYPE bigint;
REINDEX TABLE t;
VACUUM FULL t;
ALTER TABLE t DROP CONSTRAINT t_pkey;
INSERT INTO t VALUES (2, 2, 1);
TABLE t;
SELECT * FROM hudimerge.verify('t');
DROP TABLE t;

-- A heap converts, and back.
CREATE TABLE t (id serial PRIMARY KEY, email text NOT NULL UNIQUE, name text) USING heap;
INSERT INTO t (email, name) VALUES ('a', 'first');
ALTER TABLE t SET ACCESS METHOD hudimerge, SET (merge_key = email);
INSERT INTO t (email, name) VALUES ('a', 'second') RETURNING *;
ALTER TABLE t SET ACCESS METHOD heap;
INSERT INTO t (email, name) VALUES ('a', 'third');
DROP TABLE t;

-- What was not listed stays missing when columns are dropped, renamed or retyped, or get a default.
CREATE TABLE t (junk int, id int PRIMARY KEY, ts int, a int, b int)
  USING hudimerge WITH (ordering = ts, partial_update = ignore_unlisted, auto_compact = off);
INSERT INTO t (id, ts, a) VALUES (1, 10, NULL);
ALTER TABLE t DROP junk, ALTER b SET DEFAULT 0;
ALTER TABLE t RENAME b TO c;
ALTER TABLE t ALTER a TYPE bigint, ALTER c TYPE bigint;
INSERT INTO t VALUES (1, 5, 5, 5);
TABLE t;
DROP TABLE t;
