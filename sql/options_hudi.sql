-- Hudi's options are mapped, ignored with a NOTICE, or refused with what to write instead.
CREATE TABLE shape (id int, city text, ts bigint, seq int, op text);
CREATE TABLE plain (id int PRIMARY KEY) USING hudimerge;

-- What a WITH list changes from the defaults, or why it is refused
CREATE FUNCTION answer(options text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  result text;
  detail text;
  hint text;
BEGIN
  EXECUTE format('CREATE TABLE t (LIKE shape, PRIMARY KEY (id)) USING hudimerge WITH (%s)', options);
  SELECT string_agg(format('%s = %L', key, value), ', ' ORDER BY key COLLATE "C") INTO result
  FROM jsonb_each_text(hudimerge.options('t'))
  WHERE value IS DISTINCT FROM hudimerge.options('plain') ->> key;
  DROP TABLE t;
  RETURN coalesce(result, 'no change');
EXCEPTION WHEN OTHERS THEN
  GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
  RETURN concat_ws(E'\n    ', SQLSTATE || ' ' || SQLERRM, nullif(detail, ''), nullif(hint, ''));
END $$;
CREATE FUNCTION answers(VARIADIC options text[]) RETURNS SETOF text LANGUAGE sql
SET client_min_messages = warning AS $$
  SELECT o || E'\n  ' || answer(o) FROM unnest(options) o
$$;
\pset format unaligned
\pset tuples_only on

-- Spellings.  A name with one dot needs no quotes, and SQL cuts the longest one short.
SELECT answers($$table.type = 'COPY_ON_WRITE'$$, $$precombine.field = 'ts'$$,
  $$ordering.fields = 'ts,seq'$$, $$"write.precombine.field" = ts$$,
  $$"hoodie.payload.ordering.field" = ts$$, $$precombine.field = 'no_precombine'$$,
  $$"hoodie.table.precombine.field" = ''$$, $$precombine.field$$,
  $$"write.payload.class" = 'org.apache.hudi.common.model.OverwriteWithLatestAvroPayload'$$,
  $$"hoodie.table.legacy.payload.class" = 'AWSDmsAvroPayload'$$,
  $$"hoodie.record.merge.property.hoodie.payload.delete.field" = op,
  "hoodie.record.merge.property.hoodie.payload.delete.marker" = 'D'$$,
  $$"hoodie.record.merge.property.hoodie.write.partial.update.unavailable.value" = '?'$$);

-- One setting under two names must mean the same.
SELECT answers($$type = cow, table.type = 'COPY_ON_WRITE'$$, $$type = cow, table.type = 'MERGE_ON_READ'$$,
  $$payload = 'AWSDmsAvroPayload', payload.class = 'org.apache.hudi.payload.AWSDmsAvroPayload'$$,
  $$payload = 'AWSDmsAvroPayload', payload.class = 'com.example.AWSDmsAvroPayload'$$,
  $$preCombineField = ts, "hoodie.payload.ordering.field" = seq$$);

-- Mergers and strategies.  What they imply yields to an option that is given.
SELECT answers(
  $$"record.merger.impls" = 'org.apache.hudi.DefaultSparkRecordMerger, org.apache.hudi.common.model.HoodieAvroRecordMerger'$$,
  $$"record.merger.impls" = 'org.apache.hudi.DefaultSparkRecordMerger,com.example.Merger'$$,
  $$"record.merger.impls" = 'org.apache.hudi.client.model.PartialUpdateFlinkRecordMerger',
  "record.merger.strategy" = '1897ef5f-18bc-4557-939c-9d6a8afd1519', ordering = ts$$,
  $$recordMergeStrategyId = 'eeb8d96f-b1e4-49fd-bbf8-28ac514178e5'$$,
  $$recordMergeStrategyId = 'ce9acb64-bde0-424c-9b91-f6ebba25356d', ordering = ts$$,
  $$recordMergeStrategyId = 'ce9acb64-bde0-424c-9b91-f6ebba25356d', ordering = ts, merge_mode = event_time$$,
  $$recordMergeStrategyId = '1897ef5f-18bc-4557-939c-9d6a8afd1519'$$, $$recordMergeStrategyId = 'mine'$$);

-- Values that would give other rows
SELECT answers($$write.operation = 'bulk_insert'$$, $$"hoodie.sql.insert.mode" = 'strict'$$,
  $$"hoodie.datasource.write.operation" = 'delete'$$, $$"hoodie.sql.bulk.insert.enable" = true$$,
  $$"hoodie.datasource.insert.dup.policy" = 'drop'$$, $$"hoodie.table.partition.fields" = city$$,
  $$"hoodie.datasource.write.keygenerator.class" = 'com.example.SimpleKeyGenerator'$$,
  $$"hoodie.write.merge.handle.class" = 'com.example.Handle'$$, $$"hoodie.partition.ttl.inline" = true$$,
  $$"hoodie.write.partial.update.schema" = '{}'$$, $$"hoodie.precommit.validators" = 'com.example.Check'$$,
  $$"hoodie.streamer.transformer.sql" = 'SELECT 1'$$, $$"hoodie.bootstrap.base.path" = '/data'$$,
  $$"hoodie.datasource.query.type" = 'read_optimized'$$, $$connector = kafka$$);

-- The same names with values that ask for nothing
SELECT answers($$write.operation = 'UPSERT', "hoodie.sql.bulk.insert.enable" = false,
  "hoodie.datasource.insert.dup.policy" = none, "hoodie.table.partition.fields" = '',
  "hoodie.datasource.write.keygenerator.class" = 'org.apache.hudi.keygen.ComplexKeyGenerator',
  "hoodie.write.merge.handle.class" = 'org.apache.hudi.io.FileGroupReaderBasedMergeHandle',
  "hoodie.partition.ttl.inline" = false, "hoodie.write.partial.update.schema" = '',
  "hoodie.precommit.validators" = '', "hoodie.bootstrap.base.path" = '',
  "hoodie.datasource.query.type" = snapshot, connector = hudi$$);

-- A misspelling of a name that matters falls in no ignored family.
SELECT answers($$write.operaton = 'insert'$$, $$"write.precombine.feild" = ts$$,
  $$"index.global.enable" = true$$, $$"hoodie.datasource.write.operations" = 'insert'$$,
  $$"hoodie.record.merge.mod" = 'CUSTOM'$$, $$"hoodie.combine.before.upserts" = true$$,
  $$"hoodie.datasource.write.partitionpath.fields" = city$$);

-- Each kind of ignored option says why.
SELECT answer($$path = '/data', write.tasks = 4, "hoodie.write.lock.provider" = 'x', hive_sync.enabled,
  "hoodie.schema.on.read.enable" = true, write.precombine = true, "hoodie.populate.meta.fields" = false,
  cdc.enabled = true, "hoodie.errortable.enable" = true, "read.streaming.enabled" = true,
  "hoodie.datasource.overwrite.mode" = dynamic, "hoodie.bloom.index.update.partition.path" = false,
  "hoodie.table.keygenerator.type" = 'TIMESTAMP', "hoodie.keygen.timebased.timezone" = 'UTC',
  "hoodie.datasource.write.keygenerator.consistent.logical.timestamp.enabled" = true$$);

-- ALTER TABLE
CREATE TABLE altered (LIKE shape, PRIMARY KEY (id)) USING hudimerge WITH (precombine.field = ts);
ALTER TABLE altered RESET (precombine.field, write.operation, "hoodie.streamer.transformer.sql");
SELECT hudimerge.options('altered') = hudimerge.options('plain');
ALTER TABLE altered SET (ordering.fields = 'seq', write.tasks = 4);
SELECT hudimerge.options('altered') ->> 'ordering';
ALTER TABLE altered SET (ordering.fields = 'no_precombine');
SELECT hudimerge.options('altered') = hudimerge.options('plain');
ALTER TABLE shape SET (write.operation = 'upsert');

-- The staging functions take them as jsonb, where null leaves one out.
INSERT INTO shape VALUES (1, 'a', 2, 1), (1, 'b', 2, 3), (1, 'c', 1, 9);
CREATE TABLE target (LIKE shape, PRIMARY KEY (id));
SELECT FROM hudimerge.upsert('target', 'shape', '{"ordering.fields": ["ts", "seq"], "write.tasks": {},
  "write.operation": null, "hoodie.index.type": "GLOBAL_SIMPLE"}');
TABLE target;
SELECT FROM hudimerge.upsert('target', 'shape', '{"write.operation": "insert"}');

-- The rows of one record key that is sent to two partitions
CREATE FUNCTION cities(options text) RETURNS text LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
  result text;
BEGIN
  EXECUTE format('CREATE TABLE t (LIKE shape) PARTITION BY LIST (city) USING hudimerge
                  WITH (primaryKey = id, preCombineField = ts, %s)', options);
  CREATE TABLE t_a PARTITION OF t FOR VALUES IN ('a');
  CREATE TABLE t_b PARTITION OF t FOR VALUES IN ('b');
  INSERT INTO t VALUES (1, 'a', 1);
  INSERT INTO t VALUES (1, 'b', 2);
  SELECT string_agg(city, ', ' ORDER BY city) INTO result FROM t;
  DROP TABLE t;
  RETURN result;
END $$;
SELECT o || '  =>  ' || cities(o) FROM unnest(ARRAY[
  $$"hoodie.index.type" = 'BLOOM'$$, $$"hoodie.index.type" = 'GLOBAL_BLOOM'$$,
  $$"hoodie.index.type" = 'RECORD_INDEX'$$, $$"hoodie.index.type" = 'RECORD_LEVEL_INDEX'$$,
  $$index.type = 'FLINK_STATE'$$, $$index.type = 'FLINK_STATE', "index.global.enabled" = false$$,
  $$"index.global.enabled" = true$$]) o;

DROP TABLE shape, plain, altered, target;
DROP FUNCTION answer, answers, cities;
