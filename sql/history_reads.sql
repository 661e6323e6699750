-- as_of, changes, cdc and the timeline.  Instants are shown by their place on the timeline.
CREATE SCHEMA history_reads;
SET search_path = history_reads, hudimerge;

CREATE TABLE t (k int PRIMARY KEY, ts int, v text) USING hudimerge
  WITH (ordering = 'ts', history_retention = '1 day', auto_compact = off);
CREATE VIEW commits AS
  SELECT row_number() OVER (ORDER BY instant) AS n, * FROM timeline('t') WHERE action <> 'compaction';
CREATE FUNCTION at(bigint) RETURNS bigint STABLE RETURN (SELECT instant FROM commits WHERE n = $1);
CREATE VIEW log AS SELECT n, op, before, after FROM cdc('t', 'earliest') JOIN commits USING (instant);
CREATE VIEW states AS
  SELECT n, (SELECT array_agg(r ORDER BY k) FROM as_of(NULL::t, instant) r) FROM commits;

INSERT INTO t VALUES (1, 5, 'a'), (2, 5, 'b'), (1, 4, 'late');
INSERT INTO t VALUES (1, 3, 'later'), (2, 5, 'b');  -- a loser and a replay
INSERT INTO t VALUES (1, 6, 'c'), (1, 7, 'd'), (3, 1, 'e');
SELECT delete_event('t', '{"k": 2, "ts": 6}');
INSERT INTO t VALUES (2, 5, 'hidden');
SELECT n, action, records FROM commits;
TABLE log;
TABLE states;

-- Compaction and VACUUM change nothing.
CREATE TABLE log_before AS TABLE log;
SELECT compact('t');
VACUUM FULL t;
(TABLE log EXCEPT TABLE log_before) UNION ALL (TABLE log_before EXCEPT TABLE log);
TABLE states;
SELECT action, records, instant = current_instant('t') AS is_current
FROM timeline('t') ORDER BY instant DESC LIMIT 1;

-- Statements
INSERT INTO t VALUES (3, 2, 'pending');
UPDATE t SET k = 4, v = v || '!' WHERE k = 3;
UPDATE t SET v = v;
MERGE INTO t USING (VALUES (1), (5)) s (k) ON t.k = s.k
  WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.k, 1, 'merged');
INSERT INTO t VALUES (5, 0, ''), (6, 0, 'new') ON CONFLICT (k) DO UPDATE SET v = 'conflict';
BEGIN;
INSERT INTO t VALUES (7, 1, 'brief');
DELETE FROM t WHERE k = 7;
SAVEPOINT s;
DELETE FROM t;
ROLLBACK TO s;
INSERT INTO t VALUES (8, 1, 'kept');
-- A transaction's own writes have no instant yet.
UPDATE t SET v = 'own' WHERE k = 6;
SELECT * FROM as_of(NULL::t, current_instant('t')) ORDER BY k;
SELECT count(*) FROM changes(NULL::t, at(10));
COMMIT;
INSERT INTO t VALUES (9, 1, 'pending');
TRUNCATE t;
SELECT n, action, records FROM commits WHERE n > 5;
SELECT * FROM log WHERE n > 5;
SELECT * FROM states WHERE n > 5;

-- changes gives the last state of the keys that changed and still exist.
SELECT * FROM changes(NULL::t, at(1), at(2));
SELECT * FROM changes(NULL::t, at(1), at(5));
SELECT * FROM changes(NULL::t, at(5), at(10));
SELECT * FROM changes(NULL::t, 0, at(1));
SELECT * FROM changes(NULL::t, 'earliest');

-- Ways to give an instant
SELECT at(3) AS i, committed_at AS time,
       to_char(committed_at AT TIME ZONE 'UTC', 'YYYYMMDDHH24MISSMS') AS hudi
FROM commits WHERE n = 3 \gset
SELECT * FROM as_of(NULL::t, :i) ORDER BY k;
SELECT count(*) FROM as_of(NULL::t, :'i');
SELECT count(*) FROM as_of(NULL::t, :'time');
SELECT count(*) FROM as_of(NULL::t, :'time'::timestamptz);
SELECT count(*) FROM as_of(NULL::t, :'time'::timestamptz - interval '1 microsecond');
SELECT count(*) > 0 FROM as_of(NULL::t, :'hudi') WHERE v = 'd';
SELECT count(*) FROM as_of(NULL::t, ' Earliest ');
SELECT count(*) FROM as_of(NULL::t, 'infinity');
PREPARE untyped AS SELECT count(*) FROM cdc('t', $1, $2);
EXECUTE untyped('earliest', :'i');
SELECT count(*) FROM cdc('t', at(1), :'time'::timestamptz);
SELECT count(*) FROM cdc('t', :'time'::timestamptz, :'i');

