-- tombstones() and forget().
CREATE SCHEMA repair_forget;
SET search_path = repair_forget, hudimerge;

CREATE TABLE t ("the key" text, junk int, k int, ts int, seq numeric, a text, b text, PRIMARY KEY (k, "the key"))
  USING hudimerge WITH (ordering = 'ts, seq desc', partial_update = 'ignore_nulls', history_retention = '1 day',
                        auto_compact = off);
ALTER TABLE t DROP junk;
INSERT INTO t VALUES ('x', 1, 10, 0, 'A10', 'B10'), ('x', 1, 30, 0, NULL, 'B30'), ('x', 2, 10, 0, 'a', 'b');
SELECT delete_event('t', '{"the key": "x", "k": 2, "ts": 5, "seq": 1.50}');
SELECT delete_event('t', '{"the key": "x", "k": 3, "ts": 999, "seq": 0}');
SELECT create_savepoint('t', 'loaded') > 0;

-- Pending or not, with a row or without.  Column versions are not listed.
SELECT * FROM tombstones('t') ORDER BY key;
SELECT compact('t');
SELECT delete_event('t', '{"the key": "x", "k": 3, "ts": 1000, "seq": 0}');
SELECT delete_event('t', '{"the key": "y", "k": 4, "ts": 999, "seq": 0}');
SELECT * FROM tombstones('t') ORDER BY key;

-- A rollback brings all back.
BEGIN;
SELECT forget('t', key) FROM tombstones('t');
SELECT count(*) FROM tombstones('t');
ROLLBACK;
SELECT count(*) FROM tombstones('t');

SELECT k, forget('t', jsonb_build_object('the key', 'x', 'k', k)) FROM unnest('{1,3,3,9}'::int[]) k;
SELECT forget('t', '{"the key": "y", "k": 4}');
SELECT * FROM tombstones('t');
SELECT k FROM as_of(NULL::t, 'loaded');
SELECT op, after -> 'k' AS k FROM cdc('t', 0);
SELECT * FROM versions('t', '{"the key": "x", "k": 1}');
SELECT restore('t', 'loaded');

-- The next record is the first, before compaction and after.
INSERT INTO t VALUES ('x', 1, 1, 0, NULL, 'new'), ('x', 3, 1, 0, 'new', NULL);
SELECT * FROM t ORDER BY k;
SELECT compact('t');
SELECT * FROM t ORDER BY k;

-- The transaction's own records, and a key that has only history
BEGIN;
INSERT INTO t VALUES ('x', 5, 50, 0, 'own', 'own'), ('x', 6, 50, 0, 'own', 'own');
UPDATE t SET a = 'updated' WHERE k = 6;
SELECT forget('t', '{"the key": "x", "k": 5}'), forget('t', '{"the key": "x", "k": 6}');
INSERT INTO t VALUES ('x', 5, 1, 0, 'again', NULL);
COMMIT;
DELETE FROM t WHERE k = 1;
SELECT forget('t', '{"the key": "x", "k": 1}');
SELECT op, after -> 'k' AS k, after -> 'a' AS a FROM cdc('t', 0) ORDER BY 2;
SELECT * FROM verify('t');

-- Partitions.  Only the one whose bounds allow the key is touched.
CREATE TABLE p (k int, part int, ts int, PRIMARY KEY (k, part)) PARTITION BY LIST (part)
  USING hudimerge WITH (ordering = 'ts', auto_compact = off);
CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
CREATE TABLE p2 (ts int, part int, k int, PRIMARY KEY (k, part)) USING hudimerge WITH (ordering = 'ts', auto_compact = off);
ALTER TABLE p ATTACH PARTITION p2 DEFAULT;
SELECT delete_event('p', jsonb_build_object('k', 7, 'part', part, 'ts', part * 10)) FROM generate_series(1, 2) part;
SELECT * FROM tombstones('p') ORDER BY key;
SELECT forget('p1', '{"k": 7, "part": 2}');
SELECT forget('p', '{"k": 7, "part": 2}');
SELECT * FROM tombstones('p');

-- A global key leaves history in each partition that it has been in.
CREATE TABLE g (k int NOT NULL, part int, ts int, PRIMARY KEY (k, part)) PARTITION BY LIST (part)
  USING hudimerge WITH (merge_key = 'k', ordering = 'ts', history_retention = '1 day');
CREATE TABLE g1 PARTITION OF g FOR VALUES IN (1);
CREATE TABLE g2 PARTITION OF g FOR VALUES IN (2);
INSERT INTO g VALUES (1, 2, 10), (2, 2, 10);
INSERT INTO g VALUES (1, 1, 20);
SELECT action, record, won, reason FROM versions('g', '{"k": 1}');
SELECT forget('g1', '{"k": 1}');
SELECT truncate_event('g1', '{"ts": 1}');
SELECT forget('g', '{"k": 1}');
SELECT op, after FROM cdc('g', 0);

-- Foreign keys act as on a DELETE.
CREATE TABLE parent (k int PRIMARY KEY) USING hudimerge;
CREATE TABLE follows (k int REFERENCES parent ON DELETE CASCADE);
CREATE TABLE holds (k int REFERENCES parent);
INSERT INTO parent VALUES (1), (2);
INSERT INTO follows VALUES (1), (2);
INSERT INTO holds VALUES (2);
SELECT forget('parent', '{"k": 1}');
SELECT forget('parent', '{"k": 2}');
TABLE follows;
SELECT * FROM tombstones('parent');

CREATE TEMP TABLE scratch (k int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = 'ts');
SELECT delete_event('scratch', '{"k": 1, "ts": 9}');
SELECT forget('scratch', key) FROM tombstones('scratch');
SELECT * FROM tombstones('scratch');
DROP TABLE scratch;

-- Bad arguments
CREATE TABLE keyless (k int) USING hudimerge;
SELECT forget('keyless', '{"k": 1}');
SELECT * FROM tombstones('keyless');
SELECT forget('holds', '{"k": 1}');
SELECT * FROM tombstones('holds');
SELECT forget('t', '{"k": 1}');
SELECT forget('t', '[1]');
SELECT forget('t', NULL);
SELECT forget(NULL, '{}');
BEGIN READ ONLY;
SELECT forget('parent', '{"k": 2}');
ROLLBACK;

-- Rights
CREATE ROLE regress_forget_user;
GRANT ALL ON SCHEMA repair_forget TO regress_forget_user;
GRANT SELECT (k, "the key"), INSERT, UPDATE, DELETE ON t TO regress_forget_user;
GRANT SELECT ON p TO regress_forget_user;
SET ROLE regress_forget_user;
SELECT * FROM tombstones('t');
SELECT forget('t', '{"the key": "x", "k": 2}');
SELECT * FROM tombstones('p');
RESET ROLE;
ALTER TABLE t OWNER TO regress_forget_user, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SET ROLE regress_forget_user;
SELECT * FROM tombstones('t');
SELECT forget('t', '{"the key": "x", "k": 2}');
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA repair_forget CASCADE;
DROP ROLE regress_forget_user;
