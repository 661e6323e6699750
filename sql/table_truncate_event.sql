-- truncate_event(): a delete event for every key, those not yet seen too.
\i sql/include/play.sql
\set VERBOSITY terse
\set at5 '$$SELECT hudimerge.truncate_event(''t'', ''{"ts": 5}'')$$'

CALL pg_temp.play('k int PRIMARY KEY, ts int', 'ordering = ts',
    '(1, 4), (2, 5), (3, 6)', :at5, '(1, 3), (4, 4), (5, 5), (6, 7)');
SELECT * FROM t ORDER BY k;
SELECT hudimerge.truncated_at('t');

-- An older event changes nothing.
SELECT hudimerge.truncate_event('t', '{"ts": 2}');
INSERT INTO t VALUES (7, 3);
SELECT count(*), hudimerge.truncated_at('t') FROM t;

CALL pg_temp.play('k int PRIMARY KEY, ts int', 'ordering = ts, on_tie = first',
    '(1, 4), (2, 5), (3, 6)', :at5, '(4, 4), (5, 5), (6, 7)', :at5);
SELECT * FROM t ORDER BY k;

-- A newer row loses the values that older records gave it.
CALL pg_temp.play('k int PRIMARY KEY, ts int, a text, b text',
    'ordering = ts, partial_update = ignore_nulls',
    $$(1, 4, 'old', 'old'), (1, 8, NULL, 'new')$$, :at5, $$(1, 3, 'late', NULL)$$,
    $$(2, 8, NULL, 'new'), (2, 4, 'late', NULL)$$);
SELECT * FROM t ORDER BY k;

-- An ordering column may be part of the key.
CALL pg_temp.play('k int, ts int, a text, PRIMARY KEY (k, ts)',
    'ordering = ts, partial_update = ignore_nulls', $$(1, 4, 'x'), (1, 8, 'y')$$, :at5);
TABLE t;

-- Several ordering columns, one of them descending; and NULL as the lowest value.
CALL pg_temp.play('k int PRIMARY KEY, day text, rank numeric',
    $$ordering = 'day, rank desc', null_ordering = lowest$$,
    $$(1, 'b', 3), (2, 'b', 1), (3, NULL, NULL)$$,
    $$SELECT hudimerge.truncate_event('t', '{"day": "b", "rank": 2}')$$,
    $$(4, 'a', 0), (5, 'b', 2.5), (6, 'c', 9), (7, NULL, 1)$$);
SELECT * FROM t ORDER BY k;
DROP TABLE t;

-- It covers the transaction's own records, and rolls back.
CREATE TABLE t (k int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = 'ts');
BEGIN;
INSERT INTO t VALUES (1, 1);
SAVEPOINT before;
SELECT hudimerge.truncate_event('t', '{"ts": 5}');
INSERT INTO t VALUES (2, 2);
SELECT count(*) FROM t;
ROLLBACK TO before;
INSERT INTO t VALUES (3, 3);
COMMIT;
SELECT * FROM t ORDER BY k;

-- It expires, and TRUNCATE clears it.
SELECT hudimerge.truncate_event('t', '{"ts": 5}');
ALTER TABLE t SET (tombstone_retention = '1 day');
INSERT INTO t VALUES (4, 1);
ALTER TABLE t SET (tombstone_retention = '1 microsecond');
INSERT INTO t VALUES (5, 1);
SELECT *, hudimerge.truncated_at('t') FROM t;
ALTER TABLE t RESET (tombstone_retention);
SELECT hudimerge.truncate_event('t', '{"ts": 5}');
TRUNCATE t;
INSERT INTO t VALUES (6, 1);
SELECT *, hudimerge.truncated_at('t') FROM t;

-- ALTER TABLE converts it, moves it or drops it.
TRUNCATE t;
SELECT hudimerge.truncate_event('t', '{"ts": 5}');
ALTER TABLE t ALTER ts TYPE numeric;
ALTER TABLE t ALTER ts TYPE date USING date '2020-01-01' + t.ts::int;
ALTER TABLE t ALTER ts TYPE date USING ts + k;
ALTER TABLE t ALTER ts TYPE date USING ts + random()::int;
ALTER TABLE t ALTER ts TYPE date USING nullif(ts, ts);
ALTER TABLE t RENAME ts TO day;
ALTER TABLE t SET UNLOGGED;
INSERT INTO t VALUES (1, '2020-01-05'), (2, '2020-01-07');
ALTER TABLE t SET LOGGED;
VACUUM FULL t;
SELECT k, hudimerge.truncated_at('t') FROM t;
ALTER TABLE t SET (ordering = 'day desc');
SELECT hudimerge.truncated_at('t');
SELECT hudimerge.truncate_event('t', '{"day": "2020-01-01"}');
ALTER TABLE t DROP CONSTRAINT t_pkey;
SELECT hudimerge.truncate_event('t', '{"day": "2020-01-01"}');
ALTER TABLE t ADD PRIMARY KEY (k);
SELECT hudimerge.truncate_event('t', '{"day": "2020-01-01"}');
ALTER TABLE t SET ACCESS METHOD heap;
SELECT count(*) FROM hudimerge.floors WHERE relid = 't'::regclass::oid::int8;
DROP TABLE t;

-- A partition is under its own and its ancestors', even if it comes later.
CREATE TABLE parts (k int PRIMARY KEY, ts int) PARTITION BY RANGE (k) USING hudimerge
    WITH (ordering = 'ts');
