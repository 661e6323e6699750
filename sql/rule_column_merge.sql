-- Column merges
\getenv srcdir PG_ABS_SRCDIR
\set ECHO none
\i :srcdir/sql/include/play.sql
\set ECHO all
\set VERBOSITY terse

\set columns 'id int PRIMARY KEY, ts int, total numeric, lo text, hi date, head text, tail text, tags int[]'
\set merges 'column_merge = ''total: sum, lo: min, hi: max, head: first, tail: last, tags: union'''
SELECT $steps$
  $$(1, 30, 1.5, 'm', '2031-01-01', 'at 30', NULL, '{3,1,3}'), (2, 1, NULL, NULL, NULL, NULL, NULL, '{2,NULL,1,2,NULL}')$$,
  $$(1, 10, 2, 'c', NULL, 'at 10', 'at 10', NULL)$$,
  $$(1, 20, 2, 'x', '2030-01-01', 'at 20', 'at 20', '{2,1}')$$,
  $$(1, 15, NULL, NULL, NULL, 'at 15', 'at 15', '{}')$$$steps$ AS steps \gset
SET DateStyle = ISO;

CALL pg_temp.play(:'columns', :'merges', :steps);
TABLE t ORDER BY id;
CALL pg_temp.play(:'columns', :'merges' || ', ordering = ts', :steps);
TABLE t ORDER BY id;
CALL pg_temp.play(:'columns', :'merges' || ', on_tie = first', :steps);
TABLE t ORDER BY id;

-- What could fail later fails now.
INSERT INTO t (id, tags) VALUES (1, '{{1},{2}}');
INSERT INTO t (id, total) VALUES (1, -1e131000);
INSERT INTO t (id, total) VALUES (3, 'Infinity'), (3, 9e130999), (4, 'NaN');
SELECT id, total FROM t ORDER BY id;

-- Under commit time a delete event starts the columns again.  A default is not missing in them.
CALL pg_temp.play('id int PRIMARY KEY, hits int, lo int DEFAULT 0, gone boolean',
  $$column_merge = 'hits: sum, lo: min', delete_column = gone, partial_update = ignore_defaults$$,
  '(1, 100, -5, false)', '(1, 100, NULL, true), (1, 1, 3, false)', '(1, 2, 0, false)');
TABLE t;

-- A sum must fit its column at every step.
CREATE DOMAIN percent AS int CHECK (VALUE <= 100);
CALL pg_temp.play('id int PRIMARY KEY, small int2, price numeric(4, 2), share percent, spent interval',
  $$column_merge = 'small: sum, price: sum, share: sum, spent: sum'$$,
  $$(1, 30000, 49.995, 60, '1 day')$$, $$(1, 2000, 40, 40, '2 hours')$$);
INSERT INTO t (id, small) VALUES (1, 1000), (1, -1000);
INSERT INTO t (id, price) VALUES (1, 10);
INSERT INTO t (id, share) VALUES (1, 1);
SET IntervalStyle = postgres;
TABLE t;

DROP TABLE t;
DROP DOMAIN percent;
