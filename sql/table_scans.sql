-- Every kind of scan merges.  Each query is checked against a heap with the same rows.
CREATE TABLE t (k bigint PRIMARY KEY, ts int, n int, word name, tags int[], p point,
                _hoodie_is_deleted boolean)
    USING hudimerge WITH (ordering = 'ts', auto_compact = off, autovacuum_enabled = off);
CREATE INDEX t_n ON t (n DESC, word);
CREATE INDEX t_partial ON t ((n * 2)) WHERE ts > 1;
CREATE INDEX t_hash ON t USING hash (word);
CREATE INDEX t_gin ON t USING gin (tags);
CREATE INDEX t_gist ON t USING gist (p);
CREATE INDEX t_brin ON t USING brin (ts);

CREATE TABLE sent (LIKE t, arrival serial);
CREATE FUNCTION send(ts int, first int, last int, step int) RETURNS void LANGUAGE sql AS $$
    WITH records AS (
        INSERT INTO t
        SELECT k, ts, nullif((k * ts) % 17, 3), 'w' || (k + ts) % 7, ARRAY[k % 5, ts + 10],
               point(k * ts, k / 1000.0), k % 11 = ts
        FROM generate_series(first, last, step) k RETURNING *)
    INSERT INTO sent SELECT * FROM records
$$;
SELECT send(2, 1, 1000, 1);

-- The base has no page yet.
BEGIN ISOLATION LEVEL SERIALIZABLE;
SET LOCAL enable_seqscan = off;
SELECT count(*) FROM t WHERE tags && ARRAY[0];
COMMIT;

SELECT hudimerge.compact('t');
VACUUM ANALYZE t;
-- Two runs, one of them late, and some loose records
SELECT send(3, 1, 1200, 3), send(1, 1, 1300, 5), send(4, 1, 1400, 70);
CREATE TABLE twin AS
    SELECT k, ts, n, word, tags, p
    FROM (SELECT DISTINCT ON (k) * FROM sent ORDER BY k, ts DESC) last WHERE NOT _hoodie_is_deleted;

-- The kinds of scan in the plan, and whether the rows are the twin's, in the same order.
CREATE FUNCTION try(query text, OUT scans text, OUT rows int, OUT same boolean) LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
    got text[];
    want text[];
