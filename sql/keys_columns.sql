-- insert_only, column_groups, ignore_unlisted and max_future
\getenv srcdir PG_ABS_SRCDIR
\set ECHO none
\i :srcdir/sql/include/play.sql
\set ECHO all
\set VERBOSITY sqlstate

-- An insert-only column comes from the record that made the row: not from an older one that comes
-- later (key 1), nor from one that a tombstone hid (2).  NULL is kept too (3).  A delete event starts
-- it again if it removes the row (4), and not if it is late (5).  UPDATE can change it (6).
CALL pg_temp.play('id int PRIMARY KEY, ts int, made text, gone boolean',
  'ordering = ts, insert_only = made, delete_column = gone',
  $$(1, 5, 'kept', false), (2, 5, 'delete', true), (3, 5, NULL, false), (4, 5, 'first', false),
    (5, 5, 'kept', false), (6, 5, 'first', false)$$,
  $$(1, 1, 'older', false), (2, 1, 'hidden', false), (4, 7, 'delete', true), (5, 9, 'newer', false)$$,
  $$UPDATE t SET made = 'kept' WHERE id = 6$$,
  $$(5, 7, 'delete', true)$$,
  $$INSERT INTO t SELECT id, 10, CASE WHEN id IN (2, 4) THEN 'kept' ELSE 'newest' END, false
    FROM generate_series(1, 6) id$$);
TABLE t ORDER BY id;

-- Each group follows its own column.  A NULL in a group is a value, and a NULL in its ordering column
-- says nothing.  Other columns follow the table's rule.
CALL pg_temp.play('sku int PRIMARY KEY, price_at int, price int, currency text, stock_at date, stock int, note text',
  $$column_groups = 'price_at: price, currency; stock_at: stock'$$,
  $$(1, 100, 10, 'EUR', NULL, -1, 'a'), (2, 100, 10, 'EUR', NULL, -1, 'a')$$,
  $$(1, NULL, -1, 'no', '2030-01-02', 4, 'b')$$,
  $$(1, 90, 9, 'USD', '2030-01-03', NULL, 'c'), (2, 101, 11, NULL, NULL, -1, NULL)$$);
TABLE t ORDER BY sku;

-- A record that is late for the table can still be the newest for a group.  In a group the last
-- arrival wins a tie whatever on_tie says, and partial_update does not apply.
CALL pg_temp.play('id int PRIMARY KEY, ts int, a text, g_at int, g text',
  $$ordering = ts, on_tie = first, partial_update = ignore_nulls, column_groups = 'g_at: g'$$,
  $$(1, 9, 'first', 1, 'first'), (2, 9, 'first', 1, 'first'), (3, 9, 'first', 1, 'first')$$,
  $$(1, 1, 'late', 2, 'newer'), (2, 9, 'tie', 1, 'tie'), (3, 10, NULL, 2, NULL)$$);
TABLE t ORDER BY id;

-- Until a record speaks of it, a group has its constant defaults, and any ordering value beats those.
CALL pg_temp.play(
  $$id int PRIMARY KEY, g_at int, fixed text DEFAULT 'default', plain text, volatile float8 DEFAULT random()$$,
  $$column_groups = 'g_at: fixed, plain, volatile'$$,
  $$(1, NULL, 'sent', 'sent', 1), (2, NULL, 'sent', 'sent', 1)$$, $$(2, -5, 'sent', 'sent', 1)$$);
TABLE t ORDER BY id;

-- Under commit time a delete event starts the groups again.  What UPDATE wrote is what counts.
CALL pg_temp.play('id int PRIMARY KEY, g_at int, g text, gone boolean',
  $$column_groups = 'g_at: g', delete_column = gone$$,
  $$(1, 9, 'first', false), (2, 9, 'first', false), (3, 9, 'first', false)$$, $$(1, NULL, NULL, true)$$,
  $$UPDATE t SET g_at = CASE id WHEN 2 THEN 1 END, g = 'updated'$$,
  $$(1, 2, 'again', false), (2, 2, 'newer', false), (3, NULL, 'silent', false)$$);
TABLE t ORDER BY id;

-- A column that is not listed is missing, and a listed NULL or DEFAULT is a value.  A late record
-- fills only what nothing newer has listed.
CALL pg_temp.play($$id int PRIMARY KEY, ts int, a text, b text DEFAULT 'default', c text$$,
  'ordering = ts, partial_update = ignore_unlisted',
  $$(1, 10, 'a10', 'b10', 'c10'), (2, 10, 'a10', 'b10', 'c10')$$,
  $$INSERT INTO t (id, ts, a) VALUES (1, 30, NULL), (3, 30, 'a30'), (4, 30, 'a30')$$,
  $$INSERT INTO t (ts, b, id) VALUES (30, DEFAULT, 2)$$,
  $$INSERT INTO t (id, ts, a, b) SELECT id, 20, 'a20', 'b20' FROM generate_series(1, 3) id$$);
TABLE t ORDER BY id;

