-- The tour that scripts/demo runs.  :scratch is a directory that the server may write to.

\set ECHO all
CREATE EXTENSION hudimerge;

-- 1. Commit time: a key's last record to arrive is its row.

CREATE TABLE trips_by_commit (ts bigint, uuid text, rider text, driver text, fare float8, city text)
  USING hudimerge
  WITH (primaryKey = 'uuid', "hoodie.record.merge.mode" = 'COMMIT_TIME_ORDERING');
INSERT INTO trips_by_commit VALUES
  (3, '334e26e9', 'rider-A', 'driver-K', 19.1, 'san_francisco'),
  (2, '334e26e9', 'rider-C', 'driver-M', 27.7, 'san_francisco');
TABLE trips_by_commit;
INSERT INTO trips_by_commit VALUES (1, '334e26e9', 'rider-D', 'driver-K', 19.1, 'san_francisco');
TABLE trips_by_commit;

-- 2. Event time: the greatest ts wins, so the same late records change nothing.

CREATE TABLE trips_by_event (ts bigint, uuid text, rider text, driver text, fare float8, city text)
  USING hudimerge
  WITH (primaryKey = 'uuid', preCombineField = 'ts',
        "hoodie.record.merge.mode" = 'EVENT_TIME_ORDERING');
INSERT INTO trips_by_event VALUES
  (3, '334e26e9', 'rider-A', 'driver-K', 19.1, 'san_francisco'),
  (2, '334e26e9', 'rider-C', 'driver-M', 27.7, 'san_francisco');
TABLE trips_by_event;
INSERT INTO trips_by_event VALUES (1, '334e26e9', 'rider-D', 'driver-K', 18.0, 'san_francisco');
TABLE trips_by_event;

-- 3. Hudi's payload classes are presets.  DefaultHoodieRecordPayload is event time.

CREATE TABLE trips_by_payload (ts bigint, uuid text, rider text, driver text, fare float8, city text)
  USING hudimerge
  WITH (primaryKey = 'uuid', preCombineField = 'ts',
        "hoodie.datasource.write.payload.class" =
          'org.apache.hudi.common.model.DefaultHoodieRecordPayload');
INSERT INTO trips_by_payload VALUES
  (3, '334e26e9', 'rider-A', 'driver-K', 19.1, 'san_francisco'),
  (2, '334e26e9', 'rider-C', 'driver-M', 27.7, 'san_francisco');
INSERT INTO trips_by_payload VALUES (1, '334e26e9', 'rider-D', 'driver-K', 18.0, 'san_francisco');
TABLE trips_by_payload;

-- 4. History: what changed, why a record lost, and the undoing of a bad load.

CREATE TABLE fares (uuid text PRIMARY KEY, ts bigint, fare float8)
  USING hudimerge WITH (ordering = 'ts', history_retention = '7 days');
INSERT INTO fares VALUES ('334e26e9', 3, 19.1), ('e96c4396', 3, 27.7);
SELECT hudimerge.create_savepoint('fares', 'before_load');
INSERT INTO fares VALUES ('334e26e9', 9000, 0), ('9909a8b1', 9000, 0);
INSERT INTO fares VALUES ('334e26e9', 4, 21.5);
SELECT op, before, after FROM hudimerge.cdc('fares', 'before_load');
SELECT record, won, reason FROM hudimerge.versions('fares', '{"uuid": "334e26e9"}');
SELECT * FROM hudimerge.as_of(NULL::fares, 'before_load');
SELECT hudimerge.restore('fares', 'before_load');
TABLE fares;
SELECT * FROM hudimerge.timeline('fares');

-- 5. A real change stream.  Two replicas start from a snapshot of pgbench's accounts.

\! pgbench --initialize --scale=2 --quiet >/dev/null 2>&1
CREATE TABLE replica (aid int PRIMARY KEY, bid int, abalance int, lsn pg_lsn)
  USING hudimerge WITH (ordering = 'lsn', base_layout = 'sorted', auto_compact = off);
CREATE TABLE heap_replica (aid int PRIMARY KEY, bid int, abalance int, lsn pg_lsn);
\set ECHO none
INSERT INTO replica SELECT aid, bid, abalance, '0/0' FROM pgbench_accounts;
INSERT INTO heap_replica SELECT aid, bid, abalance, '0/0' FROM pgbench_accounts;
SELECT hudimerge.compact('replica') \gset
VACUUM ANALYZE replica, heap_replica;

