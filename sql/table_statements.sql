-- UPDATE, DELETE, MERGE, ON CONFLICT and row locks on rows that are still pending.
CREATE TABLE t (k int PRIMARY KEY, ts int, v text) USING hudimerge
    WITH (ordering = 'ts', auto_compact = off);
-- Key 1 is in the base only, 2 is in both, 3 is pending only, and 4 is in the base but deleted.
CREATE FUNCTION start_over() RETURNS void LANGUAGE sql AS $$
    TRUNCATE t;
    INSERT INTO t VALUES (1, 10, 'base'), (2, 10, 'base'), (4, 10, 'base');
    ALTER TABLE t ALTER v DROP DEFAULT; -- which folds them
    INSERT INTO t VALUES (2, 20, 'pending'), (3, 20, 'pending');
    SELECT hudimerge.delete_event('t', '{"k": 4, "ts": 20}');
$$;
CREATE VIEW rows AS SELECT * FROM t ORDER BY k;

SELECT start_over();
SELECT pending_records FROM hudimerge.tables WHERE table_name = 't'::regclass;
UPDATE t SET v = v || '!', ts = 5 RETURNING *;
SELECT pending_records FROM hudimerge.tables WHERE table_name = 't'::regclass;
-- The updates replaced their keys' past.
INSERT INTO t SELECT k, 6, 'six' FROM generate_series(1, 4) k;
TABLE rows;

SELECT start_over();
DELETE FROM t WHERE k > 1 RETURNING *;
SELECT hudimerge.compact('t');
TABLE rows;

-- A new key must be free, whatever the base says.
SELECT start_over();
UPDATE t SET k = 3 WHERE k = 1;
UPDATE t SET k = 4, ts = 1 WHERE k = 3;
INSERT INTO t VALUES (4, 2, 'no tombstone');
TABLE rows;

SELECT start_over();
INSERT INTO t SELECT k, 1, 'new' FROM generate_series(1, 5) k
    ON CONFLICT (k) DO UPDATE SET v = t.v || ' and ' || excluded.v RETURNING *;
SELECT start_over();
INSERT INTO t SELECT k, 1, 'new' FROM generate_series(1, 5) k ON CONFLICT DO NOTHING RETURNING *;
SELECT start_over();
INSERT INTO t VALUES (3, 1, 'a'), (3, 1, 'b') ON CONFLICT (k) DO UPDATE SET v = excluded.v;

MERGE INTO t USING generate_series(2, 5) s (k) ON t.k = s.k
    WHEN MATCHED AND s.k = 2 THEN DELETE
    WHEN MATCHED THEN UPDATE SET v = t.v || ', merged'
    WHEN NOT MATCHED THEN INSERT VALUES (s.k, 1, 'inserted');
TABLE rows;
SELECT start_over();
MERGE INTO t USING (VALUES (3), (3)) s (k) ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = 'twice';
MERGE INTO t USING (VALUES (3)) s (k) ON false WHEN NOT MATCHED THEN INSERT VALUES (3, 99, 'duplicate');
WITH sent AS (INSERT INTO t VALUES (8, 1, 'x'))
    MERGE INTO t USING (VALUES (9)) s (k) ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (9, 1, 'y');

-- A row that a join finds twice is changed once.
UPDATE t SET ts = ts + 1 FROM generate_series(1, 2) RETURNING k, ts;
SELECT start_over();
DELETE FROM t USING generate_series(1, 2) RETURNING k;

-- A locked row keeps its TID, and a cursor its place.
SELECT start_over();
BEGIN;
SELECT ctid AS locked FROM t WHERE k = 3 FOR UPDATE \gset
UPDATE t SET v = 'by ctid' WHERE ctid = :'locked' RETURNING *;
DECLARE c CURSOR FOR SELECT * FROM t WHERE k = 2;
FETCH c;
UPDATE t SET v = 'once' WHERE CURRENT OF c;
UPDATE t SET v = v || ', twice' WHERE CURRENT OF c;
COMMIT;
TABLE rows;

-- Rows that one cursor locks, and so folds, do not show twice in another.
SELECT start_over();
INSERT INTO t VALUES (5, 1, 'pending'), (6, 1, 'pending');
BEGIN;
DECLARE locker CURSOR FOR SELECT k FROM t WHERE k > 2 FOR UPDATE;
MOVE 1 locker;
SET LOCAL enable_seqscan = off;
DECLARE reader CURSOR FOR SELECT k FROM t ORDER BY k;
MOVE 1 reader;
MOVE ALL locker;
FETCH ALL reader;
COMMIT;

-- Records and statements of one transaction apply in their order.
BEGIN;
INSERT INTO t VALUES (7, 50, 'a');
UPDATE t SET ts = 1, v = v || 'b' WHERE k = 7;
INSERT INTO t VALUES (7, 2, 'c');
SAVEPOINT s;
DELETE FROM t WHERE k = 7;
ROLLBACK TO s;
COMMIT;
SELECT * FROM t WHERE k = 7;

-- on_stale_update
ALTER TABLE t SET (on_stale_update = 'skip');
SELECT start_over();
UPDATE t SET ts = 15, v = 'updated' RETURNING *;
MERGE INTO t USING (VALUES (3)) s (k) ON t.k = s.k WHEN MATCHED THEN UPDATE SET ts = 15, v = 'merged';
TABLE rows;
ALTER TABLE t SET (on_stale_update = 'error');
UPDATE t SET ts = 15 WHERE k = 2;

SELECT * FROM hudimerge.verify('t');
DROP VIEW rows;
DROP FUNCTION start_over;
DROP TABLE t;
