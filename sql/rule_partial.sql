-- Partial updates
\getenv srcdir PG_ABS_SRCDIR
\set ECHO none
\i :srcdir/sql/include/play.sql
\set ECHO all
\set VERBOSITY terse

CALL pg_temp.play('id int PRIMARY KEY, ts int, a text, b text', 'ordering = ts, partial_update = ignore_nulls',
  $$(1, 10, 'A10', 'B10')$$, $$(1, 30, NULL, 'B30')$$, $$(1, 20, 'A20', NULL)$$, $$(1, 15, 'A15', 'B15')$$);
TABLE t;

-- Keeping the first record, later ones only fill its gaps.
CALL pg_temp.play('id int PRIMARY KEY, a text, b text', 'on_tie = first, partial_update = ignore_nulls',
  $$(1, 'A1', NULL)$$, $$(1, 'A2', 'B2')$$, $$(1, 'A3', 'B3')$$);
TABLE t;

-- Only a constant default is missing; NULL is missing only where there is none.
CREATE DOMAIN tier AS text DEFAULT 'basic' CHECK (VALUE <> '');
CALL pg_temp.play(
  $$id int PRIMARY KEY, n numeric DEFAULT 1 - 1, cleared text DEFAULT '', plain text, tier tier,
    doc json DEFAULT '{}', volatile int DEFAULT floor(random())$$,
  'partial_update = ignore_defaults',
  $$(1, 5, 'set', 'set', 'gold', '[1]', 7), (2, 5, 'set', 'set', 'gold', '[1]', 7)$$,
  $$(1, 0.00, NULL, NULL, 'basic', '{}', 0), (2, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, NULL)$$);
TABLE t ORDER BY id;

-- The placeholder "ab" in each type (key 1), and values that only resemble it (key 2)
CREATE DOMAIN labels AS varchar(9)[];
CALL pg_temp.play(
  'id int PRIMARY KEY, padded char(4), bytes bytea, j json, jb jsonb, l labels, ba bytea[], ja jsonb[],
   ia int[], la bigint[], da date[], ua uuid[]',
  'partial_update = fill_unavailable, unavailable_value = ab',
  $$INSERT INTO t SELECT n, 'x', 'x', '1', '1', '{x}', '{x}', '{1}', '{1}', '{1}', '{}', '{}'
    FROM generate_series(1, 2) n$$,
  $$(1, 'ab', 'ab', '"ab"', '"ab"', '{ab}', '{ab}', ARRAY['"ab"'::jsonb], '{97,98}', '{97,98}',
     '{1970-04-08,1970-04-09}', '{187ef443-6122-31cc-af40-dc2b92f0eba0}')$$,
  $$(2, 'AB', 'abc', '["ab"]', '["ab"]', '{ab,ab}', '{NULL}', NULL, '{98,97}', '{{97,98}}',
     NULL, '{187ef443-6122-d1cc-2f40-dc2b92f0eba0}')$$);
TABLE t ORDER BY id \gx

-- A TOASTed value outlives the row that it came in.
CALL pg_temp.play('id int PRIMARY KEY, ts int, body text', 'ordering = ts, partial_update = fill_unavailable',
  $$INSERT INTO t SELECT 1, 1, string_agg(md5(n::text), '') FROM generate_series(1, 1000) n$$,
  $$(1, 3, '__debezium_unavailable_value')$$, $$(1, 4, '__debezium_unavailable_value')$$);
SELECT ts, length(body), right(body, 32) = md5('1000') AS intact FROM t;

-- Columns named as missing.  If all records leave one out, the last record's value shows.
\set columns 'id int PRIMARY KEY, ts int, phone text, city text, omits text[]'
SELECT $steps$
  $$(1, 1, '555', 'Oslo', NULL), (2, 1, '555', 'unsent 1', '{city}')$$,
  $$(1, 2, NULL, NULL, '{city}'), (2, 2, NULL, 'unsent 2', '{city}')$$,
  $$(1, 3, 'unsent', 'unsent', '{CITY,phone}')$$$steps$ AS steps \gset
CALL pg_temp.play(:'columns', 'missing_column = omits', :steps);
TABLE t ORDER BY id;
CALL pg_temp.play(:'columns', 'missing_column = omits, ordering = ts', :steps);
TABLE t ORDER BY id;
INSERT INTO t VALUES (1, 4, NULL, NULL, '{town}');
INSERT INTO t VALUES (1, 4, NULL, NULL, '{id}');
INSERT INTO t VALUES (1, 4, NULL, NULL, '{ts}');
INSERT INTO t VALUES (1, 4, NULL, NULL, '{NULL}');

-- An updated row has nothing missing, so a late record cannot fill its NULL.
CALL pg_temp.play('id int PRIMARY KEY, ts int, a text', 'ordering = ts, partial_update = ignore_nulls',
  $$(1, 10, NULL), (2, 10, 'set')$$, 'UPDATE t SET a = NULL WHERE id = 2',
  '(1, 20, NULL), (2, 20, NULL)', $$(1, 5, 'late'), (2, 5, 'late')$$);
TABLE t ORDER BY id;

DROP TABLE t;
DROP DOMAIN tier, labels;