BEGIN
    EXECUTE 'EXPLAIN (FORMAT json) ' || replace(query, '@', 't') INTO plan;
    SELECT string_agg(DISTINCT node #>> '{}', ', ') INTO scans
    FROM jsonb_path_query(plan, 'strict $.**."Node Type"') node
    WHERE node #>> '{}' ~ 'Scan|Join|Loop|Gather' AND node #>> '{}' !~ 'Custom|Bitmap Index';
    EXECUTE format('SELECT ARRAY(SELECT q::text FROM (%s) q)', replace(query, '@', 't')) INTO got;
    EXECUTE format('SELECT ARRAY(SELECT q::text FROM (%s) q)', replace(query, '@', 'twin')) INTO want;
    rows := cardinality(got);
    same := got = want;
END $$;

SET enable_indexscan = off;
SET enable_bitmapscan = off;
SELECT * FROM try('SELECT k, ts FROM @ ORDER BY k');
SELECT * FROM try('SELECT k FROM @ TABLESAMPLE system (100) ORDER BY k');
SELECT * FROM try('SELECT k FROM @ TABLESAMPLE bernoulli (100) ORDER BY k');
SELECT * FROM try('SELECT k FROM @ WHERE ctid = ANY (ARRAY(SELECT ctid FROM @ WHERE n = 5)) ORDER BY k');
SET enable_seqscan = off;
SELECT * FROM try($$SELECT k FROM @ WHERE ctid > '(0,0)' ORDER BY k$$);

SET enable_bitmapscan = on;
SELECT * FROM try('SELECT k FROM @ WHERE k = 1 OR k = 1198 OR n = 7 ORDER BY k');
SELECT * FROM try('SELECT k FROM @ WHERE tags && ARRAY[14] ORDER BY k');
SELECT * FROM try('SELECT count(*) FROM @ WHERE ts = 3');

SET enable_bitmapscan = off;
SET enable_indexscan = on;
SET enable_sort = off;
SELECT * FROM try('SELECT k, ts FROM @ WHERE k = 71');
SELECT * FROM try('SELECT k, ts FROM @ WHERE k IN (1198, 3, 4, 4, 14, 5000) ORDER BY k');
SELECT * FROM try('SELECT k FROM @ WHERE k BETWEEN 990 AND 1100 ORDER BY k DESC');
SELECT * FROM try('SELECT min(k), max(k) FROM @');
SELECT * FROM try('SELECT n, word FROM @ ORDER BY n DESC, word');
SELECT * FROM try($$SELECT n, word FROM @ WHERE (n, word) < (4, 'w3') AND n > 1 ORDER BY n, word DESC$$);
SELECT * FROM try('SELECT count(*), sum(k) FROM @ WHERE n IS NULL');
SELECT * FROM try('SELECT count(*), sum(k) FROM @ WHERE n * 2 = 8 AND ts > 1');
SELECT * FROM try($$SELECT count(*), sum(k) FROM @ WHERE word = 'w2'$$);
SELECT * FROM try($$SELECT k FROM @ ORDER BY p <-> '(1500.1,0)' LIMIT 50$$);
SELECT * FROM try($$SELECT p FROM @ ORDER BY p <-> '(1500.1,0)' LIMIT 50$$);

SET enable_hashjoin = off;
SET enable_material = off;
SET enable_nestloop = off;
SELECT * FROM try('SELECT count(*), sum(a.k * b.k) FROM @ a JOIN @ b ON a.n = b.n');
SET enable_nestloop = on;
SET enable_mergejoin = off;
SELECT * FROM try('SELECT count(*), sum(b.ts) FROM @ a JOIN @ b ON b.k = a.k + a.n');
RESET ALL;

SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET enable_indexonlyscan = off;
SELECT * FROM try('SELECT count(*), sum(k * ts) FROM @');
SET min_parallel_index_scan_size = 0;
SET enable_seqscan = off;
SET enable_indexscan = off;
SELECT same FROM try('SELECT count(*), sum(k * ts) FROM @ WHERE k > 0');
RESET ALL;

-- A condition never meets a superseded row: key 4 has ts 2 in the base.
SELECT 1 / (ts - 2) AS one FROM t WHERE k = 4 AND 1 / (ts - 2) = 1;

-- Backward is the reverse of forward, even where the index does not return its entries in order.
CREATE FUNCTION reverses(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    c refcursor;
    entry text;
    there text[];
    back text[];
BEGIN
    OPEN c SCROLL FOR EXECUTE query;
    LOOP
        FETCH c INTO entry;
        EXIT WHEN NOT FOUND;
        there := there || entry;
    END LOOP;
    LOOP
        FETCH PRIOR FROM c INTO entry;
        EXIT WHEN NOT FOUND;
        back := entry || back;
    END LOOP;
    RETURN format('rows: %s, reversed: %s', cardinality(there), there = back);
END $$;
SELECT reverses('SELECT k FROM t');
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SELECT reverses($$SELECT n || word FROM t WHERE n > 10 AND word IN ('w1', 'w5')$$);
RESET ALL;

-- A scan that fails leaves no overlay behind.
BEGIN;
DO $$ BEGIN
    FOR i IN 1..20 LOOP
        BEGIN
            PERFORM send(1, 1, 1, 1);
            PERFORM 1 / (ts - ts) FROM t ORDER BY k;
        EXCEPTION WHEN division_by_zero THEN
        END;
    END LOOP;
END $$;
SELECT count(*) <= 3 AS few FROM pg_backend_memory_contexts WHERE name = 'hudimerge overlay';
COMMIT;

-- A cached plan is right whether or not anything is pending.
SET plan_cache_mode = force_generic_plan;
PREPARE lookup (int) AS SELECT ts FROM t WHERE k = $1;
SELECT hudimerge.compact('t');
EXECUTE lookup(2000);
SELECT send(5, 2000, 2000, 1);
EXECUTE lookup(2000);

-- The indexes are wrapped again after their cache entries are rebuilt.
REINDEX TABLE t;
ALTER INDEX t_pkey SET (fillfactor = 80);
SELECT send(6, 2000, 2000, 1);
EXECUTE lookup(2000);
SELECT * FROM hudimerge.verify('t');

RESET ALL;
DROP FUNCTION send, try, reverses;
DROP TABLE t, twin, sent;
