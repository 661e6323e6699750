-- Searches of runs by another index.
SET enable_seqscan = off;
SET enable_bitmapscan = off;

-- Row i has the given value, and is pending.  Returns the rows found, and whether the search
-- gets by without reading all the records.
CREATE FUNCTION search(type text, value text, index text, condition text,
                       OUT rows int[], OUT used_part bool) LANGUAGE plpgsql AS $$
DECLARE
    query text := 'SELECT i FROM t WHERE ' || condition;
    plan jsonb;
BEGIN
    EXECUTE format('CREATE TABLE t (i int PRIMARY KEY, v %s) USING hudimerge WITH (auto_compact = off)', type);
    EXECUTE format('CREATE INDEX ON t (%s)', index);
    EXECUTE format('INSERT INTO t SELECT i, CASE WHEN i %% 10 <> 9 THEN %s END
                    FROM generate_series(1, 2000) i', value);
    EXECUTE format('SELECT array_agg(i ORDER BY i) FROM (%s) s', query) INTO rows;
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT json) ' || query INTO plan;
    used_part := (plan #> '{0,Plan,Plans,0,Pending Records Read}')::int < 2000;
    DROP TABLE t;
END $$;
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE pair AS (a int, b numeric);

-- Equality, even where equal values differ in their bytes.
SELECT type, condition, s.*
FROM (VALUES ('int4', 'i % 1000', 'v', 'v = 7'),
             ('int4', 'i', 'v DESC', 'v = 7::int8'),
             ('int2', 'i', 'v', 'v = 65543'),
             ('int8', '-i', 'v, i', 'v IN (-7, NULL, -9, -8)'),
             ('positive', 'i', 'v', 'v = 7'),
             ('varchar', 'i', 'v', $$v = '7'$$),
             ('text', $$repeat(i::text, 900)$$, 'v', $$v = repeat('1234', 900)$$),
             ('char(9)', 'i', 'v', $$v = '7 '$$),
             ('numeric', 'i', 'v', 'v = 7.00'),
             ('float8', 'i - 7', 'v', $$v = '-0'$$),
             ('interval', $$i * interval '1 day'$$, 'v', $$v = '1 month'$$),
             ('numeric[]', 'ARRAY[i]', 'v', $$v = '{7.0}'$$),
             ('pair', '(i, 1)::pair', 'v', 'v = (7, 1.0)::pair'),
             ('jsonb', 'to_jsonb(i)', 'v', $$v = '7.0'$$)) AS c (type, value, index, condition),
     search(type, value, index, condition) s;

-- Ranges, later columns, other types and expressions.
SELECT type, condition, s.*
FROM (VALUES ('int4', 'i', 'v', 'v BETWEEN 7 AND 10'),
             ('int4', 'i % 1000', 'v, i', 'v = 7 AND i > 7'),
             ('date', $$date '2000-01-01' + i$$, 'v', $$v = timestamp '2000-01-08'$$),
             ('int4', 'i', '(-v)', '-v = -7'),
             ('name', 'i', 'v', $$v = '7'$$),
             ('int4', 'i', 'v NULLS FIRST, i', 'v IS NULL AND i < 20'),
             ('money', 'i', 'v', 'v = 7::money'),
             ('money[]', 'ARRAY[i::money]', 'v', 'v = ARRAY[7::money]'),
             ('pair', '(7, round(1, i % 1000))::pair', 'v record_image_ops', 'v *= (7, 1.0)::pair'))
         AS c (type, value, index, condition),
     search(type, value, index, condition) s;
DROP FUNCTION search;
DROP DOMAIN positive;
DROP TYPE pair;

-- A delete event can bring back a value that no pending record has, so its run has no part.
CREATE TABLE t (k int PRIMARY KEY, ts int, v text DEFAULT 'none', _hoodie_is_deleted boolean)
    USING hudimerge WITH (ordering = 'ts', partial_update = 'ignore_defaults', auto_compact = off);
CREATE INDEX ON t (v);
INSERT INTO t VALUES (1, 10, 'early'), (1, 30, 'none');
SELECT hudimerge.compact('t');
INSERT INTO t SELECT k, 20, 'other', k = 1 FROM generate_series(1, 300) k;
SELECT k, ts FROM t WHERE v = 'none';
SELECT k, ts FROM t WHERE v < 'o';
DROP TABLE t;

-- A run from before an index, or from before a REINDEX, is read whole.
CREATE TABLE t (k int PRIMARY KEY, v int) USING hudimerge WITH (auto_compact = off);
INSERT INTO t SELECT k, -k FROM generate_series(1, 1000) k;
CREATE INDEX t_v ON t (v) WHERE k % 2 = 0;
INSERT INTO t SELECT k, -k - 1 FROM generate_series(501, 1500) k;
SELECT * FROM t WHERE k % 2 = 0 AND v BETWEEN -504 AND -497 ORDER BY v DESC;
REINDEX INDEX t_v;
SELECT * FROM t WHERE k % 2 = 0 AND v BETWEEN -504 AND -497 ORDER BY v;
DROP TABLE t;
