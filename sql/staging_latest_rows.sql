-- The LatestRows plan for event_time_agg and commit_time_agg
CREATE TABLE events (n int PRIMARY KEY, id int, ts bigint, note text);
INSERT INTO events VALUES
  (1, 1, 3, 'newest'), (2, 1, 2, 'late'), (3, 2, 5, 'tied first'), (4, 2, 5, 'tied last'),
  (5, NULL, 1, 'older'), (6, NULL, 9, NULL);

-- The first statement of a session finds it, though nothing has loaded the library.
\c
EXPLAIN (COSTS OFF, VERBOSE)
SELECT id, hudimerge.event_time_agg(e, ts) FROM events e GROUP BY id;

SET enable_sort = off;
SET jit = off;
CREATE FUNCTION plan_of(query text, options text DEFAULT 'FORMAT JSON') RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE plan jsonb;
BEGIN
  EXECUTE format('EXPLAIN (%s) %s', options, query) INTO plan;
  RETURN jsonb_path_query_first(plan, 'strict $.** ? (@."Custom Plan Provider" == "LatestRows")');
END $$;

CREATE VIEW latest AS
SELECT id, hudimerge.event_time_agg(e, ts) AS whole, hudimerge.event_time_agg(note, ts) AS note
FROM events e GROUP BY id;
SELECT plan_of('TABLE latest') IS NOT NULL AS offered;
TABLE latest ORDER BY id;
SELECT id, hudimerge.commit_time_agg(note) FROM events
GROUP BY id HAVING hudimerge.commit_time_agg(ts) > 2 ORDER BY id;

SET hudimerge.enable_latest_rows = off;
SELECT plan_of('TABLE latest') IS NOT NULL AS offered;
RESET hudimerge.enable_latest_rows;

-- What keeps the ordinary plan
CREATE AGGREGATE event_time_agg(bigint) (SFUNC = int8pl, STYPE = bigint);
SELECT outputs, keys,
       plan_of(format('SELECT %s FROM events e GROUP BY %s',
                      replace(outputs, 'agg', 'hudimerge.event_time_agg'), keys)) IS NOT NULL AS offered
FROM (VALUES ('agg(n, ts)', 'id, note'),
             ('agg(n, ts), count(*)', 'id'),
             ('agg(n, ts), agg(n, -ts)', 'id'),
             ('agg(n, ts) FILTER (WHERE n > 1)', 'id'),
             ('agg(n, ts ORDER BY n)', 'id'),
             ('agg(DISTINCT n, ts)', 'id'),
             ('agg(random(), random())', 'id'),
             ('agg((SELECT n), ts)', 'id'),
             ('agg(n, point(n, n))', 'id'),
             ('agg(n, ts), grouping(id)', 'id'),
             ('agg(n, ts), note', 'n'),
             ('agg(n, ts)', 'ROLLUP (id)'),
             ('agg(n, ts)', 'id::numeric'),
             ('agg(n, ts)', 'note::bpchar'),
             ('agg(n, ts)', 'generate_series(1, n)')) v (outputs, keys);
SELECT plan_of('SELECT public.event_time_agg(ts) FROM events GROUP BY id') IS NOT NULL AS offered;
SELECT plan_of('WITH c AS MATERIALIZED (SELECT ROW(id, ts) AS r FROM events)
                SELECT hudimerge.event_time_agg(1, (r).f2) FROM c GROUP BY (r).f1',
               'VERBOSE, FORMAT JSON') IS NOT NULL AS offered;

-- A row that loses still raises its errors.
SELECT hudimerge.event_time_agg(note, n, nullif(ts, 3)) FROM events GROUP BY id;
SELECT hudimerge.event_time_agg(ROW(1 / (ts - 2)), ts) FROM events GROUP BY id;

-- Rescans, and cursors
SELECT upto, g.* FROM generate_series(2, 4) upto,
  LATERAL (SELECT id, hudimerge.event_time_agg(note, ts) FROM events WHERE n <= upto GROUP BY id) g
ORDER BY 1, 2;
BEGIN;
DECLARE c SCROLL CURSOR WITH HOLD FOR SELECT whole FROM latest WHERE id = 2 OR id = 7;
FETCH ALL c;
FETCH BACKWARD c;
COMMIT;
FETCH FIRST c;
CLOSE c;

