-- upsert into ordinary tables
CREATE TABLE target (id int PRIMARY KEY, ts int NOT NULL, note varchar(8) NOT NULL,
                     kept text DEFAULT 'default', twice int GENERATED ALWAYS AS (ts * 2) STORED);
INSERT INTO target SELECT n, 10, 'stored', 'kept' FROM generate_series(1, 5) n;

-- Columns match by name and are cast.  The delete column and "arrival" need only be in the source.
CREATE TABLE source ("NOTE" text, op text, ts text, id bigint, extra point, n int);
INSERT INTO source (id, ts, "NOTE", op, n) VALUES
  (1, '100', 'newer', 'u', 2), (1, '20', 'older', 'u', 3), (1, '100', 'tied', 'u', 1),
  (2, '9', 'late', 'u', 4), (3, '11', NULL, 'd', 5),
  (4, '12', 'again', 'u', 6), (4, '11', NULL, 'd', 7),
  (6, '1', 'new', 'u', 8), (7, '1', NULL, 'd', 9);
\set options '{"ordering": "ts", "arrival": "n", "delete_column": "op", "delete_value": "d"}'
SELECT * FROM hudimerge.upsert('target', 'source', :'options');
TABLE target ORDER BY id;

-- The default is commit time, in input order.
DELETE FROM source WHERE op = 'd';
SELECT * FROM hudimerge.upsert('target', 'source');
TABLE target ORDER BY id;

-- Bad input changes nothing.
\set VERBOSITY terse
INSERT INTO source (id, ts, "NOTE") VALUES (8, '1', 'far too long');
SELECT * FROM hudimerge.upsert('target', 'source');
UPDATE source SET "NOTE" = NULL WHERE id = 8;
SELECT * FROM hudimerge.upsert('target', 'source');
UPDATE source SET ts = 'soon' WHERE id = 8;
SELECT * FROM hudimerge.upsert('target', 'source');
UPDATE source SET ts = NULL WHERE id = 8;
SELECT * FROM hudimerge.upsert('target', 'source', '{"ordering": "ts"}');
UPDATE source SET id = NULL WHERE id = 8;
SELECT * FROM hudimerge.upsert('target', 'source');
SELECT * FROM hudimerge.upsert('target', 'source', '{"ordering": "n"}');
SELECT * FROM hudimerge.upsert('target', 'source', '{"ordering": "kept"}');
SELECT * FROM hudimerge.upsert('target', 'source', '{"ordering": "twice"}');
SELECT * FROM hudimerge.upsert('target', 'source', '{"primary_key": "ts"}');
SELECT * FROM hudimerge.upsert('target', 'source', '{"arrival": "kept"}');
SELECT * FROM hudimerge.upsert('target', 'source', NULL);
SELECT * FROM hudimerge.upsert('source', 'target');
SELECT * FROM hudimerge.upsert('target', 0);
CREATE VIEW keyless AS SELECT ts FROM source;
SELECT * FROM hudimerge.upsert('target', 'keyless');
SELECT * FROM hudimerge.upsert('keyless', 'source');
CREATE VIEW uncastable AS SELECT extra AS id FROM source;
SELECT * FROM hudimerge.upsert('target', 'uncastable');
SELECT hudimerge.upsert_value(1, 1, NULL::int);
SELECT hudimerge.upsert_action(1, ROW(1));
SELECT count(*) FROM target;
DROP VIEW keyless, uncastable;
DROP TABLE target, source;

-- Partial records, over several calls
CREATE TABLE target (id int PRIMARY KEY, city text NOT NULL, phone text, omits text[], hits int);
CREATE TABLE source (LIKE target);
ALTER TABLE source ALTER city DROP NOT NULL;
\set options '{"missing_column": "omits", "column_merge": "hits: sum"}'
INSERT INTO target VALUES (1, 'Oslo', '555', NULL, 1);
INSERT INTO source VALUES (1, NULL, NULL, '{city}', 2), (1, NULL, NULL, '{city}', 3);
SELECT * FROM hudimerge.upsert('target', 'source', :'options');
SELECT * FROM hudimerge.upsert('target', 'source', :'options');
TABLE target;

-- A merge function, with a delete flag that only the source has
CREATE FUNCTION larger(stored target, incoming target) RETURNS target
IMMUTABLE LANGUAGE sql AS 'SELECT CASE WHEN incoming.hits > stored.hits THEN incoming ELSE stored END';
INSERT INTO target VALUES (2, 'Rome', NULL, NULL, 1), (3, 'Bern', NULL, NULL, 1);
ALTER TABLE source ADD _hoodie_is_deleted boolean;
INSERT INTO source VALUES (2, 'Riga', NULL, NULL, 2, false), (3, NULL, NULL, NULL, 0, true);
SELECT * FROM hudimerge.upsert('target', 'source', '{"merge_function": "larger"}');
TABLE target ORDER BY id;
DROP FUNCTION larger;
DROP TABLE target, source;

-- Awkward names and types, a key alone, and keys that are equal but differ
CREATE SCHEMA "odd schema";
CREATE DOMAIN "odd schema".code AS text COLLATE "POSIX" NOT NULL;
CREATE TABLE "odd schema"."t""; --" (
  n numeric, "s.n" "odd schema".code COLLATE "C", t int[], PRIMARY KEY (t, "s.n", n));
