-- Options, Hudi's spellings and presets
CREATE TABLE shape (
  id int, region text, ts bigint, seq int, op text, gone boolean, hits bigint, tags text[],
  omits text[], "Odd, name" int, "two words" int, "timestamp" timestamptz, _event_lsn bigint,
  _event_bin_file text, _event_pos bigint, _change_operation_type text);
CREATE TABLE plain (id int PRIMARY KEY) USING hudimerge;
SELECT * FROM jsonb_each_text(hudimerge.options('plain')) ORDER BY key COLLATE "C";
SELECT hudimerge.options('shape') IS NULL AS heap, hudimerge.options('plain_pkey') IS NULL AS index,
       hudimerge.options(0) IS NULL AS nothing;

-- What a WITH list changes from the defaults
CREATE FUNCTION effect(options text) RETURNS text LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
  result text;
BEGIN
  EXECUTE format('CREATE TABLE t (LIKE shape) USING hudimerge WITH (%s)', options);
  SELECT string_agg(format('%s = %L', key, value), ', ' ORDER BY key COLLATE "C") INTO result
  FROM jsonb_each_text(hudimerge.options('t'))
  WHERE value IS DISTINCT FROM hudimerge.options('plain') ->> key;
  DROP TABLE t;
  RETURN result;
END $$;
\pset format unaligned
\pset tuples_only on
\pset fieldsep '  =>  '

-- Every option
SELECT o, effect(o) FROM unnest(ARRAY[
  $$primary_key = 'region, id'$$, $$ordering = 'ts, seq desc'$$,
  $$ordering = 'ts', merge_mode = 'commit_time'$$, $$table_type = 'cow'$$, $$on_tie = 'first'$$,
  $$ordering = 'ts', null_ordering = 'lowest', on_stale_update = 'skip'$$,
  $$delete_column = 'gone'$$, $$delete_column = 'gone', delete_value = 'no'$$,
  $$delete_column = 'op', delete_value = 'it''s'$$, $$delete_column = 'seq', delete_value = -1$$,
  $$partial_update = 'ignore_nulls'$$, $$partial_update = 'ignore_defaults'$$,
  $$partial_update = 'fill_unavailable', unavailable_value = ' $1 = '$$, $$missing_column = 'omits'$$,
  $$column_merge = 'hits: sum, ts: min, seq: max, op: first, region: last, tags: union'$$,
  $$tombstone_retention = '7 days'$$,
  $$auto_compact = off, compact_after_records = 5000000000, compact_after = '90 s'$$]) o;

-- Hudi's spellings
SELECT o, effect(o) FROM unnest(ARRAY[
  $$primaryKey = 'id,region'$$, $$"hoodie.datasource.write.recordkey.field" = 'seq'$$,
  $$preCombineField = 'ts'$$, $$"orderingFields" = 'ts,seq'$$, $$"hoodie.table.ordering.fields" = 'ts'$$,
  $$"hoodie.datasource.write.precombine.field" = 'ts'$$,
  $$ordering = ts, "hoodie.record.merge.mode" = 'COMMIT_TIME_ORDERING'$$,
  $$ordering = ts, "hoodie.write.record.merge.mode" = 'EVENT_TIME_ORDERING'$$,
  $$ordering = ts, recordMergeMode = 'commit_time_ordering'$$,
  $$type = 'COPY_ON_WRITE'$$, $$"hoodie.table.type" = 'MERGE_ON_READ'$$,
  $$"hoodie.payload.delete.field" = 'op', "hoodie.payload.delete.marker" = 'D'$$,
  $$"hoodie.table.partial.update.mode" = 'IGNORE_DEFAULTS'$$,
  $$"hoodie.write.partial.update.unavailable.value" = '?'$$,
  $$payloadClass = 'AWSDmsAvroPayload'$$, $$payload.class = 'overwritewithlatestavropayload'$$,
  $$"hoodie.datasource.write.payload.class" = 'org.apache.hudi.common.model.AWSDmsAvroPayload'$$,
  $$ordering = 'ts', preCombineField = 'ts'$$]) o;

