-- Scans that read only a part of the delta, or read it late.

CREATE TABLE t (k int PRIMARY KEY, ts int, v text DEFAULT 'none', _hoodie_is_deleted boolean)
    USING hudimerge WITH (ordering = 'ts', partial_update = 'ignore_defaults', auto_compact = off);
INSERT INTO t SELECT k, 20, 'other' FROM generate_series(1, 100) k;
SET enable_seqscan = off;
SET enable_bitmapscan = off;

-- A cursor does not see a tombstone that its transaction leaves after opening it.
BEGIN;
DELETE FROM t WHERE k = 90;
INSERT INTO t VALUES (90, 5, 'back');
DECLARE c CURSOR FOR SELECT k, ts, v FROM t WHERE k > 50 ORDER BY k;
FETCH c;
INSERT INTO t VALUES (90, 6, NULL, true);
SELECT hudimerge.compact('t') > 0 AS compacted;
MOVE 37 IN c;
FETCH 3 FROM c;
COMMIT;
DROP TABLE t;

-- Both ends of a composite key, with conditions on either column.
CREATE TABLE t (a text, b int, n int, pad text, PRIMARY KEY (a, b))
    USING hudimerge WITH (column_merge = 'pad: last', auto_compact = off);
INSERT INTO t SELECT 'k' || i % 10, i, 0 FROM generate_series(1, 1000, 2) i;
SELECT hudimerge.compact('t');
INSERT INTO t SELECT 'k' || i % 10, i, 1, repeat('x', 500) FROM generate_series(1, 1000, 3) i;
INSERT INTO t SELECT 'k' || i % 10, i, 2 FROM generate_series(1, 1000, 7) i;
SET enable_sort = off;
SELECT a, b, n FROM t ORDER BY a, b LIMIT 3;
SELECT a, b, n FROM t ORDER BY a DESC, b DESC LIMIT 3;
SELECT a, b, n FROM t WHERE a = 'k5' AND b < 100 ORDER BY b DESC LIMIT 3;
SELECT a, b, n FROM t WHERE b BETWEEN 20 AND 23 ORDER BY a DESC, b DESC;
SELECT a, b, n FROM t WHERE a > 'k0' AND b IN (4, 5, 6, 8, 991) ORDER BY a DESC;
SELECT count(*), sum(n) FROM t WHERE a BETWEEN 'k1' AND 'k9' AND b IN (4, 991);
DROP TABLE t;

-- The scans of many partitions share one allowance.
RESET ALL;
CREATE TABLE t (k int PRIMARY KEY, n int, pad text) PARTITION BY RANGE (k)
    USING hudimerge WITH (auto_compact = off);
DO $$ BEGIN
    FOR i IN 0..15 LOOP
        EXECUTE format('CREATE TABLE t%s PARTITION OF t FOR VALUES FROM (%s) TO (%s)',
                       i, i * 2000, (i + 1) * 2000);
    END LOOP;
END $$;
INSERT INTO t SELECT k, 1, repeat('x', 200) FROM generate_series(0, 31999) k;
CREATE VIEW memory AS
    SELECT sum(total_bytes) < 3 * pg_size_bytes(current_setting('work_mem')) AS within_bounds
    FROM pg_backend_memory_contexts WHERE name LIKE 'hudimerge%' AND name <> 'hudimerge batch';
SET work_mem = '2MB';
BEGIN;
DECLARE in_turn CURSOR FOR TABLE t;
MOVE ALL IN in_turn;
TABLE memory;
SET LOCAL enable_seqscan = off;
DECLARE in_order CURSOR FOR TABLE t ORDER BY k;
MOVE ALL IN in_order;
TABLE memory;
SELECT count(*), sum(k) FROM t WHERE k >= 0;
COMMIT;
RESET ALL;
DROP VIEW memory;
DROP TABLE t;

