-- Delete events and tombstones
\getenv srcdir PG_ABS_SRCDIR
\set ECHO none
\i :srcdir/sql/include/play.sql
\set ECHO all
\set VERBOSITY terse

\set columns 'id int PRIMARY KEY, ts int, note text, _hoodie_is_deleted boolean'

-- 1 is deleted, 2 was never seen, 3 comes back, 4 gets a late delete, 5 and 6 tie with theirs.
SELECT $steps$
  $$(1, 10, 'a', false), (3, 10, 'a', NULL), (4, 30, 'stays', false), (5, 20, 'before', false)$$,
  $$(1, 20, NULL, true), (2, 20, NULL, true), (3, 20, NULL, true), (4, 20, NULL, true), (5, 20, NULL, true), (6, 20, NULL, true)$$,
  $$(1, 5, NULL, true)$$,
  $$(1, 15, 'late', false), (2, 15, 'late', false), (3, 25, 'back', false), (6, 20, 'after', false)$$$steps$ AS steps \gset
CALL pg_temp.play(:'columns', 'ordering = ts', :steps);
TABLE t ORDER BY id;
CALL pg_temp.play(:'columns', 'ordering = ts, on_tie = first', :steps);
TABLE t ORDER BY id;

-- Commit time keeps no tombstone.
CALL pg_temp.play(:'columns', 'merge_mode = commit_time', :steps);
TABLE t ORDER BY id;

-- The delete value is compared by its type's equality.
CALL pg_temp.play('id int PRIMARY KEY, state numeric', 'delete_column = state, delete_value = 9',
  '(1, 1), (2, 1), (3, 1)', '(1, 9.00), (2, NULL)');
TABLE t ORDER BY id;

-- A tombstone under a newer row still keeps a late record from filling its gaps.
CALL pg_temp.play(:'columns', 'ordering = ts, partial_update = ignore_nulls',
  '(1, 20, NULL, true), (2, 20, NULL, true)', '(1, 30, NULL, false), (2, 30, NULL, false)',
  $$(1, 10, 'hidden', false), (2, 25, 'fills', false)$$);
TABLE t ORDER BY id;

-- A late delete event takes back what older records supplied, and the last record's value returns.
CALL pg_temp.play('id int PRIMARY KEY, ts int, a text, b text', 'ordering = ts, partial_update = fill_unavailable, unavailable_value = unsent',
  $$(1, 10, 'A10', 'B10')$$, $$(1, 30, 'unsent', 'B30')$$, $$(1, 40, 'unsent', 'unsent')$$,
  $$SELECT hudimerge.delete_event('t', '{"id": 1, "ts": 20}')$$);
TABLE t;

-- A delete event needs an ordering value even where a row does not.
CALL pg_temp.play(:'columns', 'ordering = ts, null_ordering = lowest',
  '(1, 1, NULL, true)', $$(1, NULL, 'snapshot', false), (2, NULL, 'snapshot', false)$$);
INSERT INTO t VALUES (2, NULL, NULL, true);
TABLE t;

DROP TABLE t;
