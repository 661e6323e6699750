-- What DDL does to a history.
CREATE SCHEMA history_ddl;
SET search_path = history_ddl, hudimerge;
CREATE FUNCTION can_read(tbl regclass, since bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cdc(tbl, since);
    RETURN true;
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    RETURN false;
END
$$;

-- It starts when the option is set, with the rows that the table has.
CREATE TABLE t (k int PRIMARY KEY, gone text, v varchar(5)) USING hudimerge WITH (auto_compact = off);
INSERT INTO t VALUES (1, 'x', 'a'), (2, 'x', 'b');
ALTER TABLE t SET (history_retention = '1 day');
SELECT can_read('t', 0);
SELECT create_savepoint('t', 'start') AS start \gset
INSERT INTO t VALUES (1, 'y', 'c');

-- Columns come and go as they do in a heap, even after a rewrite.
ALTER TABLE t DROP gone, ADD constant int DEFAULT 7, ALTER v TYPE text;
ALTER TABLE t ALTER constant SET DEFAULT 8;
VACUUM FULL t;
ALTER TABLE t ADD volatile int DEFAULT 3 + 0 * random(), ADD rewritten text DEFAULT 'r';
SELECT * FROM as_of(NULL::t, 'start') ORDER BY k;
SELECT before, after FROM cdc('t', 'start');

-- A savepoint stands in the way of losing it.
ALTER TABLE t ALTER constant TYPE bigint;
ALTER TABLE t DROP CONSTRAINT t_pkey;
ALTER TABLE t RESET (history_retention);
ALTER TABLE t SET ACCESS METHOD heap;
SELECT drop_savepoint('t', 'start');
ALTER TABLE t ALTER constant TYPE bigint;
SELECT can_read('t', :start);
SELECT current_instant('t') AS cursor \gset
UPDATE t SET constant = 9 WHERE k = 1;
SELECT k, constant FROM as_of(NULL::t, :cursor) ORDER BY k;
ALTER TABLE t DROP CONSTRAINT t_pkey;
SELECT * FROM cdc('t', :cursor);
ALTER TABLE t ADD PRIMARY KEY (v);
SELECT can_read('t', :cursor), can_read('t', current_instant('t'));
BEGIN;
INSERT INTO t VALUES (5, 'own');
ALTER TABLE t RESET (history_retention);
COMMIT;
SELECT history_bytes FROM table_size('t');

-- A table that is filled as it is created
CREATE TABLE filled USING hudimerge WITH (primary_key = 'k', history_retention = '1 day') AS
  SELECT g % 2 AS k, g FROM generate_series(1, 4) g;
SELECT op, after FROM cdc('filled', 0);
BEGIN;
CREATE TABLE emptied (k int PRIMARY KEY) USING hudimerge WITH (history_retention = '1 day');
INSERT INTO emptied VALUES (1);
TRUNCATE emptied;
INSERT INTO emptied VALUES (2);
COMMIT;
SELECT op, after FROM cdc('emptied', 0);

CREATE TEMP TABLE no (k int PRIMARY KEY) USING hudimerge WITH (history_retention = '1 day');
ALTER TABLE filled SET UNLOGGED;

-- A partitioned table has the history of its partitions.
CREATE TABLE p (k int PRIMARY KEY, v text) PARTITION BY RANGE (k) USING hudimerge
  WITH (history_retention = '1 day', auto_compact = off);
CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO (10);
INSERT INTO p VALUES (1, 'a'), (2, 'b');
SELECT current_instant('p') AS cursor \gset
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (10) TO (20);
CREATE TABLE p2 (v text, k int NOT NULL) USING hudimerge WITH (history_retention = '1 day', auto_compact = off);
ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (20) TO (30);
INSERT INTO p VALUES (11, 'c'), (21, 'd');
UPDATE p SET k = 22 WHERE k = 2;
SELECT action, records FROM timeline('p') WHERE action <> 'compaction';
SELECT op, before, after FROM cdc('p', :cursor);
SELECT * FROM changes(NULL::p, 0) ORDER BY k;
SELECT v, k FROM as_of(NULL::p, current_instant('p')) ORDER BY k;
SELECT record, won FROM versions('p', '{"k": 21}');
SELECT restore('p', :cursor);
SELECT * FROM p ORDER BY k;

-- Rows that join or leave it with a partition start it afresh.
SELECT create_savepoint('p', 's') AS cursor \gset
CREATE TABLE p3 (k int PRIMARY KEY, v text) USING hudimerge WITH (history_retention = '1 day', auto_compact = off);
INSERT INTO p3 VALUES (31, 'e');
ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM (30) TO (40);
ALTER TABLE p DETACH PARTITION p0;
DROP TABLE p0;
ALTER TABLE p ALTER v TYPE char(3);
SELECT drop_savepoint('p', 's');
BEGIN;
ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM (30) TO (40);
SELECT can_read('p', :cursor);
COMMIT;
SELECT can_read('p', :cursor), can_read('p3', 0), can_read('p', current_instant('p'));
SELECT current_instant('p') AS cursor \gset
ALTER TABLE p DETACH PARTITION p3 CONCURRENTLY;
SELECT can_read('p', :cursor);
SELECT current_instant('p') AS cursor \gset
DROP TABLE p1;
SELECT can_read('p', :cursor);

-- A reader that has seen a partition emptied can go on when it is dropped.
SELECT current_instant('p') AS behind \gset
TRUNCATE p0;
SELECT current_instant('p') AS cursor \gset
DROP TABLE p0;
SELECT can_read('p', :behind), can_read('p', :cursor);

-- A commit to a partition that readers cannot see yet holds them back all the same.
CREATE TABLE p4 (k int PRIMARY KEY, v text) USING hudimerge WITH (history_retention = '1 day', auto_compact = off);
BEGIN;
ALTER TABLE p ATTACH PARTITION p4 FOR VALUES FROM (40) TO (50);
INSERT INTO p VALUES (41, 'slow');
PREPARE TRANSACTION 'history_ddl';
INSERT INTO p VALUES (21, 'fast');
SELECT current_instant('p') = :cursor AS held_back;
COMMIT PREPARED 'history_ddl';
SELECT * FROM changes(NULL::p, :cursor) ORDER BY k;

-- Nothing is left of a dropped table, savepoints or not.
SELECT create_savepoint('p', 's') > 0;
SELECT array_agg(oid::bigint) AS tables FROM pg_class WHERE relnamespace = 'history_ddl'::regnamespace \gset
SET client_min_messages = warning;
DROP SCHEMA history_ddl CASCADE;
SELECT count(*) FROM (SELECT relid FROM history UNION ALL SELECT relid FROM moments) r WHERE relid = ANY (:'tables');
