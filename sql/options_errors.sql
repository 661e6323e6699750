-- Every bad option and contradiction is refused when it is defined, with its SQLSTATE and a hint.
CREATE TYPE with_json AS (a int, b json);
CREATE TABLE t (
  id int PRIMARY KEY, ts bigint, op text, flag varchar(1), gone boolean, hits bigint, day date,
  doc json, docs json[], pair with_json, omits text[], "Dup" int, "DUP" int,
  twice bigint GENERATED ALWAYS AS (hits * 2) STORED) USING hudimerge;

CREATE FUNCTION refusal(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  detail text;
  hint text;
BEGIN
  EXECUTE statement;
  RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
  GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
  RETURN concat_ws(E'\n    ', SQLSTATE || ' ' || SQLERRM, nullif(detail, ''), nullif(hint, ''));
END $$;
CREATE FUNCTION refusals(VARIADIC options text[]) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT o || E'\n  ' || refusal(format('ALTER TABLE t SET (%s)', o)) FROM unnest(options) o
$$;
\pset format unaligned
\pset tuples_only on

-- Names
SELECT refusals($$orderng = ts$$, $$"hoodie.table.ordering.field" = ts$$, $$filfactor = 50$$,
  $$zzz = 1$$, $$not_null = ts$$, $$"hoodie.datasource.write.partitionpath.field" = day$$,
  $$arrival = ts$$, $$history_retention = '-1 day'$$, $$ordering$$,
  $$ordering = ts, preCombineField = hits$$);

-- Values
SELECT refusals($$type = 'merge_on_reed'$$, $$on_tie = ''$$, $$payload = 'PartialUpdatePayload'$$,
  $$payload = 'com.example.AWSDmsAvroPayload'$$, $$payload = 'Mine'$$,
  $$compact_after_records = 0$$, $$compact_after_records = 1.5$$,
  $$compact_after_records = 99999999999999999999$$, $$compact_after = 'soon'$$,
  $$tombstone_retention = '-1 day'$$, $$tombstone_retention = '5000 years'$$);

-- Lists
SELECT refusals($$ordering = ''$$, $$ordering = 'ts,'$$, $$ordering = 'tss'$$, $$ordering = 'ctid'$$,
  $$ordering = 'dup'$$, $$ordering = 'ts, TS'$$, $$ordering = 'ts dsc'$$, $$ordering = '"ts'$$,
  $$ordering = 'ts desc hits'$$, $$column_merge = 'hits'$$, $$column_merge = 'hits: summ'$$,
  $$delete_column = 'op, gone'$$, $$primary_key = 'ts'$$);

-- Types
SELECT refusals($$ordering = doc$$, $$ordering = docs$$, $$ordering = pair$$,
  $$column_merge = 'op: sum'$$, $$column_merge = 'day: sum'$$, $$column_merge = 'doc: min'$$,
  $$column_merge = 'pair: max'$$, $$column_merge = 'hits: union'$$, $$column_merge = 'docs: union'$$,
  $$missing_column = op$$, $$delete_column = op$$, $$delete_value = 'd'$$,
  $$delete_column = hits, delete_value = 'd'$$, $$delete_column = flag, delete_value = 'drop'$$,
  $$delete_column = doc, delete_value = '1'$$);

-- Contradictions
SELECT refusals($$merge_mode = event_time$$, $$merge_mode = custom$$,
  $$payload = 'DefaultHoodieRecordPayload'$$, $$payload = 'PostgresDebeziumAvroPayload'$$,
  $$payload = 'AWSDmsAvroPayload', merge_mode = event_time, ordering = ts$$,
  $$payload = 'FirstValueAvroPayload', ordering = ts, on_tie = last$$,
  $$column_merge = 'id: max'$$, $$ordering = ts, column_merge = 'ts: max'$$,
  $$column_merge = 'twice: max'$$, $$delete_column = gone, column_merge = 'gone: max'$$,
  $$missing_column = omits, column_merge = 'omits: union'$$, $$ordering = omits, missing_column = omits$$,
  $$ordering = ts, delete_column = gone, column_merge = 'hits: sum'$$,
  $$delete_column = gone, on_tie = first$$, $$ordering = twice, partial_update = ignore_nulls$$);

-- Merge functions
CREATE FUNCTION good(t, t) RETURNS t IMMUTABLE LANGUAGE sql AS 'SELECT $2';
CREATE FUNCTION unsteady(t, t) RETURNS t STABLE LANGUAGE sql AS 'SELECT $2';
CREATE FUNCTION definer(t, t) RETURNS t IMMUTABLE SECURITY DEFINER LANGUAGE sql AS 'SELECT $2';
CREATE FUNCTION lone(t) RETURNS t IMMUTABLE LANGUAGE sql AS 'SELECT $1';
CREATE FUNCTION counts(t, t) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION many(t, t) RETURNS SETOF t IMMUTABLE LANGUAGE sql AS 'SELECT $2';
CREATE FUNCTION pairs(with_json, with_json) RETURNS with_json IMMUTABLE LANGUAGE sql AS 'SELECT $2';
CREATE FUNCTION pg_temp.brief(t, t) RETURNS t IMMUTABLE LANGUAGE sql AS 'SELECT $2';
SELECT refusals($$merge_function = nowhere$$, $$merge_function = 'a b'$$, $$merge_function = unsteady$$,
  $$merge_function = definer$$, $$merge_function = lone$$, $$merge_function = counts$$,
  $$merge_function = many$$, $$merge_function = pairs$$, $$merge_function = pg_temp.brief$$,
  $$merge_function = good, merge_mode = commit_time$$,
  $$merge_function = good, payload = 'AWSDmsAvroPayload'$$,
  $$merge_function = good, partial_update = ignore_nulls$$,
  $$merge_function = good, missing_column = omits$$,
  $$merge_function = good, column_merge = 'hits: sum'$$, $$merge_function = good, on_tie = first$$);

-- None of it changed anything.
SELECT count(*) FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'c';

-- Columns whose names give them a meaning, and generated keys
SELECT c || E'\n  ' || refusal('CREATE TEMP TABLE u ' || c || '; DROP TABLE u') FROM unnest(ARRAY[
  $$(id int PRIMARY KEY, _hoodie_is_deleted bool) USING hudimerge WITH (on_tie = first)$$,
  $$(id int PRIMARY KEY, _hoodie_is_deleted text) USING hudimerge WITH (on_tie = first)$$,
  $$(id int PRIMARY KEY, _hoodie_commit_time point) USING hudimerge$$,
  $$(_hoodie_record_key text PRIMARY KEY) USING hudimerge$$,
  $$(a text, k text GENERATED ALWAYS AS (lower(a)) STORED PRIMARY KEY) USING hudimerge$$,
  $$(a text, k text GENERATED ALWAYS AS (lower(a)) STORED PRIMARY KEY) USING hudimerge WITH (column_merge = 'a: max')$$,
  $$(id int PRIMARY KEY, ts int) WITH (ordering = ts)$$]) c;

SET client_min_messages = warning;
DROP TABLE t CASCADE;
DROP FUNCTION refusal, refusals, pairs;
DROP TYPE with_json;
