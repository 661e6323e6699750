-- row_history, and conditions on the key.  Instants are shown by their place on the timeline.
CREATE SCHEMA row_history;
SET search_path = row_history, hudimerge;

CREATE TABLE t (k bigint PRIMARY KEY, ts int, v text) USING hudimerge
  WITH (ordering = 'ts', auto_compact = off);
INSERT INTO t VALUES (1, 5, 'old'), (2, 5, 'never changed');
ALTER TABLE t SET (history_retention = '1 day');
CREATE VIEW commits AS
  SELECT row_number() OVER (ORDER BY instant) AS n, * FROM timeline('t') WHERE action <> 'compaction';
CREATE FUNCTION at(bigint) RETURNS bigint STABLE RETURN (SELECT instant FROM commits WHERE n = $1);
CREATE FUNCTION n(bigint) RETURNS bigint STABLE STRICT
  RETURN (SELECT count(*) FROM commits WHERE instant <= $1);
CREATE VIEW dimension AS
  SELECT version, n(valid_from) AS since, n(valid_to) AS until FROM row_history(NULL::t) ORDER BY 1;

INSERT INTO t VALUES (1, 6, 'brief'), (1, 7, 'new'), (3, 1, 'first');
INSERT INTO t VALUES (1, 3, 'loser'), (2, 5, 'never changed');
SELECT delete_event('t', '{"k": 3, "ts": 2}');
INSERT INTO t VALUES (3, 3, 'back');
UPDATE t SET k = 4 WHERE k = 1;
TABLE dimension;
SELECT compact('t') >= 0 AS compacted;
TABLE dimension;
SELECT bool_and(valid_from_time = f.committed_at), bool_and(valid_to_time IS NOT DISTINCT FROM u.committed_at)
FROM row_history(NULL::t) JOIN commits f ON f.instant = valid_from LEFT JOIN commits u ON u.instant = valid_to;

-- since leaves out what had ended, and until does not know what came later.
SELECT version, n(valid_from), n(valid_to) FROM row_history(NULL::t, at(3)) ORDER BY 1;
SELECT version, n(valid_from), n(valid_to) FROM row_history(NULL::t, at(1), at(3)) ORDER BY 1;
SELECT count(*) FROM row_history(NULL::t, 'earliest', now());

-- A transaction does not see its own writes, and old rows get the default of a new column.
BEGIN;
UPDATE t SET v = 'mine' WHERE k = 2;
INSERT INTO t VALUES (5, 1, 'mine');
SELECT version, n(valid_to) FROM row_history(NULL::t) WHERE (version).k IN (2, 5);
ROLLBACK;
DROP VIEW dimension;
ALTER TABLE t ADD w int DEFAULT 7;
SELECT version FROM row_history(NULL::t) WHERE (version).k < 3 ORDER BY 1;

-- Conditions on the key, of every form
SELECT at(1) AS i \gset
SELECT * FROM as_of(NULL::t, :i) WHERE 3::smallint = k;
SELECT r FROM as_of(NULL::t, :i) r WHERE k = ANY ('{3,NULL,1,3,9}'::int[]) ORDER BY k;
SELECT * FROM as_of(NULL::t, :i) WHERE k = ANY (nullif(ARRAY[1], ARRAY[(SELECT 1)]));
SELECT * FROM as_of(NULL::t, :i) WHERE k = 1.0 AND v = 'new';
SELECT x, (SELECT v FROM as_of(NULL::t, :i) WHERE k = x) FROM unnest('{3,NULL,4,2}'::int[]) x;
SELECT n, v FROM commits, as_of(NULL::t, instant) WHERE k = 3 ORDER BY n;
SELECT * FROM changes(NULL::t, :i) WHERE k IN (1, 2, 4);
SET plan_cache_mode = force_generic_plan;
PREPARE one (int) AS SELECT version FROM row_history(NULL::t) WHERE (version).k = $1 ORDER BY 1;
EXECUTE one(3);
EXECUTE one(NULL);
RESET plan_cache_mode;

-- The key's own equality counts, and a partition may order its columns otherwise.
CREATE TABLE p (name varchar(9), price numeric, small smallint, v text, PRIMARY KEY (small, name, price))
  PARTITION BY LIST (small) USING hudimerge WITH (history_retention = '1 day');
CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
CREATE TABLE p2 (v text, small smallint NOT NULL, price numeric NOT NULL, name varchar(9) NOT NULL,
                 PRIMARY KEY (small, name, price)) USING hudimerge WITH (history_retention = '1 day');
ALTER TABLE p ATTACH PARTITION p2 FOR VALUES IN (2);
INSERT INTO p VALUES ('a', 1.50, 1, 'one'), ('a', 1.50, 2, 'two'), ('b', 2, 2, 'three');
UPDATE p SET v = upper(v);
SELECT version FROM row_history(NULL::p)
WHERE (version).name IN ('a', 'c') AND (version).price = 1.5 AND (version).small IN (1, 2, 65538) ORDER BY 1;
SELECT v FROM changes(NULL::p, 'earliest') WHERE name = 'b' AND price = 2 AND small = 65538;

-- Under a global key, a move to another partition is one change.
CREATE TABLE g (k int NOT NULL, side int NOT NULL, PRIMARY KEY (k, side)) PARTITION BY LIST (side)
  USING hudimerge WITH (merge_key = 'k', history_retention = '1 day');
CREATE TABLE g1 PARTITION OF g FOR VALUES IN (1);
CREATE TABLE g2 PARTITION OF g FOR VALUES IN (2);
INSERT INTO g VALUES (1, 1), (2, 2), (3, 2);
INSERT INTO g VALUES (1, 2), (2, 1), (4, 1);
DELETE FROM g WHERE k = 3;
SELECT op, before, after FROM cdc('g', 'earliest');
SELECT version, valid_to IS NULL AS is_current FROM row_history(NULL::g) WHERE (version).k = 2 ORDER BY valid_from;

-- The rows of a table's first transaction begin with its commit.
BEGIN;
CREATE TABLE fresh (k int PRIMARY KEY) USING hudimerge WITH (history_retention = '1 day');
INSERT INTO fresh VALUES (1);
COMMIT;
SELECT version, valid_from = instant AS begins FROM row_history(NULL::fresh), timeline('fresh') WHERE action = 'write';

-- The rows stream, and can still be read backward, again, and whole.
EXPLAIN (COSTS OFF) SELECT c FROM cdc('t', :i) c LIMIT 1;
SELECT to_jsonb(c) - 'at' FROM cdc('t', :i) c (at, what) LIMIT 1;
SELECT to_jsonb(c) FROM changes(NULL::t, :i, at(4)) c LIMIT 1;
BEGIN;
DECLARE c CURSOR FOR SELECT op, coalesce(before, after) -> 'k' AS k FROM cdc('t', :i);
FETCH 3 c;
FETCH BACKWARD 1 c;
FETCH ALL c;
FETCH BACKWARD ALL c;
COMMIT;
SET enable_material = off;
SELECT x, count(op) FROM generate_series(0, 4) x LEFT JOIN cdc('t', :i) ON (before -> 'k')::int >= x GROUP BY x ORDER BY x;
RESET enable_material;

-- Rights and row security
CREATE ROLE regress_row_history;
GRANT USAGE ON SCHEMA row_history TO regress_row_history;
GRANT SELECT (k) ON t TO regress_row_history;
SET ROLE regress_row_history;
SELECT valid_from FROM row_history(NULL::t) WHERE (version).k = 3;
RESET ROLE;
GRANT SELECT ON t TO regress_row_history;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY hide ON t USING (v <> 'back');
SET ROLE regress_row_history;
SELECT version, valid_to IS NULL AS is_current FROM row_history(NULL::t) WHERE (version).k = 3;
RESET ROLE;

-- Errors
SELECT * FROM row_history(1);
SELECT * FROM row_history(NULL::t, NULL::bigint);
SELECT * FROM row_history(NULL::t, at(3), at(1));
CREATE TABLE plain (k int PRIMARY KEY) USING hudimerge;
SELECT * FROM row_history(NULL::plain) WHERE (version).k = 1;

SET client_min_messages = warning;
DROP SCHEMA row_history CASCADE;
DROP ROLE regress_row_history;
