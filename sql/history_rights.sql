-- History obeys privileges and row security.
CREATE SCHEMA history_rights;
SET search_path = history_rights, hudimerge;
CREATE ROLE regress_history_owner;
CREATE ROLE regress_history_reader;
GRANT ALL ON SCHEMA history_rights TO PUBLIC;

SET ROLE regress_history_owner;
CREATE TABLE t (k int PRIMARY KEY, team text, secret text) USING hudimerge WITH (history_retention = '1 day');
INSERT INTO t VALUES (1, 'red', 'a'), (2, 'blue', 'b'), (3, 'red', 'c');
SELECT create_savepoint('t', 'first') > 0;
INSERT INTO t VALUES (1, 'blue', 'd'), (2, 'red', 'e'), (3, 'red', 'f'), (4, 'blue', 'g');

SET ROLE regress_history_reader;
SELECT * FROM timeline('t');
SELECT current_instant('t');
SELECT count(*) FROM savepoints;

-- With some columns, only what tells nothing of the rows
SET ROLE regress_history_owner;
GRANT SELECT (k, team) ON t TO regress_history_reader;
SET ROLE regress_history_reader;
SELECT action, records FROM timeline('t') WHERE action <> 'compaction';
SELECT name FROM savepoints;
SELECT secret FROM as_of(NULL::t, 'first');
SELECT r FROM as_of(NULL::t, 'first') r;
SELECT * FROM changes(NULL::t, 'first');
SELECT * FROM cdc('t', 'first');
SELECT * FROM versions('t', '{"k": 1}');

SET ROLE regress_history_owner;
GRANT ALL ON t TO regress_history_reader;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY red ON t USING (team = 'red');
SET ROLE regress_history_reader;
SELECT * FROM as_of(NULL::t, 'first') ORDER BY k;
SELECT r FROM as_of(NULL::t, 'first') r ORDER BY k;
SELECT * FROM changes(NULL::t, 'first');
SELECT op, before, after FROM cdc('t', 'first');
SELECT record, won, reason FROM versions('t', '{"k": 1}');
SELECT count(*) FROM versions('t', '{"k": 4}');
SELECT count(records) FROM timeline('t');
SET row_security = off;
SELECT * FROM as_of(NULL::t, 'first');
RESET row_security;

SELECT create_savepoint('t', 'mine');
SELECT drop_savepoint('t', 'first');
SELECT restore('t', 'first');
SELECT * FROM history;
SELECT * FROM moments;

SET ROLE regress_history_owner;
ALTER TABLE t FORCE ROW LEVEL SECURITY;
SELECT restore('t', 'first');

-- A partial record or a delete event does not give away a hidden row by leaving its team out.
CREATE TABLE partial (k int PRIMARY KEY, ts int, team text, secret text) USING hudimerge
  WITH (ordering = 'ts', partial_update = 'ignore_nulls', history_retention = '1 day');
INSERT INTO partial VALUES (1, 1, 'blue', 'a'), (1, 2, NULL, 'b'), (2, 1, 'red', 'c'), (2, 2, NULL, 'd');
SELECT delete_event('partial', '{"k": 3, "ts": 1}');
GRANT SELECT ON partial TO PUBLIC;
ALTER TABLE partial ENABLE ROW LEVEL SECURITY;
CREATE POLICY not_blue ON partial USING (team IS DISTINCT FROM 'blue');
SET ROLE regress_history_reader;
SELECT record FROM generate_series(1, 3) k, versions('partial', jsonb_build_object('k', k));

-- The scan that stands in for the function needs the right to call it.
RESET ROLE;
BEGIN;
REVOKE EXECUTE ON FUNCTION as_of(anyelement, text) FROM PUBLIC;
SET ROLE regress_history_reader;
SELECT k FROM as_of(NULL::t, 'first');
ROLLBACK;

SET client_min_messages = warning;
DROP SCHEMA history_rights CASCADE;
DROP ROLE regress_history_owner, regress_history_reader;
