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
SELECT query, plan_of(', ANALYZE', query) #> '{Plans,0,Pending Records Merged}' AS records_merged
FROM (VALUES ('SELECT * FROM t WHERE k = 7'), ('SELECT * FROM t WHERE k IN (1, 7, 9000)'),
             ('SELECT * FROM t WHERE k BETWEEN 100 AND 109'), ('SELECT * FROM t WHERE ts = 2'),
             ('TABLE t')) AS queries (query);

ALTER TABLE t SET (table_type = 'cow');
EXPLAIN (COSTS off) TABLE t;

DROP TABLE t;
DROP FUNCTION plan_of;
