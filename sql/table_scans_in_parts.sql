-- Scans that read only a part of the delta, or read it late.

-- A delete event can bring back a value that no pending record has, so no search skips its block.
CREATE TABLE t (k int PRIMARY KEY, ts int, v text DEFAULT 'none', _hoodie_is_deleted boolean)
    USING hudimerge WITH (ordering = 'ts', partial_update = 'ignore_defaults', auto_compact = off);
CREATE INDEX ON t (v);
INSERT INTO t VALUES (1, 10, 'early'), (1, 30, 'none');
SELECT hudimerge.compact('t');
INSERT INTO t SELECT k, 20, 'other', k = 1 FROM generate_series(1, 100) k;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SELECT k, ts FROM t WHERE v = 'none';
SELECT k, ts FROM t WHERE v = 'none';
SELECT k, ts FROM t WHERE v = 'none';
SELECT count(*) AS digests FROM pg_backend_memory_contexts WHERE name = 'hudimerge digest';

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
