-- Writes whose work must stay in proportion to their rows.  It is counted, not timed.
CREATE FUNCTION index_scans(regclass) RETURNS bigint LANGUAGE sql
  RETURN (SELECT sum(pg_stat_get_xact_numscans(indexrelid)) FROM pg_index WHERE indrelid = $1);

-- An identity that counts down is searched for once or twice a statement, and still meets the ids that are taken.
CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY (INCREMENT -1) PRIMARY KEY, k int NOT NULL UNIQUE)
  USING hudimerge WITH (merge_key = k, report = record, auto_compact = off);
BEGIN;
INSERT INTO t (k) SELECT generate_series(1, 100);
SELECT index_scans('t') < 20 AS few_searches;
COMMIT;
INSERT INTO t OVERRIDING SYSTEM VALUE VALUES (-105, 0), (-200, -1);
\set VERBOSITY terse
INSERT INTO t (k) SELECT generate_series(101, 110);
-- These ids are only in pending records.
ALTER TABLE t ALTER id RESTART -120;
INSERT INTO t (k) VALUES (120), (121);
ALTER TABLE t ALTER id RESTART -115;
INSERT INTO t (k) SELECT generate_series(201, 210);
SELECT count(*), count(DISTINCT id) FROM t;
DROP TABLE t;

-- upsert() reads the target as often with bad records as without.
CREATE TABLE t (k int PRIMARY KEY, v int CHECK (v >= 0)) USING hudimerge WITH (auto_compact = off);
INSERT INTO t VALUES (1, 0), (10, 0);
CREATE TABLE staged AS SELECT g / 2 AS k, CASE WHEN g % 10 = 0 OR g = 21 THEN -1 ELSE g END AS v FROM generate_series(2, 61) g;
BEGIN;
SELECT index_scans('t') AS scans \gset
SELECT * FROM hudimerge.upsert('t', 'staged', '{"on_error": "reject"}');
SELECT index_scans('t') - :scans <= 60 AS two_reads_a_key;
ROLLBACK;
DROP TABLE t, staged;

-- Once the checks of a foreign key have run, an UPDATE keeps nothing for each row that it replaces.
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE t (k int PRIMARY KEY, id int REFERENCES parent DEFERRABLE, v int) USING hudimerge;
INSERT INTO t VALUES (1), (2);
BEGIN;
INSERT INTO t VALUES (1), (2);
UPDATE t SET v = 1;
SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'hudimerge replaced keys';
-- A check that is still to come is dropped, with the record that it was for.
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO t VALUES (3, 404);
DELETE FROM t WHERE k = 3;
COMMIT;
-- So is one that a rollback has queued again.
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO t VALUES (3, 404);
SAVEPOINT checked;
INSERT INTO parent VALUES (404);
SET CONSTRAINTS ALL IMMEDIATE;
DELETE FROM t WHERE k = 3;
ROLLBACK TO checked;
DELETE FROM t WHERE k = 3;
COMMIT;
SELECT k FROM t ORDER BY k;
DROP TABLE t, parent;
DROP FUNCTION index_scans;