\echo
\echo 'Running pgbench, and taking its account changes from logical decoding...'
SELECT slot_name FROM pg_create_logical_replication_slot('tour', 'test_decoding', true) \gset
\setenv PGOPTIONS '-c synchronous_commit=off'
\! pgbench -n -b simple-update -M prepared -c 2 -j 2 -t 20000 | grep 'actually processed'
-- Decoding sees only what has been flushed.
CHECKPOINT;
CREATE TABLE changes AS
  SELECT field[2]::int AS aid, field[4]::int AS bid, field[6]::int AS abalance, lsn
  FROM pg_logical_slot_get_changes('tour', NULL, NULL),
       string_to_array(replace(split_part(data, 'UPDATE: ', 2), ':', ' '), ' ') AS field
  WHERE data LIKE 'table public.pgbench_accounts: UPDATE:%';
SELECT pg_drop_replication_slot('tour') \gset

\echo 'Sending each change three times, in random order, in files of 10,000...'
\echo
CREATE TABLE deliveries AS
  SELECT changes.*,
         format('%s/%s.tsv', :'scratch', (row_number() OVER (ORDER BY random()) - 1) / 10000) AS file
  FROM changes, generate_series(1, 3);
CREATE TABLE files AS SELECT DISTINCT file FROM deliveries;
SELECT format('COPY (SELECT aid, bid, abalance, lsn FROM deliveries WHERE file = %L) TO %1$L', file)
FROM files \gexec

-- Runs the statements once for each file, a transaction each.
CREATE PROCEDURE for_each_file(statements text, INOUT ms numeric DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
  started timestamptz := clock_timestamp();
  path text;
BEGIN
  FOR path IN TABLE files LOOP
    EXECUTE format(statements, path);
    COMMIT;
  END LOOP;
  ms := round(1000 * extract(epoch FROM clock_timestamp() - started));
END $$;

CREATE VIEW comparison AS
  SELECT count(*) AS accounts,
         count(*) FILTER (WHERE r.lsn > '0/0') AS changed,
         count(*) FILTER (WHERE (r.aid, r.bid, r.abalance) IS DISTINCT FROM
                                (a.aid, a.bid, a.abalance)) AS differ_from_source,
         count(*) FILTER (WHERE r::text IS DISTINCT FROM h::text) AS differ_from_on_conflict
  FROM pgbench_accounts a FULL JOIN replica r USING (aid) FULL JOIN heap_replica h USING (aid);

CREATE PROCEDURE insist_on_equality() LANGUAGE plpgsql AS $$
BEGIN
  IF NOT (SELECT accounts = (SELECT count(*) FROM pgbench_accounts) AND changed > 0 AND
                 differ_from_source = 0 AND differ_from_on_conflict = 0 FROM comparison) THEN
    RAISE 'the replica does not equal the source';
  END IF;
END $$;

CREATE TEMP TABLE staging (LIKE heap_replica);
CHECKPOINT;
\set ECHO all
-- A heap needs a staging table, DISTINCT ON and ON CONFLICT.
CALL for_each_file($$
  TRUNCATE staging;
  COPY staging FROM %L;
  INSERT INTO heap_replica AS t
  SELECT DISTINCT ON (aid) * FROM staging ORDER BY aid, lsn DESC
  ON CONFLICT (aid) DO UPDATE SET bid = excluded.bid, abalance = excluded.abalance, lsn = excluded.lsn
  WHERE excluded.lsn > t.lsn
$$) \gset on_conflict_
CHECKPOINT;

-- A hudimerge table needs COPY.
CALL for_each_file('COPY replica FROM %L') \gset copy_

-- The records are pending in the delta, and every read merges them.
SELECT table_type, merges_on_write_because, pending_records
FROM hudimerge.tables WHERE table_name = 'replica'::regclass;
EXPLAIN (COSTS OFF) SELECT sum(abalance) FROM replica;
TABLE comparison;
\set ECHO none
CALL insist_on_equality();
SELECT clock_timestamp() AS started \gset
\set ECHO all
-- Compaction, which by default runs in the background, folds them into the base.  No row changes.
SELECT hudimerge.compact('replica');
\set ECHO none
SELECT round(1000 * extract(epoch FROM clock_timestamp() - :'started')) AS compact_ms \gset
CALL insist_on_equality();

SELECT way, ms, round(:on_conflict_ms::numeric / ms, 1) || 'x' AS speed
FROM (VALUES ('heap, ON CONFLICT', :on_conflict_ms),
             ('hudimerge, COPY', :copy_ms),
             ('hudimerge, COPY and compaction', :copy_ms + :compact_ms)) AS timings (way, ms);
SELECT count(*) AS records, count(DISTINCT aid) AS accounts FROM deliveries \gset
\echo Merged :records shuffled and repeated records: all :accounts changed accounts equal the source.
