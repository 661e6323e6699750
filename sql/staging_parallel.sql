-- merge_agg runs in parallel where its rule allows, and gives the rows of a serial plan.
CREATE SCHEMA parallel;
SET search_path = parallel;

-- Within a key, ts and price_at have no ties, and tied has many.
CREATE TABLE s (n int, id int, ts int, tied int, price_at int, city text, price int, amount numeric,
                tags int[], gone boolean, missing text[]) PARTITION BY HASH (n);
CREATE TABLE s0 PARTITION OF s FOR VALUES WITH (MODULUS 3, REMAINDER 0);
CREATE TABLE s1 PARTITION OF s FOR VALUES WITH (MODULUS 3, REMAINDER 1);
CREATE TABLE s2 PARTITION OF s FOR VALUES WITH (MODULUS 3, REMAINDER 2);
INSERT INTO s
SELECT n, floor(sqrt(n * 37 % 3001)), n * 1103 % 3001, n * 13 % 7 / 3, n * 701 % 3001,
       CASE WHEN n * 17 % 11 < 3 THEN 'city ' || n END, nullif(n % 5, 0), n / 4.0, ARRAY[n % 97, n % 3],
       n * 29 % 13 = 0, CASE WHEN n % 4 > 0 THEN '{price}'::text[] END
FROM generate_series(1, 3000) n;
ANALYZE s;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET max_parallel_workers_per_gather = 2;

CREATE FUNCTION plan_of(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  plan text;
BEGIN
  EXECUTE 'EXPLAIN (FORMAT YAML) ' || query INTO plan;
  RETURN CASE WHEN plan ~ '"Partial"' THEN 'partial' WHEN plan ~ 'Gather' THEN 'gathered' ELSE 'serial' END;
END $$;

-- A partitionwise plan combines three states for each key, however many workers start.
CREATE FUNCTION compare(options jsonb, OUT plan text, OUT same boolean) LANGUAGE plpgsql
SET enable_partitionwise_aggregate = off SET max_parallel_workers_per_gather = 2 AS $$
DECLARE
  query text := format('SELECT array_agg(m::text ORDER BY id)
    FROM (SELECT id, hudimerge.merge_agg(s, %L) AS m FROM s GROUP BY id) g', options);
  by_workers text[];
  by_partitions text[];
  serial text[];
BEGIN
  plan := plan_of(query);
  EXECUTE query INTO by_workers;
  SET LOCAL enable_partitionwise_aggregate = on;
  EXECUTE query INTO by_partitions;
  SET LOCAL enable_partitionwise_aggregate = off;
  SET LOCAL max_parallel_workers_per_gather = 0;
  EXECUTE query INTO serial;
  same := by_workers = serial AND (plan = 'serial' OR by_partitions = serial)
          AND cardinality(array_remove(serial, NULL)) > 20;
END $$;

CREATE FUNCTION newer(a s, b s) RETURNS s IMMUTABLE RETURN CASE WHEN b.ts > a.ts THEN b ELSE a END;
\pset format unaligned
SELECT plan, same, options FROM unnest(ARRAY[
  '{"ordering": "ts"}',
  '{"ordering": "ts desc", "delete_column": "gone", "on_tie": "first"}',
  '{"ordering": "ts", "delete_column": "gone", "partial_update": "ignore_nulls"}',
  '{"ordering": "ts", "delete_column": "gone", "missing_column": "missing"}',
  '{"ordering": "ts", "partial_update": "ignore_defaults"}',
  '{"ordering": "ts", "column_merge": "amount: sum, price: max, tags: union"}',
  '{"ordering": "ts", "column_merge": "amount: sum, city: first, tags: union", "partial_update": "ignore_nulls"}',
  '{"arrival": "n"}',
  '{"arrival": "n", "delete_column": "gone", "partial_update": "ignore_nulls"}',
  '{"arrival": "n", "column_merge": "amount: sum, city: last, price: min"}',
  '{"arrival": "n", "ordering": "tied", "delete_column": "gone", "partial_update": "ignore_nulls"}',
  '{"arrival": "n", "ordering": "tied", "on_tie": "first", "column_merge": "tags: union, city: first"}',
  '{"ordering": "ts", "column_groups": "price_at: price, city"}',
  '{"ordering": "ts", "column_groups": "price_at: price", "column_merge": "amount: sum, city: last"}',
  '{"arrival": "n", "ordering": "ts", "insert_only": "city", "column_groups": "tied: price"}',
  '{}',
  '{"ordering": "ts", "insert_only": "city"}',
  '{"arrival": "n", "delete_column": "gone", "insert_only": "city"}',
  '{"arrival": "n", "delete_column": "gone", "column_merge": "amount: sum"}',
  '{"arrival": "n", "column_merge": "n: max"}',
  '{"arrival": "n", "merge_function": "newer"}']::jsonb[]) options, compare(options);
\pset format aligned

-- A delete event that is read last can make a record count that had lost to its neighbours.
SELECT hudimerge.merge_agg(v, '{"arrival": "n", "delete_column": "gone", "insert_only": "created"}')
FROM (SELECT n, n AS created, n = 5 AS gone FROM generate_series(1, 40) n ORDER BY n = 5, n) v;

-- A row that ties with a delete event, and outlives it, also does so in a partial state.
CREATE TABLE tie (id int, ts int, gone boolean) WITH (parallel_workers = 1);
INSERT INTO tie VALUES (1, 1, true), (1, 1, false), (2, 1, false), (2, 1, true);
CREATE VIEW ties AS
SELECT id, hudimerge.merge_agg(tie, '{"ordering": "ts", "delete_column": "gone"}') AS last,
       hudimerge.merge_agg(tie, '{"ordering": "ts", "delete_column": "gone", "on_tie": "first"}') AS first
FROM tie GROUP BY id;
SELECT plan_of('TABLE ties');
SELECT * FROM ties ORDER BY id;

-- Where the call may be, and what its arguments may be
SELECT plan_of(query), query FROM unnest(ARRAY[
  $$SELECT hudimerge.merge_agg(s, '{}' ORDER BY n) FROM s WHERE city ~ '7'$$,
  $$SELECT hudimerge.merge_agg(v, '{"ordering": "ts"}') FROM (SELECT ts, city FROM s) v$$,
  $$SELECT (SELECT hudimerge.merge_agg(ROW(ts, city), '{"ordering": "f1"}') FROM s)$$,
  $$SELECT hudimerge.merge_agg(s, jsonb_build_object('ordering', city)) FROM s$$,
  $$SELECT hudimerge.merge_agg(s, '{"ordering": "no_such_column"}') FROM s$$]) query;
SELECT hudimerge.merge_agg(v, '{"ordering": "ts", "partial_update": "ignore_nulls"}') FROM (SELECT ts, city FROM s) v;
PREPARE merged (jsonb) AS SELECT hudimerge.merge_agg(s, $1) FROM s;
SELECT plan_of($$EXECUTE merged('{"ordering": "ts"}')$$) AS event_time, plan_of($$EXECUTE merged('{}')$$) AS commit_time;

-- Bad options are an error only once there is a row.
SELECT hudimerge.merge_agg(s, '{"ordering": "no_such_column"}') FROM s WHERE n < 0;
SELECT hudimerge.merge_agg(s, '{"ordering": "no_such_column"}') FROM s;
SET max_parallel_workers_per_gather = 0;
SELECT hudimerge.parallel_merge_agg(s, '{"merge_function": "newer"}') FROM s;

SET client_min_messages = warning;
DROP SCHEMA parallel CASCADE;
