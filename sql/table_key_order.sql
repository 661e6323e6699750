-- Batches are sorted, and runs merged, in the order of the primary key, whatever its types.
-- Keys 1 to 600 are sent in seven scattered batches, and a few singly.  "sent" has the last of each.
CREATE FUNCTION check_order(columns text, key text, "values" text, table_type text,
                            OUT rows int, OUT forward bool, OUT backward bool, OUT compacted bool)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    same text := 'SELECT ARRAY(SELECT n FROM t ORDER BY %1$s) = ARRAY(SELECT n FROM sent ORDER BY %1$s)';
    send text := format('INSERT INTO t SELECT %s, i * 10 + $1 FROM generate_series(1, 600) i
                         WHERE i %% $2 = 0 ORDER BY i * 7919 %% 601', "values");
BEGIN
    EXECUTE format('CREATE TABLE t (%s, n int, PRIMARY KEY (%s)) USING hudimerge
                    WITH (auto_compact = off, table_type = %L)', columns, key, table_type);
    FOR round IN 1..7 LOOP
        EXECUTE send USING round, round;
    END LOOP;
    EXECUTE send USING 8, 97;
    EXECUTE format('CREATE TABLE sent (%s, n int)', columns);
    EXECUTE format('INSERT INTO sent
                    SELECT %s, i * 10 + CASE WHEN i %% 97 = 0 THEN 8 ELSE
                        (SELECT max(r) FROM generate_series(1, 7) r WHERE i %% r = 0) END
                    FROM generate_series(1, 600) i', "values");

    EXECUTE format(same, key) INTO forward;
    EXECUTE format(same, replace(key, ',', ' DESC,') || ' DESC') INTO backward;
    PERFORM hudimerge.compact('t');
    EXECUTE format(same, key) INTO compacted;
    SELECT count(*) INTO rows FROM t;
    DROP TABLE t, sent;
END $$;
SELECT columns, check_order(columns, key, "values", 'mor') AS mor,
       check_order(columns, key, "values", 'cow') AS cow
FROM (VALUES ('k int2', 'k', '(i - 300) * 100'),
             ('k int8', 'k', $$CASE i WHEN 1 THEN '-9223372036854775808' WHEN 2 THEN 9223372036854775807
                                      ELSE i - 300 END$$),
             ('k date', 'k', $$CASE i WHEN 6 THEN 'infinity' ELSE date '1999-06-01' + i END$$),
             ('k uuid', 'k', 'md5(i::text)::uuid'),
             ('k uuid', 'k', $$(repeat('f', 16) || left(md5(i::text), 16))::uuid$$),
             ('a int4, b int4', 'a, b', 'i % 3 - 1, 300 - i'),
             ('a int4, b uuid', 'a, b', $$-(i % 2), (repeat('0', 16) || left(md5(i::text), 16))::uuid$$),
             ('a uuid, b int4', 'a, b', 'md5((i % 3)::text)::uuid, -i'),
             ('a int2, b int2, c int2', 'a, b, c', 'i % 2, i % 3, -i'),
             ('a int4, b text', 'a, b', 'i % 2, i::text'),
             ('a text, b int4', 'b, a', 'i::text, i % 5'),
             ('k text COLLATE "C"', 'k', $$'a long common start ' || i$$),
             ('k numeric', 'k', '(i - 300) / 7.0'),
             ('k float8', 'k', $$CASE i WHEN 6 THEN 'NaN' ELSE (i - 300) / 8::float8 END$$),
             ('k interval', 'k', $$(i - 300) * interval '1 hour'$$)) AS shapes (columns, key, "values");
DROP FUNCTION check_order;

-- Long keys make a btree of many levels, whose leaves split as the batches go through them.
CREATE TABLE keys AS
    SELECT lpad(i::text, 5, '0') || pad AS k, i, 1 AS n
    FROM generate_series(1, 6000) i, (SELECT string_agg(md5(j::text), '') FROM generate_series(1, 15) j) p (pad);
CREATE TABLE mor (k text COLLATE "C" PRIMARY KEY, i int, n numeric) USING hudimerge
    WITH (column_merge = 'n: sum', auto_compact = off);
CREATE TABLE cow (k text COLLATE "C" PRIMARY KEY, i int, n numeric) USING hudimerge
    WITH (column_merge = 'n: sum', table_type = 'cow');
CREATE PROCEDURE send(step int) LANGUAGE sql AS $$
    INSERT INTO mor SELECT * FROM keys WHERE i % step = 0;
    INSERT INTO cow SELECT * FROM keys WHERE i % step = 0;
$$;
CALL send(2);
SELECT hudimerge.compact('mor');
CALL send(3);
SELECT hudimerge.compact('mor');

-- Whole leaves go, and keys come back where they were.
DELETE FROM mor WHERE i BETWEEN 2001 AND 4000;
DELETE FROM cow WHERE i BETWEEN 2001 AND 4000;
VACUUM mor, cow;
CALL send(1);
SELECT hudimerge.compact('mor');
CALL send(500);
SELECT hudimerge.compact('mor');
CREATE VIEW expected AS
    SELECT i, 1 + (i % 500 = 0)::int +
              CASE WHEN i BETWEEN 2001 AND 4000 THEN 0 ELSE (i % 2 = 0)::int + (i % 3 = 0)::int END AS n
    FROM generate_series(1, 6000) i;
SELECT count(*) AS rows, count(*) FILTER (WHERE mor.n = e.n AND cow.n = e.n) AS right_in_both
FROM expected e FULL JOIN mor USING (i) FULL JOIN cow USING (i);
SELECT * FROM hudimerge.verify('mor') UNION ALL SELECT * FROM hudimerge.verify('cow');
DROP VIEW expected;
DROP PROCEDURE send;
DROP TABLE keys, mor, cow;

-- A merge on write prunes a full page, so a table that is written over and over stops growing.
-- No other session can hold back the pruning of a temporary one.
CREATE TEMP TABLE t (k int PRIMARY KEY, n int) USING hudimerge WITH (fillfactor = 40);
DO $$ BEGIN
    FOR n IN 1..30 LOOP
        INSERT INTO t SELECT k, n FROM generate_series(1, 900) k;
        COMMIT;
    END LOOP;
END $$;
SELECT count(*), min(n), pg_relation_size('t') / current_setting('block_size')::int AS pages FROM t;
DROP TABLE t;

-- With more runs than its memory has room for, compaction sorts the others.
CREATE TABLE t (k int PRIMARY KEY, n numeric) USING hudimerge
    WITH (column_merge = 'n: sum', auto_compact = off);
DO $$ BEGIN
    FOR round IN 1..40 LOOP
        INSERT INTO t SELECT k, 1 FROM generate_series(round, round + 599) k;
        COMMIT;
    END LOOP;
END $$;
SET maintenance_work_mem = '1MB';
SELECT hudimerge.compact('t');
SELECT count(*), sum(n), max(n) FROM t;
DROP TABLE t;