-- Presets, and overriding their columns
SELECT o, effect(o) FROM unnest(ARRAY[
  $$payload = 'OverwriteWithLatestAvroPayload', ordering = ts$$,
  $$payload = 'DefaultHoodieRecordPayload', ordering = ts$$,
  $$payload = 'EventTimeAvroPayload', ordering = ts, merge_mode = 'CUSTOM'$$,
  $$payload = 'FirstValueAvroPayload', ordering = ts$$,
  $$payload = 'OverwriteNonDefaultsWithLatestAvroPayload'$$,
  $$payload = 'PartialUpdateAvroPayload', ordering = ts$$,
  $$payload = 'org.apache.hudi.common.model.debezium.PostgresDebeziumAvroPayload'$$,
  $$payload = 'MySqlDebeziumAvroPayload'$$,
  $$payload = 'PostgresDebeziumAvroPayload', ordering = ts, delete_column = op$$,
  $$payload = 'PostgresDebeziumAvroPayload', delete_column = gone$$,
  $$payload = 'AWSDmsAvroPayload', delete_value = 'X'$$]) o;

-- Case, spaces and quotes
SELECT o, effect(o) FROM unnest(ARRAY[
  $$"ORDERING" = '  TS   DESC ,seq ASC', "On_Tie" = ' First '$$, $$ordering = timestamp$$,
  $$ordering = "ts, seq"$$, $$ordering = 'two words'$$, $$ordering = '"odd, NAME" desc, "two words"'$$,
  $$column_merge = 'hits:SUM,"Odd, name" : max'$$, $$partial_update = none, auto_compact$$]) o;
\pset format aligned
\pset tuples_only off

-- An exact name beats one in another case.
CREATE TABLE cased (id int PRIMARY KEY, ts int, "TS" int) USING hudimerge WITH (ordering = 'TS');
SELECT hudimerge.options('cased') ->> 'ordering' AS ordering;

-- Heap's options pass through, and Hudi's storage settings are ignored.
CREATE TABLE mixed (id int PRIMARY KEY, body text) USING hudimerge
  WITH (fillfactor = 70, type = cow, autovacuum_enabled = off, toast.autovacuum_enabled = off,
        "hoodie.parquet.max.file.size" = 1, "hoodie.index.type" = 'BLOOM',
        "hoodie.cleaner.commits.retained" = 3);
SELECT c.reloptions, t.reloptions AS toast
FROM pg_class c JOIN pg_class t ON t.oid = c.reltoastrelid WHERE c.oid = 'mixed'::regclass;

-- Values are read under the settings of the session that gives them, and then stay as they are.
SET datestyle = 'SQL, DMY';
SET intervalstyle = sql_standard;
SET extra_float_digits = -10;
CREATE TABLE dated (id int PRIMARY KEY, until date, level float8) USING hudimerge
  WITH (delete_column = until, delete_value = '01/02/2030', tombstone_retention = '1 2:00');
SET datestyle = 'SQL, MDY';
ALTER TABLE dated SET (type = cow);
INSERT INTO dated VALUES (1, '2030-02-01'), (2, '2030-01-02');
SELECT id, o ->> 'delete_value' AS value, o ->> 'tombstone_retention' AS retention
FROM dated, hudimerge.options('dated') o;
ALTER TABLE dated SET (delete_column = level, delete_value = 0.123456789012345);
SELECT hudimerge.options('dated') ->> 'delete_value' AS value;
RESET datestyle;
RESET intervalstyle;
RESET extra_float_digits;

-- More columns than one function call has arguments
SELECT format('CREATE TABLE wide (id int PRIMARY KEY, %s) USING hudimerge WITH (column_merge = %L)',
              string_agg(format('c%s int', n), ', '), string_agg(format('c%s: max', n), ', ')) AS ddl
FROM generate_series(1, 250) n \gset
:ddl;
INSERT INTO wide (id, c1, c100, c250) VALUES (1, 5, 1, 7), (1, 2, 6, 3);
SELECT c1, c100, c250 FROM wide;

DROP TABLE shape, plain, cased, mixed, dated, wide;
DROP FUNCTION effect;
