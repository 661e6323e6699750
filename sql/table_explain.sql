-- What EXPLAIN and the planner know about pending records.
CREATE TABLE t (k int PRIMARY KEY, ts int) USING hudimerge
    WITH (ordering = 'ts', auto_compact = off, autovacuum_enabled = off);
CREATE FUNCTION plan_of(options text, query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE format('EXPLAIN (FORMAT json%s) %s', options, query) INTO plan;
    RETURN plan -> 0 -> 'Plan';
END $$;

-- An analysed empty base is not taken for an empty table.
CREATE INDEX ON t (ts);
ANALYZE t;
INSERT INTO t SELECT i, 1 FROM generate_series(1, 5000) i;
INSERT INTO t VALUES (7, 2);
SELECT plan_of('', 'TABLE t') -> 'Plan Rows' AS estimate;

EXPLAIN (COSTS off) TABLE t;
EXPLAIN (COSTS off) SELECT * FROM t WHERE k = 7;

-- Only a full scan merges the whole delta.
SELECT query, plan_of(', ANALYZE', query) #> '{Plans,-1,Pending Records Merged}' AS records_merged
FROM (VALUES ('SELECT * FROM t WHERE k = 7'), ('SELECT * FROM t WHERE k IN (1, 7, 9000)'),
             ('SELECT * FROM t WHERE k BETWEEN 100 AND 109'), ('SELECT * FROM t WHERE ts = 2'),
             ('TABLE t')) AS queries (query);

-- A base of 1,000 rows.  One run replaces 100 of them, one has 100 that are late, and one has 100
-- new keys.  One more record is loose.
TRUNCATE t;
INSERT INTO t SELECT i, 10 * i FROM generate_series(1, 1000) i;
SELECT hudimerge.compact('t');
VACUUM ANALYZE t;
INSERT INTO t SELECT i, 10 * i + 1 FROM generate_series(1, 100) i;
INSERT INTO t SELECT i, 10 * i - 1 FROM generate_series(501, 600) i;
INSERT INTO t SELECT i, 10 * i FROM generate_series(1001, 1100) i;
INSERT INTO t VALUES (7, 72);

-- Each call commits, so that the next gains nothing from its overlay.
CREATE FUNCTION work_of(query text, OUT scan text, OUT read int, OUT merged int,
                        OUT superseded int, OUT runs_skipped int) LANGUAGE plpgsql AS $$
DECLARE
    node jsonb := jsonb_path_query_first(plan_of(', ANALYZE', query),
                                         'strict $.** ? (exists (@.Plans[*]."Merge Mode"))', '{}', true);
    counts jsonb := node -> 'Plans' -> -1;
BEGIN
    scan := node ->> 'Node Type';
    read := counts -> 'Pending Records Read';
    merged := counts -> 'Pending Records Merged';
    superseded := counts -> 'Base Rows Superseded';
    runs_skipped := counts -> 'Runs Skipped';
    PERFORM pg_current_xact_id();
END $$;
SELECT * FROM work_of('TABLE t');
SELECT * FROM work_of('SELECT * FROM t TABLESAMPLE bernoulli (50)');
SET enable_seqscan = off;
SELECT * FROM work_of($$SELECT * FROM t WHERE ctid > '(1,0)'$$);
SELECT * FROM work_of('SELECT * FROM t WHERE k < 5 OR ts = 9000');
SELECT ctid AS merged_row FROM t WHERE k = 7 \gset
SELECT * FROM work_of(format('SELECT * FROM t WHERE ctid = %L', :'merged_row'));
SET enable_bitmapscan = off;
SELECT * FROM work_of('SELECT * FROM t WHERE k = 7');
SELECT * FROM work_of('SELECT * FROM t WHERE k = 300');
SELECT * FROM work_of('SELECT k FROM t WHERE k BETWEEN 551 AND 560');

-- A scan in key order goes no further into the delta than it is read.
SELECT * FROM work_of('SELECT * FROM t ORDER BY k LIMIT 3');
SELECT * FROM work_of('SELECT * FROM t ORDER BY k DESC LIMIT 3');

-- A search by another index reads the runs that are too small to have a part for it.
SELECT * FROM work_of('SELECT * FROM t WHERE ts = 10500');
RESET ALL;

-- A scan that never runs has done nothing.
SELECT * FROM work_of('TABLE t LIMIT 0');

ALTER TABLE t SET (table_type = 'cow');
EXPLAIN (COSTS off) TABLE t;

DROP TABLE t;
DROP FUNCTION plan_of, work_of;
