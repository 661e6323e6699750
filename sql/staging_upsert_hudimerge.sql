-- upsert into a hudimerge table
\getenv srcdir PG_ABS_SRCDIR
\set ECHO none
\i :srcdir/sql/include/play.sql
\set ECHO all
\set VERBOSITY terse

CREATE TABLE source (id text, ts text, note text, gone text, n int);
INSERT INTO source VALUES
  ('1', '20', 'newer', 'f', 2), ('1', '20', 'tied', 'f', 1), ('2', '5', 'late', 'f', 3),
  ('3', '20', NULL, 't', 4), ('4', '30', 'again', 'f', 5), ('4', '20', NULL, 't', 6),
  ('5', '1', 'new', 'f', 7), ('6', '5', 'under a tombstone', 'f', 8), ('7', '20', NULL, 't', 9),
  ('8', '10', 'stored', 'f', 10);
CREATE TABLE counts (inserted bigint, updated bigint, deleted bigint, ignored bigint);

-- The table's tombstones count, and so do the source's afterwards.  "kept" is not in the source.
CALL pg_temp.play($$id int PRIMARY KEY, ts int, note text, gone boolean, kept text NOT NULL DEFAULT 'default'$$,
  'ordering = ts, delete_column = gone',
  $$INSERT INTO t SELECT n, 10, 'stored', n = 6, 'kept' FROM unnest('{1,2,3,4,6,8}'::int[]) n$$,
  $$INSERT INTO counts SELECT * FROM hudimerge.upsert('t', 'source', '{"arrival": "n"}')$$,
  $$(3, 15, 'late'), (7, 15, 'late')$$);
TABLE t ORDER BY id;
SELECT DISTINCT * FROM counts;

-- The same when the source has every column, so that nothing is locked.
TRUNCATE counts;
CALL pg_temp.play('id int PRIMARY KEY, ts int, note text, gone boolean',
  'ordering = ts, delete_column = gone',
  $$INSERT INTO t SELECT n, 10, 'stored', n = 6 FROM unnest('{1,2,3,4,6,8}'::int[]) n$$,
  $$INSERT INTO counts SELECT * FROM hudimerge.upsert('t', 'source', '{"arrival": "n"}')$$);
TABLE t ORDER BY id;
SELECT DISTINCT * FROM counts;

SELECT * FROM hudimerge.upsert('t', 'source', '{"merge_mode": "commit_time"}');
ALTER TABLE source ADD _hoodie_is_deleted boolean DEFAULT true;
SELECT * FROM hudimerge.upsert('t', 'source');
DROP TABLE source, counts;

-- Columns that the source lacks are not summed again, and a new key takes its default once.
CREATE VIEW source AS
SELECT CASE WHEN n % 2 = 0 THEN n % 1000 ELSE -1 END AS id, 1 AS hits FROM generate_series(1, 6000) n;
SET work_mem = '64kB';
CALL pg_temp.play('id int PRIMARY KEY, hits int, credit int NOT NULL DEFAULT 5, debit numeric DEFAULT 7',
  $$column_merge = 'hits: sum, credit: sum, debit: sum'$$,
  '(-1, 100, 100, 100), (0, 100, 100, NULL)', $$SELECT hudimerge.upsert('t', 'source')$$);
RESET work_mem;
SELECT hits, credit, debit, count(*) FROM t GROUP BY 1, 2, 3 ORDER BY 1;
DROP TABLE t;

CREATE TABLE t (id int PRIMARY KEY, hits int) PARTITION BY RANGE (id)
  USING hudimerge WITH (column_merge = 'hits: sum');
CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (100);
CREATE TABLE high PARTITION OF t DEFAULT;
SELECT * FROM hudimerge.upsert('t', 'source');
SELECT * FROM hudimerge.upsert('t', 'source');
SELECT tableoid::regclass, count(*), sum(hits) FROM t GROUP BY 1 ORDER BY 1;

DROP TABLE t;
DROP VIEW source;

-- A delete event that only a generated column shows also takes away what the source lacks.
CREATE TABLE t (id int PRIMARY KEY, op text, kept text DEFAULT 'default',
                gone boolean GENERATED ALWAYS AS (op = 'd') STORED) USING hudimerge WITH (delete_column = gone);
INSERT INTO t VALUES (1, 'u', 'deleted'), (2, 'u', 'kept');
CREATE VIEW source (id, op) AS VALUES (1, 'd'), (1, 'u'), (2, 'u');
SELECT * FROM hudimerge.upsert('t', 'source');
TABLE t ORDER BY id;
DROP TABLE t;
DROP VIEW source;