-- In a correlated subquery of an UPDATE
CREATE TABLE totals AS SELECT 4 AS upto, 0::bigint AS total;
UPDATE totals SET total = (SELECT sum(ts) FROM (
  SELECT hudimerge.event_time_agg(ts, n) AS ts FROM events WHERE n <= upto GROUP BY id) g)
RETURNING *;

-- Rights
CREATE ROLE regress_latest_reader;
GRANT SELECT (id, ts, note) ON events TO regress_latest_reader;
ALTER TABLE events ENABLE ROW LEVEL SECURITY;
CREATE POLICY even ON events USING (n % 2 = 0);
SET ROLE regress_latest_reader;
SELECT hudimerge.event_time_agg(e, ts) FROM events e GROUP BY id;
PREPARE notes AS SELECT hudimerge.event_time_agg(note, ts) FROM events GROUP BY id ORDER BY 1;
SELECT plan_of('EXECUTE notes') IS NOT NULL AS offered;
EXECUTE notes;
RESET ROLE;
BEGIN;
REVOKE EXECUTE ON FUNCTION hudimerge.event_time_agg FROM PUBLIC;
SET LOCAL ROLE regress_latest_reader;
EXECUTE notes;
ROLLBACK;

-- Columns that were dropped, and added with and without a default
DROP VIEW latest;
PREPARE whole AS SELECT hudimerge.event_time_agg(e, ts) FROM events e GROUP BY id ORDER BY 1;
ALTER TABLE events ADD plain int;
EXECUTE whole;
ALTER TABLE events ADD filled int DEFAULT 7;
EXECUTE whole;
ALTER TABLE events DROP note;
EXECUTE whole;

-- A whole row outlives the table that held its values out of line.
CREATE TABLE bulky (id int, ts int, body text);
ALTER TABLE bulky ALTER body SET STORAGE EXTERNAL;
INSERT INTO bulky VALUES (1, 2, repeat('x', 10000)), (1, 1, 'late'), (2, 1, 'short');
CREATE VIEW latest AS SELECT hudimerge.event_time_agg(b, ts) AS whole FROM bulky b GROUP BY id;
SELECT plan_of('TABLE latest') IS NOT NULL AS offered;
CREATE TABLE kept AS TABLE latest;
-- ... and has the columns added since its view was made.
ALTER TABLE bulky ADD added int;
UPDATE bulky SET added = id * 10;
SELECT (whole).id, (whole).added FROM latest ORDER BY 1;
TRUNCATE bulky;
SELECT (whole).id, length((whole).body), right((whole).body, 5) FROM kept ORDER BY 1;
DROP VIEW latest;
DROP TABLE kept, bulky;

-- Batches that spill again keep the ties' order, and the memory limit holds while winners grow.
CREATE TABLE many AS
SELECT n, n % 5000 AS id, n % 3 AS ts, repeat('x', n / 50) AS pad FROM generate_series(1, 30000) n;
SET work_mem = '64kB';
CREATE VIEW latest AS SELECT (hudimerge.event_time_agg(m, ts)).* FROM many m GROUP BY id;
SELECT (plan -> 'Spilled Batches')::int > 16 AS spilled_twice,
       (plan -> 'Peak Memory Usage')::int < 192 AS within_limit
FROM plan_of('TABLE latest', 'ANALYZE, FORMAT JSON') plan;
SELECT count(*) AS groups, count(*) FILTER (WHERE l IS DISTINCT FROM d) AS wrong
FROM latest l
FULL JOIN (SELECT DISTINCT ON (id) * FROM many ORDER BY id, ts DESC, n DESC) d USING (id);
SELECT count(*) FROM (TABLE latest LIMIT 1) stopped_early;
RESET work_mem;

-- In a parallel worker
SELECT FROM pg_settings, set_config(name, 'on', false)
WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
EXPLAIN (COSTS OFF) SELECT count(pad), sum(n) FROM latest;
SELECT count(pad), sum(n) FROM latest;
RESET ALL;

DROP VIEW latest;
DROP TABLE events, totals, many;
DROP FUNCTION plan_of;
DROP AGGREGATE event_time_agg(bigint);
DROP ROLE regress_latest_reader;
