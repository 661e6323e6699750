-- A transaction that alternates inserts and searches packs its own records into runs.
CREATE TABLE t (k int PRIMARY KEY, ts int, v int) USING hudimerge WITH (ordering = 'ts', auto_compact = off);
CREATE INDEX ON t (v);
CREATE TABLE twin (k int PRIMARY KEY, ts int, v int) USING heap;
SET enable_seqscan = off;
SET enable_bitmapscan = off;

-- Sends a record for each number to both tables.  Returns how many searches disagreed.
CREATE FUNCTION fill(first int, last int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    wrong int := 0;
BEGIN
    FOR i IN first..last LOOP
        INSERT INTO t VALUES (i % 300, i * 37 % 101, i % 50);
        INSERT INTO twin VALUES (i % 300, i * 37 % 101, i % 50)
            ON CONFLICT (k) DO UPDATE SET ts = excluded.ts, v = excluded.v WHERE excluded.ts >= twin.ts;
        wrong := wrong + (ARRAY(SELECT (k, ts) FROM t WHERE v = i % 50 ORDER BY k) <>
                          ARRAY(SELECT (k, ts) FROM twin WHERE v = i % 50 ORDER BY k))::int;
    END LOOP;
    RETURN wrong;
END $$;
CREATE VIEW state AS
SELECT (SELECT count(*) FROM ((TABLE t EXCEPT ALL TABLE twin) UNION ALL (TABLE twin EXCEPT ALL TABLE t)) d) AS differences,
       runs, (SELECT count(*) FROM hudimerge.verify('t')) AS problems
FROM hudimerge.tables WHERE table_name = 't'::regclass;

BEGIN;
SELECT fill(1, 100);
TABLE state;

-- A cursor keeps the records that it began with.
DECLARE early CURSOR FOR SELECT (SELECT sum(ts * k) FROM t) = (SELECT sum(ts * k) FROM twin) AS same, (SELECT count(*) FROM t);
SELECT fill(101, 500);
FETCH early;

-- A rollback brings back what was packed since.
SAVEPOINT s;
SELECT fill(501, 700);
ROLLBACK TO s;
TABLE state;
SELECT fill(701, 790);

-- A write to a row comes between its records.
UPDATE t SET ts = 0 WHERE k < 200;
UPDATE twin SET ts = 0 WHERE k < 200;
SELECT fill(791, 1005);

-- Parallel workers find the records that are not packed yet.
SET LOCAL enable_seqscan = on;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SET LOCAL parallel_leader_participation = off;
SELECT (SELECT sum(ts * k + v) FROM t) = (SELECT sum(ts * k + v) FROM twin) AS same;
COMMIT;
TABLE state;
SELECT action, records FROM hudimerge.timeline('t');

-- They keep their place before a later transaction's, through compaction too.
SELECT fill(1006, 1400);
TABLE state;
SELECT hudimerge.compact('t') > 0 AS folded;
TABLE state;

-- DDL in the middle folds them, or throws them away.
BEGIN;
SELECT fill(1401, 1480);
ALTER TABLE t SET (on_tie = 'first');
ALTER TABLE t RESET (on_tie);
SELECT fill(1481, 1560);
TRUNCATE t, twin;
SELECT fill(1561, 1640);
COMMIT;
TABLE state;

SELECT 't'::regclass::oid::int8 AS relid \gset
DROP TABLE t, twin CASCADE;
SELECT count(*) AS left_behind FROM hudimerge.delta WHERE store >> 32 = :relid;
DROP FUNCTION fill;