\set VERBOSITY sqlstate
SELECT * FROM as_of(NULL::t, 1);
SELECT * FROM as_of(NULL::t, '-9223372036854775808');
SELECT * FROM as_of(NULL::t, '2001-01-01');
SELECT * FROM as_of(NULL::t, 9223372036854775807);
SELECT * FROM as_of(NULL::t, '99999999999999999999');
SELECT * FROM as_of(NULL::t, '20261301000000000');
SELECT * FROM as_of(NULL::t, 'no such savepoint');
SELECT * FROM as_of(NULL::t, NULL);
SELECT * FROM as_of(1, 'earliest');
SELECT * FROM cdc(NULL, 'earliest');
SELECT * FROM changes(NULL::t, at(3), at(1));
\set VERBOSITY default
DO $$
BEGIN
    PERFORM changes(NULL::t, 1);
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    RAISE NOTICE 'the instant that it names works: %',
        (SELECT count(*) = 0 FROM as_of(NULL::t, substring(SQLERRM FROM '\d+$')));
END
$$;

-- as_of is planned as a scan where only columns are needed, and else as a function.
EXPLAIN (COSTS OFF) SELECT v FROM as_of(NULL::t, :i) WHERE k > 1;
SELECT v FROM as_of(NULL::t, :i) WHERE k > 1 ORDER BY 1;
EXPLAIN (COSTS OFF) SELECT r FROM as_of(NULL::t, :i) r;
SELECT n, (SELECT sum(ts) FROM as_of(NULL::t, instant)) FROM commits WHERE n < 5;
SELECT n, k FROM commits, as_of(NULL::t, instant) WHERE n = 1 ORDER BY k;
SET enable_material = off;
SELECT x, count(k) FROM generate_series(0, 2) x LEFT JOIN as_of(NULL::t, :i) ON k > x GROUP BY x ORDER BY x;
RESET enable_material;
SELECT old.v FROM as_of(NULL::t, :i) old LEFT JOIN t USING (k) ORDER BY 1;
EXPLAIN (COSTS OFF) SELECT (SELECT v FROM as_of(NULL::t, :i) WHERE k = x) FROM generate_series(1, 2) x;
INSERT INTO t SELECT k, ts, v FROM as_of(NULL::t, :i);
UPDATE t SET v = old.v FROM as_of(NULL::t, at(1)) old WHERE t.k = old.k;
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT k FROM as_of(NULL::t, :i) WHERE k = 3;
FETCH ALL c;
DELETE FROM t;
FETCH BACKWARD ALL c;
ROLLBACK;
SELECT * FROM t ORDER BY k;

BEGIN;
DECLARE c CURSOR FOR SELECT k FROM as_of(NULL::t, :i);
TRUNCATE t;
FETCH ALL c;
ROLLBACK;

-- Values that were stored out of line, and generated columns of merged rows
CREATE TABLE wide (k int PRIMARY KEY, a int, b int, big text, total int GENERATED ALWAYS AS (a + b) STORED)
  USING hudimerge WITH (partial_update = 'ignore_nulls', history_retention = '1 day');
INSERT INTO wide SELECT 1, 1, 1, string_agg(md5(g::text), '') FROM generate_series(1, 1000) g;
INSERT INTO wide VALUES (1, 5, NULL, NULL), (1, NULL, 7, NULL);
DELETE FROM wide;
VACUUM wide;
SELECT op, before -> 'total' AS before, after -> 'total' AS after, length(before ->> 'big')
FROM cdc('wide', 'earliest');
SELECT history_bytes > 3 * 32000 AS counts_history FROM table_size('wide');

-- Without history the timeline has the commits that are pending, and the last compaction.
CREATE TABLE plain (k int PRIMARY KEY) USING hudimerge WITH (auto_compact = off);
INSERT INTO plain VALUES (1), (2);
INSERT INTO plain SELECT generate_series(1, 1000);
SELECT action, records, instant <= current_instant('plain') AS final,
       committed_at BETWEEN now() - interval '1 hour' AND clock_timestamp() AS recent
FROM timeline('plain');
SELECT compact('plain');
SELECT compact('plain');
SELECT action, records FROM timeline('plain');
SELECT * FROM as_of(NULL::plain, 'earliest');
SELECT * FROM cdc('plain', 'earliest');
SELECT * FROM timeline('log_before');

SET client_min_messages = warning;
DROP SCHEMA history_reads CASCADE;