CREATE TABLE low (ts int NOT NULL, k int PRIMARY KEY) USING hudimerge WITH (ordering = 'ts');
ALTER TABLE parts ATTACH PARTITION low FOR VALUES FROM (0) TO (10);
INSERT INTO parts VALUES (1, 4), (2, 6), (3, 9);
SELECT hudimerge.truncate_event('parts', '{"ts": 5}'), hudimerge.truncate_event('low', '{"ts": 7}');
CREATE TABLE high PARTITION OF parts FOR VALUES FROM (10) TO (20);
CREATE TABLE top PARTITION OF parts FOR VALUES FROM (20) TO (30);
ALTER TABLE parts ALTER ts TYPE bigint USING ts * 10;
INSERT INTO parts VALUES (4, 60), (11, 40), (12, 60);
SELECT * FROM parts ORDER BY k;
CREATE VIEW floors AS
    SELECT hudimerge.truncated_at('parts') AS parts, hudimerge.truncated_at('low') AS low,
           hudimerge.truncated_at('high') AS high, hudimerge.truncated_at('top') AS top;
TABLE floors;
BEGIN;
LOCK parts;
TRUNCATE low;
COMMIT;
TABLE floors;
ALTER TABLE parts DETACH PARTITION high;
ALTER TABLE parts DETACH PARTITION top CONCURRENTLY;
TRUNCATE parts;
TABLE floors;
SELECT hudimerge.truncate_event('parts', '{"ts": 5}');
SELECT array_agg(oid::int8) AS dropped FROM pg_class WHERE relname IN ('parts', 'high', 'top') \gset
DROP VIEW floors;
DROP TABLE parts, high, top;
SELECT count(*) FROM hudimerge.floors WHERE relid = ANY (:'dropped');

-- History shows it, and restore() takes it back, or brings it back.
CREATE TABLE t (k int PRIMARY KEY, ts int) USING hudimerge
    WITH (ordering = 'ts', history_retention = '1 day');
INSERT INTO t VALUES (1, 1), (2, 9);
SELECT max(instant) AS loaded FROM hudimerge.timeline('t') \gset
SELECT hudimerge.truncate_event('t', '{"ts": 5}');
SELECT instant AS truncated FROM hudimerge.timeline('t') WHERE action = 'truncate' \gset
SELECT op, before FROM hudimerge.cdc('t', :loaded);
SELECT hudimerge.restore('t', :loaded);
SELECT count(*), hudimerge.truncated_at('t') FROM t;
TRUNCATE t;
SELECT hudimerge.restore('t', :truncated);
SELECT count(*), hudimerge.truncated_at('t') FROM t;
DROP TABLE t;

-- Under report = outcome it fires delete triggers.
CREATE TABLE t (k int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = 'ts', report = 'outcome');
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN RAISE NOTICE '% %', TG_OP, OLD; RETURN NULL; END $$;
CREATE TRIGGER announce AFTER DELETE ON t FOR EACH ROW EXECUTE FUNCTION announce();
INSERT INTO t VALUES (1, 1), (2, 9);
SELECT hudimerge.truncate_event('t', '{"ts": 5}');
DROP TABLE t;
DROP FUNCTION announce;

-- Foreign keys have their say.
CREATE TABLE t (k int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = 'ts');
CREATE TABLE kept (k int REFERENCES t);
CREATE TABLE cascaded (k int REFERENCES t ON DELETE CASCADE);
INSERT INTO t VALUES (1, 1), (2, 7);
INSERT INTO cascaded VALUES (1), (2);
INSERT INTO kept VALUES (2);
SELECT hudimerge.truncate_event('t', '{"ts": 9}');
SELECT hudimerge.truncate_event('t', '{"ts": 5}');
TABLE cascaded;

-- It needs TRUNCATE and nothing else, and like that it passes over row security.
DROP TABLE kept, cascaded;
CREATE ROLE regress_truncator;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
GRANT INSERT, UPDATE, DELETE ON t TO regress_truncator;
SET ROLE regress_truncator;
SELECT hudimerge.truncate_event('t', '{"ts": 9}');
SELECT hudimerge.truncated_at('t');
RESET ROLE;
REVOKE ALL ON t FROM regress_truncator;
GRANT TRUNCATE ON t TO regress_truncator;
SET ROLE regress_truncator;
SELECT hudimerge.truncate_event('t', '{"ts": 9}');
RESET ROLE;
SELECT count(*) FROM t;

SELECT hudimerge.truncate_event('t', '{}');
SELECT hudimerge.truncate_event('t', '{"ts": "soon"}');
SELECT hudimerge.truncate_event('t', '5');
SELECT hudimerge.truncate_event('t', NULL);
SELECT hudimerge.truncate_event('pg_class', '{}');
BEGIN READ ONLY;
SELECT hudimerge.truncate_event('t', '{"ts": 9}');
ROLLBACK;
DELETE FROM hudimerge.floors;
CREATE TABLE by_commit (k int PRIMARY KEY) USING hudimerge;
SELECT hudimerge.truncate_event('by_commit', '{}');
CREATE TABLE summed (k int PRIMARY KEY, ts int, n int) USING hudimerge
    WITH (ordering = 'ts', column_merge = 'n: sum');
SELECT hudimerge.truncate_event('summed', '{"ts": 1}');
CREATE TABLE timely (k int PRIMARY KEY, ts date) USING hudimerge
    WITH (ordering = 'ts', max_future = '1 day');
SELECT hudimerge.truncate_event('timely', '{"ts": "2999-01-01"}');

DROP TABLE t, by_commit, summed, timely;
DROP ROLE regress_truncator;
