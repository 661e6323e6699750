-- precombine
CREATE TABLE staging (id numeric, gone int, ts int, note text, _hoodie_is_deleted boolean);
ALTER TABLE staging DROP gone;
INSERT INTO staging VALUES
  (1.0, 2, 'newer', false), (2, 5, 'delete', true), (1.00, 1, 'late', false),
  (2, 3, 'older delete', true), (2, 4, 'hidden', false), (3, 1, 'delete', true),
  (3, 2, NULL, false);
ALTER TABLE staging ADD added int DEFAULT 7;

-- A deleted key gives the delete event that is last in its line.
SELECT * FROM hudimerge.precombine(NULL::staging, '{"primary_key": "id", "ordering": "ts"}');
SELECT * FROM hudimerge.precombine(NULL::staging, '{"primary_key": "id"}');
SELECT * FROM hudimerge.precombine(
  NULL::staging, '{"primary_key": "id", "arrival": "ts", "column_merge": "added: sum"}');

CREATE VIEW backwards AS SELECT id, ts, note FROM staging ORDER BY ts DESC, id;
SELECT * FROM hudimerge.precombine(NULL::backwards, '{"primaryKey": "id"}');

-- A key that a merge function deletes gives its last record, flagged, if there is a flag.
CREATE FUNCTION cancel(anyelement, anyelement) RETURNS anyelement
IMMUTABLE LANGUAGE sql AS 'SELECT CASE WHEN false THEN $1 END';
SELECT * FROM hudimerge.precombine(NULL::staging, '{"primary_key": "id", "merge_function": "cancel"}');
SELECT * FROM hudimerge.precombine(NULL::backwards, '{"primary_key": "id", "merge_function": "cancel"}');

-- Past work_mem, with many keys and with one hot key
CREATE TABLE many AS
SELECT CASE WHEN n % 2 = 0 THEN n % 4000 ELSE -1 END AS id, n, 1 AS hits
FROM generate_series(1, 20000) n;
CREATE INDEX ON many (id, n DESC, hits);
SET work_mem = '64kB';
SET enable_seqscan = off;
SELECT count(*) AS keys, count(*) FILTER (WHERE (p.n, p.hits) = (m.n, m.hits)) AS right
FROM hudimerge.precombine(NULL::many, '{"primary_key": "id", "column_merge": "hits: sum"}') p
FULL JOIN (SELECT id, max(n) AS n, sum(hits) AS hits FROM many GROUP BY id) m USING (id);
RESET enable_seqscan;
RESET work_mem;

-- A hot key's records are thinned as they are read, but not the one that supplies a column.
CREATE VIEW sparse AS
SELECT 1 AS id, n, CASE WHEN n IN (2, 3) THEN n END AS rare FROM generate_series(1, 100) n;
SELECT * FROM hudimerge.precombine(
  NULL::sparse, '{"primary_key": "id", "ordering": "n", "partial_update": "ignore_nulls"}');

-- It reads as SELECT does.
CREATE ROLE regress_reader;
SET ROLE regress_reader;
SELECT * FROM hudimerge.precombine(NULL::staging, '{"primary_key": "id"}');
RESET ROLE;
GRANT SELECT ON staging TO regress_reader;
ALTER TABLE staging ENABLE ROW LEVEL SECURITY;
CREATE POLICY early ON staging USING (ts = 1);
SET ROLE regress_reader;
SELECT * FROM hudimerge.precombine(NULL::staging, '{"primary_key": "id", "ordering": "ts"}');
RESET ROLE;

\set VERBOSITY terse
SELECT * FROM hudimerge.precombine(NULL::staging, '{}');
SELECT * FROM hudimerge.precombine(NULL::staging, NULL);
SELECT * FROM hudimerge.precombine(NULL::int, '{}');
SELECT * FROM hudimerge.precombine(NULL::staging, '{"primary_key": "note"}');
SELECT * FROM hudimerge.precombine(NULL::staging, '{"primary_key": "id", "ordering": "note"}');
SELECT * FROM hudimerge.precombine(NULL::staging, '{"primary_key": "id", "arrival": "note"}');

DROP VIEW backwards, sparse;
DROP TABLE staging, many;
DROP FUNCTION cancel;
DROP ROLE regress_reader;

-- Settings that favour parallel plans do not shuffle a table's rows.
CREATE TABLE in_order AS SELECT n % 50 AS id, n FROM generate_series(1, 50000) n;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT count(*), min(n) FROM hudimerge.precombine(NULL::in_order, '{"primary_key": "id"}');
DROP TABLE in_order;