-- A run's filter is read from its pages, however little memory there is.
CREATE TABLE t (k int PRIMARY KEY) USING hudimerge WITH (auto_compact = off);
INSERT INTO t SELECT 2 * k FROM generate_series(1, 30000) k;
CREATE FUNCTION look_up(name regclass, OUT key int, OUT filtered boolean) LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE format('SELECT k FROM %s WHERE k = 1000', name) INTO key;
    EXECUTE format('EXPLAIN (ANALYZE, FORMAT json) SELECT FROM %s WHERE k = 1001', name) INTO plan;
    filtered := plan #> '{0,Plan,Plans,0,Pending Records Read}' = '0';
END $$;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET work_mem = '64kB';
SELECT * FROM look_up('t');
RESET ALL;
DROP FUNCTION look_up;
DROP TABLE t;

-- A sequential scan with much pending hashes keys of any type, wherever they are in the row.
-- Keys 1 to 600 are in the base, and 301 to 900 are pending: 900 rows, 600 of them new.
CREATE FUNCTION scan_with_key(columns text, key text, "values" text, OUT rows int, OUT new int)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE t (%s, n int, PRIMARY KEY (%s)) USING hudimerge
                    WITH (auto_compact = off)', columns, key);
    EXECUTE format('INSERT INTO t SELECT %s, n FROM generate_series(1, 600) i, abs(0) n', "values");
    PERFORM hudimerge.compact('t');
    EXECUTE format('INSERT INTO t SELECT %s, n FROM generate_series(301, 900) i, abs(1) n', "values");
    EXECUTE 'SELECT count(*), sum(n) FROM t' INTO rows, new;
    DROP TABLE t;
END $$;
SELECT columns, (SELECT s FROM scan_with_key(columns, key, "values") s) AS rows_and_new
FROM (VALUES ('k uuid', 'k', 'md5(i::text)::uuid'),
             ('b bool, k int2', 'k', 'true, -i'),
             ('x int2, k timestamp', 'k', $$nullif(n, i % 2), date '2000-01-01' + i$$),
             ('x text, k uuid', 'k', $$repeat('x', i % 5 + n), md5(i::text)::uuid$$),
             ('a int8, b int4, c uuid', 'c, a, b', $$i / 30, i % 30, md5('')::uuid$$),
             ('a int4, k numeric', 'a, k', '1, round(i, n)')) AS shapes (columns, key, "values");
DROP FUNCTION scan_with_key;

-- Many short ranges, each from its own place
CREATE TABLE t (k int PRIMARY KEY, pad text) USING hudimerge WITH (auto_compact = off);
INSERT INTO t SELECT k, repeat('x', 270) FROM generate_series(1, 1000) k;
SET enable_seqscan = off;
SELECT count(*), sum(l.k) FROM generate_series(1, 990, 10) g,
    LATERAL (SELECT k FROM t WHERE k > g ORDER BY k LIMIT 2) l;
DROP TABLE t;

-- A look at one leaf of the delta's index can show that nothing is pending.  Here a table's records
-- lie between its neighbours', and behind leaves of its own dead entries.
DO $$ BEGIN
    FOR i IN 1..3 LOOP
        EXECUTE format('CREATE TABLE t%s (k int PRIMARY KEY, n int) USING hudimerge WITH (auto_compact = off)', i);
        FOR k IN 0..39 LOOP
            EXECUTE format('INSERT INTO t%s SELECT k, 0 FROM generate_series($1 * 30 + 1, $1 * 30 + 30) k', i) USING k;
            COMMIT;
        END LOOP;
    END LOOP;
END $$;
DO $$ DECLARE
    seen int := 0;
BEGIN
    FOR key IN 1..20 LOOP
        PERFORM hudimerge.compact('t2');
        COMMIT;
        PERFORM count(*) FROM t2;
        INSERT INTO t2 VALUES (key, 1);
        COMMIT;
        seen := seen + (SELECT n FROM t2 WHERE k = key);
    END LOOP;
    RAISE NOTICE 'saw % of 20', seen;
END $$;
DROP TABLE t1, t2, t3;