-- COPY, an INSERT with fewer values than columns, a view, a prepared statement, and two lists in one
-- statement
TRUNCATE t;
INSERT INTO t SELECT id, 1, 'a', 'b', 'c' FROM generate_series(1, 6) id;
COPY t (c, id, ts) FROM STDIN;
\N	1	2
\.
INSERT INTO t VALUES (2, 2, 'short');
CREATE VIEW narrow AS SELECT b AS renamed, ts, id FROM t;
INSERT INTO narrow VALUES ('view', 2, 3);
DROP VIEW narrow;
PREPARE send (int) AS INSERT INTO t (id, ts, c) VALUES (4, $1, 'prepared');
SET plan_cache_mode = force_generic_plan;
EXECUTE send (2);
EXECUTE send (3);
RESET plan_cache_mode;
WITH one AS (INSERT INTO t (id, ts, a) VALUES (5, 2, 'with')) INSERT INTO t (id, ts, b) VALUES (6, 2, 'main');
TABLE t ORDER BY id;
DROP TABLE t;

-- A column that no record has listed keeps the default that it got with the row.  A generated column
-- follows the merged row.  Constraints see each record as it was sent.
CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int, made serial, total int GENERATED ALWAYS AS (a + b) STORED)
  USING hudimerge WITH (partial_update = ignore_unlisted, auto_compact = off);
INSERT INTO t (id, a, b) VALUES (1, 1, 10);
INSERT INTO t (id, a) VALUES (1, 2), (1, 3);
TABLE t;
SELECT hudimerge.compact('t') >= 0 AS compacted;
INSERT INTO t (id, a) VALUES (1, 4);
INSERT INTO t (id, b) VALUES (1, 20);
TABLE t;
DROP TABLE t;

-- The list is the statement's, whatever order a partition has its columns in.
CREATE TABLE t (id int PRIMARY KEY, a text, b text, g_at int, g text, made text) PARTITION BY LIST (id)
  USING hudimerge WITH (partial_update = ignore_unlisted, column_groups = 'g_at: g', insert_only = made);
CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
CREATE TABLE t_rest (made text, junk int, g text, b text, g_at int, a text, id int PRIMARY KEY)
  USING hudimerge WITH (partial_update = ignore_unlisted, column_groups = 'g_at: g', insert_only = made);
ALTER TABLE t_rest DROP junk;
ALTER TABLE t ATTACH PARTITION t_rest DEFAULT;
INSERT INTO t SELECT id, 'a', 'b', 5, 'g', 'made' FROM generate_series(1, 3) id;
INSERT INTO t (id, a, g_at, g, made) VALUES (1, 'inserted', 4, 'late', 'no'), (2, 'inserted', 4, 'late', 'no');
COPY t (id, b) FROM STDIN;
1	copied
2	copied
\.
INSERT INTO t_rest (id, b, g_at) VALUES (3, 'direct', 6);
TABLE t ORDER BY id;
DROP TABLE t;

-- upsert() leaves out the columns that its source lacks.
CREATE TABLE t (id int PRIMARY KEY, ts int, a text, b text)
  USING hudimerge WITH (ordering = ts, partial_update = ignore_unlisted);
INSERT INTO t VALUES (1, 10, 'a10', 'b10');
CREATE TABLE landed AS SELECT 1 AS id, 30 AS ts, 'a30' AS a;
SELECT * FROM hudimerge.upsert('t', 'landed', '{}');
INSERT INTO t VALUES (1, 20, 'a20', 'b20');
TABLE t;
DROP TABLE t, landed;

-- max_future refuses records and delete events from too far ahead, and with them their statement.
CREATE TABLE t (id int PRIMARY KEY, at timestamptz, gone boolean)
  USING hudimerge WITH (ordering = at, delete_column = gone, null_ordering = lowest, max_future = '1 hour');
INSERT INTO t VALUES (1, now() + '50 minutes'), (2, NULL), (3, '-infinity');
INSERT INTO t VALUES (4, now()), (5, now() + '2 hours');
INSERT INTO t VALUES (1, 'infinity');
INSERT INTO t VALUES (1, '2999-01-01', true);
SELECT hudimerge.delete_event('t', '{"id": 1, "at": "2999-01-01"}');
COPY t (id, at) FROM STDIN;
6	2999-01-01
\.
SELECT id FROM t ORDER BY id;
ALTER TABLE t RESET (max_future);
INSERT INTO t VALUES (1, '2999-01-01');
-- A row that is there already does not stop the option from being set.
ALTER TABLE t SET (max_future = '1 hour', table_type = cow);
INSERT INTO t VALUES (1, '2999-01-02');
DROP TABLE t;

CREATE TABLE t (id int PRIMARY KEY, day date, at timestamp) USING hudimerge
  WITH (ordering = 'day, at', max_future = '3 days');
INSERT INTO t VALUES (1, current_date + 1, '2999-01-01');
INSERT INTO t VALUES (2, current_date + 5, '2001-01-01');
INSERT INTO t VALUES (2, '5874897-12-31', '2001-01-01');
ALTER TABLE t SET (ordering = at);
INSERT INTO t VALUES (3, NULL, localtimestamp + '1 day');
INSERT INTO t VALUES (4, NULL, localtimestamp + '5 days');
SELECT id FROM t ORDER BY id;
DROP TABLE t;