CREATE TEMP TABLE source AS SELECT '1.0' AS n, 'x' AS "s.n", '{1}' AS t;
SELECT * FROM hudimerge.upsert('"odd schema"."t""; --"', 'source');
UPDATE source SET n = '1.00';
SET search_path = '';
SELECT * FROM hudimerge.upsert('"odd schema"."t""; --"', 'source');
RESET search_path;
TABLE "odd schema"."t""; --";
CREATE TABLE "odd schema".ids (n int GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
UPDATE source SET n = '5';
SELECT * FROM hudimerge.upsert('"odd schema".ids', 'source');
SELECT * FROM hudimerge.upsert('"odd schema".ids', '"odd schema".ids');
TABLE "odd schema".ids;
DROP TABLE source, "odd schema"."t""; --", "odd schema".ids;
DROP DOMAIN "odd schema".code;
DROP SCHEMA "odd schema";

-- A key that differs only in trailing spaces is written too.
CREATE TABLE padded (k bpchar PRIMARY KEY);
INSERT INTO padded VALUES ('a');
CREATE TEMP TABLE source AS SELECT 'a  '::bpchar AS k;
SELECT * FROM hudimerge.upsert('padded', 'source');
SELECT octet_length(k) FROM padded;
DROP TABLE padded, source;

-- Many batches and one hot key, into partitions whose columns lie differently
CREATE TABLE target (id int PRIMARY KEY, n int, hits int) PARTITION BY RANGE (id);
CREATE TABLE low (hits int, n int, id int NOT NULL);
ALTER TABLE target ATTACH PARTITION low FOR VALUES FROM (MINVALUE) TO (1000);
CREATE TABLE high PARTITION OF target DEFAULT;
INSERT INTO target SELECT n, 0, 100 FROM generate_series(-1, 1999) n;
CREATE VIEW source AS
SELECT CASE WHEN n % 2 = 0 THEN n % 4000 ELSE -1 END AS id, n, 1 AS hits
FROM generate_series(1, 20000) n;
SET work_mem = '64kB';
SELECT * FROM hudimerge.upsert('target', 'source', '{"column_merge": "hits: sum"}');
RESET work_mem;
SELECT tableoid::regclass, hits, count(*), max(n) FROM target GROUP BY 1, 2 ORDER BY 1, 2;
DROP VIEW source;
DROP TABLE target;

-- Triggers fire as for MERGE, and may call upsert themselves.  A second unique constraint holds.
CREATE TABLE target (id int PRIMARY KEY, code text UNIQUE);
CREATE TABLE source (LIKE target);
CREATE TABLE mirror (LIKE target, PRIMARY KEY (id));
CREATE FUNCTION report() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE NOTICE '% %, mirror %', TG_OP, NEW, hudimerge.upsert('mirror', 'source');
  RETURN NEW;
END $$;
INSERT INTO target VALUES (2, 'old');
CREATE TRIGGER report BEFORE INSERT OR UPDATE ON target FOR EACH ROW EXECUTE FUNCTION report();
SELECT * FROM hudimerge.upsert('target', 'source');
INSERT INTO source VALUES (2, 'b'), (1, 'hidden'), (1, 'a');
SELECT * FROM hudimerge.upsert('target', 'source');
DROP TRIGGER report ON target;
INSERT INTO source VALUES (3, 'a');
SELECT * FROM hudimerge.upsert('target', 'source');
TABLE target ORDER BY id;
DROP FUNCTION report;
DROP TABLE target, source, mirror;

-- Rows are found by a walk along the key's leaves, whatever dead versions and entries they have.
CREATE TABLE target (a text, b int, n int, other int UNIQUE, PRIMARY KEY (a, b)) WITH (fillfactor = 70);
INSERT INTO target SELECT i % 7, i, 0, i FROM generate_series(1, 3000) i;
UPDATE target SET n = 10 WHERE b % 2 = 0;
UPDATE target SET other = -b WHERE b % 3 = 0;
DELETE FROM target WHERE b % 5 = 0;
CREATE TABLE source AS SELECT (i % 7)::text AS a, i AS b, 1 AS n FROM generate_series(1, 3100) i;
SELECT * FROM hudimerge.upsert('target', 'source', '{"column_merge": "n: sum"}');
SELECT n, count(*), count(other) AS kept_other FROM target GROUP BY n ORDER BY n;

-- That reads far fewer index pages than there are keys, and still counts a scan for each.
REINDEX TABLE target;
BEGIN;
SELECT pg_stat_get_xact_numscans('target_pkey'::regclass) AS scans,
       pg_stat_get_xact_blocks_fetched('target_pkey'::regclass) AS pages \gset
SELECT * FROM hudimerge.upsert('target', 'source', '{"on_tie": "first"}');
SELECT pg_stat_get_xact_numscans('target_pkey'::regclass) - :scans AS scans,
       pg_stat_get_xact_blocks_fetched('target_pkey'::regclass) - :pages < 100 AS few_pages;
COMMIT;
DROP TABLE target, source;
