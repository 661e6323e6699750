-- Commit time, event time and ties
\getenv srcdir PG_ABS_SRCDIR
\set ECHO none
\i :srcdir/sql/include/play.sql
\set ECHO all
\set VERBOSITY terse

\set columns 'id int PRIMARY KEY, ts int, note text'
SELECT $steps$
  $$(1, 2, 'first'), (2, 1, 'first')$$,
  $$(1, 2, 'tied'), (2, 3, 'newest'), (1, 1, 'late')$$,
  $$(2, 2, 'late')$$$steps$ AS steps \gset

CALL pg_temp.play(:'columns', 'merge_mode = commit_time, ordering = ts', :steps);
TABLE t ORDER BY id;
CALL pg_temp.play(:'columns', 'on_tie = first', :steps);
TABLE t ORDER BY id;
CALL pg_temp.play(:'columns', 'ordering = ts', :steps);
TABLE t ORDER BY id;
CALL pg_temp.play(:'columns', 'ordering = ts, on_tie = first', :steps);
TABLE t ORDER BY id;
CALL pg_temp.play(:'columns', $$ordering = 'ts desc'$$, :steps);
TABLE t ORDER BY id;

-- Several columns, each in its own order; 1.0 and 1.00 tie.
CALL pg_temp.play('id int PRIMARY KEY, file text COLLATE "C", pos numeric', $$ordering = 'file, pos desc'$$,
  $$(1, 'a', 5), (2, 'a', 1.0)$$, $$(1, 'B', 1), (2, 'a', 1.00)$$, $$(1, 'a', 4), (2, 'a', 10)$$);
TABLE t ORDER BY id;

-- NULL loses to any value, in either direction, and ties with NULL.
SELECT $steps$
  $$(1, NULL, 'snapshot'), (2, 5, 'streamed'), (3, NULL, 'snapshot')$$,
  $$(1, 5, 'streamed'), (2, NULL, 'snapshot'), (3, NULL, 'again')$$$steps$ AS steps \gset
CALL pg_temp.play(:'columns', 'ordering = ts, null_ordering = lowest', :steps);
TABLE t ORDER BY id;
CALL pg_temp.play(:'columns', $$ordering = 'ts desc', null_ordering = lowest$$, :steps);
TABLE t ORDER BY id;

-- A row that is older than its ordering column has the column's default there.
CALL pg_temp.play('id int PRIMARY KEY, note text', 'on_tie = last',
  $$(1, 'old'), (2, 'old')$$, 'ALTER TABLE t ADD ts int DEFAULT 5', 'ALTER TABLE t SET (ordering = ts)',
  $$(1, 'late', 4), (2, 'newer', 6)$$);
TABLE t ORDER BY id;

DROP TABLE t;
