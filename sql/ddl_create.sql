-- The ways to create a hudimerge table
CREATE SCHEMA created;
SET search_path = created;
CREATE VIEW rules AS
SELECT c.oid::regclass::text AS name, amname, o ->> 'primary_key' AS key, o ->> 'ordering' AS ordering,
       o ->> 'table_type' AS type,
       EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND conname = 'hudimerge_rule') AS marker
FROM pg_class c LEFT JOIN pg_am a ON a.oid = relam, hudimerge.options(c.oid) o
WHERE relnamespace::regnamespace::text LIKE 'created%' AND relkind IN ('r', 'm', 'p')
ORDER BY c.oid::regclass::text COLLATE "C";

CREATE TABLE base (id int, ts int, note text) USING hudimerge WITH (primary_key = id, ordering = ts);
\d base

-- Keys that will not merge anything
CREATE TABLE keyless (id int) USING hudimerge;
INSERT INTO keyless VALUES (1), (1);
TABLE keyless;
CREATE TABLE by_serial (id bigserial PRIMARY KEY) USING hudimerge;
CREATE TABLE by_identity (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY) USING hudimerge;
DROP TABLE keyless, by_serial, by_identity;

-- Refused
CREATE TABLE no (id int PRIMARY KEY DEFERRABLE) USING hudimerge;
CREATE TABLE no (id int PRIMARY KEY, b int) USING hudimerge WITH (primary_key = b);
CREATE MATERIALIZED VIEW no USING hudimerge AS SELECT 1;

-- IF NOT EXISTS leaves the table that is there alone, even one made by the same transaction.
BEGIN;
CREATE TABLE IF NOT EXISTS once (id int PRIMARY KEY, ts int) USING hudimerge WITH (type = cow);
CREATE TABLE IF NOT EXISTS once (id int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = ts);
CREATE TABLE IF NOT EXISTS once USING hudimerge WITH (ordering = ts) AS SELECT 1 AS ts;
COMMIT;
CREATE TABLE once (id int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = ts);

-- LIKE takes the rule along with the constraints, if the new table can use it.
CREATE TABLE like_all (LIKE base INCLUDING ALL) USING hudimerge WITH (type = cow);
CREATE TABLE like_columns (LIKE base) USING hudimerge WITH (primary_key = ID);
CREATE TABLE like_heap (LIKE base INCLUDING ALL);
CREATE TABLE like_partitioned (LIKE base INCLUDING ALL) PARTITION BY HASH (id);

CREATE TYPE shape AS (id int, ts int);
CREATE TABLE typed OF shape USING hudimerge WITH (primary_key = id, ordering = ts);
CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = ts);

CREATE SCHEMA created_too
  CREATE TABLE base (id int PRIMARY KEY, at int) USING hudimerge WITH (ordering = at)
  CREATE TABLE parent (id int PRIMARY KEY, at int) PARTITION BY LIST (id) USING hudimerge WITH (ordering = at)
  CREATE TABLE child PARTITION OF parent DEFAULT
  CREATE TABLE heap (id int REFERENCES created_too.base);

-- The default access method does not reach a materialized view, or a partitioned table without options.
SET default_table_access_method = hudimerge;
CREATE TABLE default_table (id int PRIMARY KEY, ts int) WITH (ordering = ts);
CREATE TABLE default_heap (id int) USING heap;
CREATE MATERIALIZED VIEW default_view AS SELECT 1;
CREATE TABLE default_parent (id int PRIMARY KEY) PARTITION BY LIST (id);
CREATE TABLE default_parent_options (id int PRIMARY KEY) PARTITION BY LIST (id) WITH (type = cow);
SELECT 1 AS id INTO default_into;
RESET default_table_access_method;
TABLE rules;

-- A temporary table hides a permanent one of its name, and neither gets the other's options.
CREATE TEMP TABLE twin (id int PRIMARY KEY, a int, b int) USING hudimerge WITH (ordering = a);
CREATE TABLE twin (id int PRIMARY KEY, a int, b int) USING hudimerge WITH (ordering = b);
SELECT hudimerge.options('pg_temp.twin') ->> 'ordering' AS temporary,
       hudimerge.options('created.twin') ->> 'ordering' AS permanent;
DROP TABLE pg_temp.twin;

-- A cached statement keeps its options, and one that fails leaves nothing behind.
CREATE FUNCTION latest(n int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
  result int;
BEGIN
  BEGIN
    CREATE TABLE scratch (id int PRIMARY KEY) USING hudimerge WITH (ordering = ts);
  EXCEPTION WHEN undefined_column THEN
    CREATE TABLE scratch USING hudimerge WITH (primary_key = id, ordering = ts)
      AS SELECT 1 AS id, generate_series(n, 1, -1) AS ts;
  END;
  ALTER TABLE scratch SET (type = cow, fillfactor = 50);
  SELECT ts INTO STRICT result FROM scratch WHERE hudimerge.options('scratch') ->> 'table_type' = 'cow';
  DROP TABLE scratch;
  RETURN result;
END $$;
SELECT latest(n) FROM generate_series(2, 4) n;

-- The first statement of a session, and of one that replicates
\c
CREATE TABLE created.first (id int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = ts);
SET search_path = created;
SET session_replication_role = replica;
ALTER TABLE first SET (type = cow);
RESET session_replication_role;
SELECT * FROM rules WHERE name = 'first';

-- CREATE TABLE AS sends its rows as records, in order.
CREATE TABLE loaded (id, ts, gone, body) USING hudimerge
  WITH (primary_key = id, ordering = ts, delete_column = gone) AS
VALUES (1, 2, false, (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 1000) n)),
       (1, 1, false, 'late'), (2, 5, false, 'tie'), (2, 5, false, 'later'), (3, 9, true, NULL);
INSERT INTO loaded VALUES (3, 8, false, 'stays deleted');
SELECT id, ts, length(body), right(body, 5) FROM loaded ORDER BY id;
SET work_mem = '64kB';
CREATE TABLE counted USING hudimerge WITH (primary_key = id, column_merge = 'n: sum') AS
SELECT g % 3 AS id, 1 AS n FROM generate_series(1, 30000) g;
RESET work_mem;
SELECT * FROM counted ORDER BY id;
PREPARE pairs (int) AS SELECT $1 AS id, g FROM generate_series(1, 3) g;
CREATE TABLE executed USING hudimerge WITH (primary_key = id) AS EXECUTE pairs (7);
CREATE TABLE empty USING hudimerge WITH (primary_key = id) AS TABLE executed WITH NO DATA;
TABLE executed UNION ALL TABLE empty;
CREATE TABLE no USING hudimerge WITH (primary_key = id) AS SELECT NULL::int AS id;

SET client_min_messages = warning;
DROP SCHEMA created, created_too CASCADE;
