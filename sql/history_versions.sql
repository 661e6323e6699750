-- versions: why a key's row is what it is.
CREATE SCHEMA history_versions;
SET search_path = history_versions, hudimerge;
CREATE FUNCTION why(tbl regclass, k int)
  RETURNS TABLE (has_instant boolean, action text, record jsonb, won boolean, reason text)
  BEGIN ATOMIC
    SELECT instant IS NOT NULL, action, record - 'k', won, reason
    FROM versions(tbl, jsonb_build_object('k', k));
  END;

CREATE TABLE t (k int PRIMARY KEY, ts int, v text) USING hudimerge
  WITH (ordering = 'ts', history_retention = '1 day', auto_compact = off);
INSERT INTO t VALUES (1, 1, 'a'), (1, 5, 'b'), (1, 4, 'c');
SELECT delete_event('t', '{"k": 1, "ts": 2}');
INSERT INTO t VALUES (1, 5, 'd'), (1, 2, 'e');
SELECT * FROM why('t', 1);
CREATE TABLE pending AS SELECT * FROM versions('t', '{"k": 1}');
SELECT compact('t');
SELECT array_agg(v::text) = (SELECT array_agg(p::text) FROM pending p) AS same FROM versions('t', '{"k": 1}') v;
SELECT delete_event('t', '{"k": 1, "ts": 9}');
SELECT * FROM why('t', 1) OFFSET 4;
SELECT * FROM why('t', 404);

-- Statements replace the past.
INSERT INTO t VALUES (2, 5, 'a');
UPDATE t SET ts = 1 WHERE k = 2;
INSERT INTO t VALUES (2, 0, 'b');
SELECT * FROM why('t', 2);
DELETE FROM t WHERE k = 2;
SELECT * FROM why('t', 2);
BEGIN;
INSERT INTO t VALUES (2, 0, 'uncommitted');
SELECT * FROM why('t', 2) OFFSET 3;
ROLLBACK;

SELECT current_instant('t') AS deleted \gset
INSERT INTO t VALUES (1, 10, 'back');
SELECT restore('t', :deleted);
SELECT * FROM why('t', 1) OFFSET 7;

-- So does a new rule, where it would have chosen otherwise.
INSERT INTO t VALUES (3, 5, 'a'), (3, 5, 'b');
ALTER TABLE t SET (on_tie = 'first');
INSERT INTO t VALUES (3, 5, 'c');
SELECT * FROM why('t', 3);

CREATE TABLE partial (k int PRIMARY KEY, ts int, a text, "B" text, hits numeric) USING hudimerge
  WITH (ordering = 'ts', partial_update = 'ignore_nulls', column_merge = 'hits: sum',
        history_retention = '1 day');
INSERT INTO partial VALUES (1, 10, 'A10', 'B10', 1), (1, 30, NULL, 'B30', NULL), (1, 20, 'A20', NULL, 1);
SELECT * FROM why('partial', 1);

CREATE TABLE arrival (k int PRIMARY KEY, v text, _hoodie_is_deleted boolean) USING hudimerge
  WITH (type = 'cow', history_retention = '1 day');
INSERT INTO arrival VALUES (1, 'a', false), (1, 'b', true), (1, 'c', false), (1, 'd', false);
SELECT action, record -> 'v' AS v, won, reason FROM why('arrival', 1);

CREATE TABLE custom (k int PRIMARY KEY, n int) USING hudimerge WITH (history_retention = '1 day');
CREATE FUNCTION add_up(custom, custom) RETURNS custom IMMUTABLE
  RETURN CASE WHEN ($1).n + ($2).n <> 0 THEN ROW(($1).k, ($1).n + ($2).n)::custom END;
ALTER TABLE custom SET (merge_function = 'add_up');
INSERT INTO custom VALUES (1, 1), (1, -1), (1, 2), (1, 3);
SELECT * FROM why('custom', 1);

-- Without history there is the stored state, and what is pending.
CREATE TABLE plain (k int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = 'ts', auto_compact = off);
INSERT INTO plain VALUES (1, 5);
SELECT delete_event('plain', '{"k": 2, "ts": 5}');
SELECT compact('plain');
INSERT INTO plain VALUES (1, 4), (2, 4);
SELECT * FROM why('plain', 1);
SELECT * FROM why('plain', 2);
ALTER TABLE plain SET UNLOGGED;
SELECT * FROM why('plain', 1);

SELECT * FROM versions('t', '1');
SELECT * FROM versions('t', '{"ts": 1}');
\set VERBOSITY sqlstate
SELECT * FROM versions('t', '{"k": "x"}');
ALTER TABLE plain DROP CONSTRAINT plain_pkey;
SELECT * FROM versions('plain', '{"k": 1}');

SET client_min_messages = warning;
DROP SCHEMA history_versions CASCADE;
