-- Counters, the age of pending records, and sizes
\set VERBOSITY terse
CREATE SCHEMA monitoring;
SET search_path = monitoring;

CREATE VIEW counters WITH (security_invoker) AS
SELECT table_name, records_received AS received, records_won AS won, records_late AS late,
       records_deleted AS deleted, records_superseded AS superseded, pending_records AS pending
FROM hudimerge.tables JOIN pg_class ON oid = table_name
WHERE relnamespace = 'monitoring'::regnamespace ORDER BY relname;

-- A deferred record is judged when it is folded.
CREATE TABLE mor (id int PRIMARY KEY, ts int, gone boolean)
  USING hudimerge WITH (ordering = 'ts', delete_column = 'gone', auto_compact = off);
CREATE TABLE cow (id int PRIMARY KEY, ts int, gone boolean)
  USING hudimerge WITH (ordering = 'ts', delete_column = 'gone', table_type = 'cow');
CREATE PROCEDURE send(records text) LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE 'INSERT INTO mor VALUES ' || records;
  EXECUTE 'INSERT INTO cow VALUES ' || records;
END $$;
TABLE counters;
CALL send('(1, 10), (2, 10), (3, 10), (4, 10)');
TABLE counters;
SELECT hudimerge.compact('mor');
-- One wins, a record and a delete event are late, and one deletes.
CALL send('(1, 20, false), (2, 5, false), (3, 5, true), (4, 20, true)');
SELECT hudimerge.compact('mor');
TABLE counters;
-- Late for a tombstone
CALL send('(4, 15)');
SELECT hudimerge.compact('mor');
TABLE counters;

-- Within a statement: one superseded, one that wins, one late.
SELECT hudimerge.reset_counters('mor'), hudimerge.reset_counters('cow');
CALL send('(5, 1), (5, 3), (5, 2)');
TABLE counters;
-- The same within a compaction
CALL send('(5, 5)');
CALL send('(5, 4)');
SELECT hudimerge.compact('mor');
TABLE counters;

-- What is rolled back is not counted, be it a record or its fold.
SELECT hudimerge.reset_counters('mor'), hudimerge.reset_counters('cow');
BEGIN;
CALL send('(6, 1)');
ROLLBACK;
BEGIN;
CALL send('(6, 1)');
SAVEPOINT undone;
CALL send('(7, 1)');
SELECT count(*) FROM mor;
ROLLBACK TO undone;
CALL send('(8, 1)');
RELEASE undone;
COMMIT;
BEGIN;
SELECT hudimerge.compact('mor');
ROLLBACK;
TABLE counters;

-- Row locks and DDL fold too, and compaction does not count those records again.
UPDATE mor SET ts = 2 WHERE id = 6;
SELECT * FROM counters WHERE table_name = 'mor'::regclass;
CALL send('(8, 0)');
ALTER TABLE mor ALTER ts TYPE bigint;
SELECT hudimerge.delete_event('cow', '{"id": 8, "ts": 9}'), hudimerge.compact('mor');
TABLE counters;
DROP TABLE mor, cow;

-- Each kind of rule
CREATE FUNCTION unless_null(stored anyelement, incoming anyelement) RETURNS anyelement
IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
  IF incoming.n IS NULL THEN RETURN NULL; END IF;
  RETURN incoming;
END $$;
DO $$
DECLARE
  name text;
  options text;
BEGIN
  FOR name, options IN VALUES
    ('commit_time', 'merge_mode = commit_time'),
    ('first_wins', 'on_tie = first'),
    ('partial', 'ordering = ts, partial_update = ignore_nulls'),
    ('summed', 'ordering = ts, column_merge = ''n: sum'''),
    ('custom', 'merge_function = unless_null')
  LOOP
    EXECUTE format('CREATE TABLE %I (id int PRIMARY KEY, ts int, n numeric) USING hudimerge
                    WITH (%s, auto_compact = off)', name, options);
    COMMIT;
    EXECUTE format('INSERT INTO %I VALUES (1, 2, 1), (1, 1, 1), (1, 3, NULL)', name);
    COMMIT;
    PERFORM hudimerge.compact(name::regclass);
  END LOOP;
END $$;
TABLE counters;
DROP TABLE commit_time, first_wins, partial, summed, custom;

-- A partitioned table adds up its partitions, and has the age of the oldest.
CREATE TABLE parted (id int PRIMARY KEY, ts int, gone boolean) PARTITION BY RANGE (id)
  USING hudimerge WITH (ordering = 'ts', delete_column = 'gone', auto_compact = off);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (100);
CREATE TABLE high PARTITION OF parted DEFAULT;
SELECT clock_timestamp() AS first_moment \gset
INSERT INTO parted SELECT id, 1 FROM generate_series(100, 1099) id;
SELECT clock_timestamp() AS second_moment \gset
INSERT INTO parted VALUES (1, 1, true);
TABLE counters;
SELECT table_name, oldest_pending_age <= clock_timestamp() - :'first_moment' AS since_first,
       oldest_pending_age >= now() - :'second_moment' AS before_second
FROM hudimerge.tables WHERE table_name IN ('parted'::regclass, 'high') ORDER BY 1;

CREATE VIEW sizes AS
SELECT name, total_bytes = base_bytes + delta_bytes + marks_bytes + history_bytes AS adds_up,
       base_bytes + (SELECT run_bytes FROM hudimerge.tables WHERE table_name = name) =
           (SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree(name)) AS base,
       delta_bytes > 0 AS has_delta, delta_bytes BETWEEN 20000 AND 60000 AS of_1000_records,
       marks_bytes > 0 AS has_marks
FROM unnest('{parted,low,high}'::regclass[]) name, hudimerge.table_size(name);
TABLE sizes;
SELECT hudimerge.compact('parted');
TABLE sizes;
TABLE counters;
SELECT oldest_pending_age FROM hudimerge.tables WHERE table_name = 'parted'::regclass;

-- A drop that is rolled back keeps the counters.
BEGIN;
DROP TABLE low;
ROLLBACK;
TABLE counters;

-- Rights
INSERT INTO parted VALUES (2, 1);
CREATE ROLE regress_monitor;
GRANT USAGE ON SCHEMA monitoring TO regress_monitor;
GRANT SELECT ON counters, low TO regress_monitor;
SET ROLE regress_monitor;
TABLE counters;
SELECT table_name, oldest_pending_age IS NOT NULL AS has_age,
       (hudimerge.table_size(table_name)).total_bytes IS NOT NULL AS has_size
FROM hudimerge.tables WHERE table_name IN ('parted'::regclass, 'low') ORDER BY 1;
SELECT hudimerge.reset_counters('low');
RESET ROLE;
SELECT hudimerge.reset_counters('parted');
TABLE counters;
SELECT hudimerge.table_size('pg_class');

SET client_min_messages = warning;
DROP SCHEMA monitoring CASCADE;
DROP ROLE regress_monitor;
