-- Compaction with little memory, and in unusual places.
SET client_min_messages = warning;
CREATE SCHEMA compaction;
SET search_path = compaction;
SET maintenance_work_mem = '1MB';

-- A key whose versions fill several leaves
CREATE TABLE versions (id text PRIMARY KEY WITH (deduplicate_items = off), ts int)
  USING hudimerge WITH (ordering = 'ts', auto_compact = off);
CREATE INDEX ON versions (ts);
INSERT INTO versions SELECT repeat(letter, 200), 0 FROM unnest('{a,b,c}'::text[]) letter;
SELECT hudimerge.compact('versions');
DO $$ BEGIN FOR i IN 1..200 LOOP UPDATE versions SET ts = i WHERE id LIKE 'b%'; END LOOP; END $$;
INSERT INTO versions SELECT repeat(letter, 200), 1000 FROM unnest('{a,b,c,d}'::text[]) letter;
SELECT hudimerge.compact('versions');
SELECT left(id, 1), ts FROM hudimerge.read_optimized(NULL::versions) ORDER BY 1;

-- Marks are written for the first time, and then replaced.
CREATE TABLE partial (id int PRIMARY KEY, ts int, a int, b int)
  USING hudimerge WITH (ordering = 'ts', partial_update = 'ignore_nulls', auto_compact = off);
INSERT INTO partial SELECT generate_series(1, 8000), 10, 10, 10;
INSERT INTO partial SELECT generate_series(1, 8000), 30, 30, NULL;
SELECT hudimerge.compact('partial');
INSERT INTO partial SELECT generate_series(1, 8000, 2), 20, 20, 20;
SELECT hudimerge.compact('partial');
INSERT INTO partial SELECT generate_series(1, 8000), 15, 15, 15;
SELECT hudimerge.compact('partial');
SELECT ts, a, b, count(*) FROM partial GROUP BY 1, 2, 3 ORDER BY 3;
SELECT count(*) FROM hudimerge.marks WHERE relid = 'partial'::regclass::oid::int8;
SELECT * FROM hudimerge.verify('partial');

-- So many records for so large a base take many passes.  Some keys are new, and some were deleted.
CREATE TABLE large (id int PRIMARY KEY, ts int, filler text)
  USING hudimerge WITH (ordering = 'ts', auto_compact = off, fillfactor = 10);
INSERT INTO large SELECT generate_series(1, 20000), 1, repeat('x', 60);
SELECT hudimerge.compact('large');
UPDATE large SET ts = 3, filler = repeat('y', 1900) WHERE id % 100 = 0;
DELETE FROM large WHERE id % 100 = 1;
INSERT INTO large SELECT generate_series(1, 30000), 2, 'z';
SELECT hudimerge.compact('large');
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SELECT ts, count(*), count(DISTINCT id) AS keys FROM large WHERE id > 0 GROUP BY 1 ORDER BY 1;
RESET enable_seqscan;
RESET enable_bitmapscan;
SELECT * FROM hudimerge.verify('large');

-- What would fail in the background fails for the sender.
CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN n * 2; END';
CREATE FUNCTION careless(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN twice(n); END';
CREATE TABLE paths (id int PRIMARY KEY, n int) USING hudimerge WITH (auto_compact = off);
CREATE INDEX ON paths (id) WHERE careless(n) > 0;
\set VERBOSITY sqlstate
INSERT INTO paths VALUES (1, 1);
\set VERBOSITY default
ALTER FUNCTION careless SET search_path = compaction;
INSERT INTO paths VALUES (1, 1);
SHOW search_path;
SELECT hudimerge.compact('paths');

DROP SCHEMA compaction CASCADE;
