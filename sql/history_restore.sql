-- Savepoints, restore and clean-up.
CREATE SCHEMA history_restore;
SET search_path = history_restore, hudimerge;

CREATE TABLE t (k int PRIMARY KEY, ts int, a text, b text) USING hudimerge
  WITH (ordering = 'ts', partial_update = 'ignore_nulls', history_retention = '1 day', auto_compact = off);
INSERT INTO t VALUES (1, 10, 'A10', 'B10'), (1, 30, NULL, 'B30'), (3, 1, 'x', 'x'), (4, 1, 'y', 'y');
SELECT delete_event('t', '{"k": 2, "ts": 50}');
SELECT create_savepoint('t', 'good') = current_instant('t');

INSERT INTO t VALUES (1, 99, 'bad', 'bad'), (2, 99, 'bad', 'bad'), (5, 99, 'bad', 'bad');
SELECT delete_event('t', '{"k": 3, "ts": 99}');
SELECT create_savepoint('t', 'bad') > 0;
SELECT restore('t', 'good');
SELECT * FROM t ORDER BY k;
SELECT op, coalesce(after, before) -> 'k' AS k FROM cdc('t', 'bad');
SELECT action, records FROM timeline('t') ORDER BY instant DESC LIMIT 1;

-- Column versions and tombstones are as they were: 1 takes A20, 2 stays deleted, 3 is not.
INSERT INTO t VALUES (1, 20, 'A20', 'B20'), (2, 40, 'late', 'late'), (3, 2, 'z', NULL);
SELECT * FROM t ORDER BY k;

-- It can be undone, and undoes TRUNCATE and the transaction's own writes too.
SELECT restore('t', 'bad');
INSERT INTO t VALUES (3, 50, 'hidden', 'hidden');
SELECT * FROM t ORDER BY k;
BEGIN;
TRUNCATE t;
INSERT INTO t VALUES (6, 1, 'own', 'own');
SELECT restore('t', 'good');
INSERT INTO t VALUES (1, 20, 'A20', 'B20'), (2, 40, 'late', 'late');
COMMIT;
SELECT * FROM t ORDER BY k;
SELECT * FROM verify('t');

SELECT table_name, name, created_at <= now() FROM savepoints ORDER BY instant;
SELECT create_savepoint('t', 'good');
SELECT create_savepoint('t', 'EARLIEST');
SELECT create_savepoint('t', '-12');
SELECT create_savepoint('t', '2026-01-01');
SELECT create_savepoint('t', 'yesterday');
SELECT create_savepoint('t', '');
SELECT create_savepoint('t', NULL);
SELECT drop_savepoint('t', 'other');
BEGIN READ ONLY;
SELECT restore('t', 'good');
ROLLBACK;

-- Clean-up stops at the first savepoint, and never passes the last commit.
ALTER TABLE t SET (history_retention = '0');
SELECT instant AS good FROM savepoints WHERE name = 'good' \gset
SELECT compact('t');
SELECT count(*) FROM timeline('t') WHERE instant <= :good;
SELECT * FROM as_of(NULL::t, 'earliest') ORDER BY k;
SELECT count(*) FROM changes(NULL::t, 'good', 'bad');
SELECT create_savepoint('t', 'too late', 'earliest') = :good;
SELECT drop_savepoint('t', name) FROM savepoints;
SELECT current_instant('t') AS cursor \gset
SELECT compact('t');
SELECT action FROM timeline('t');
SELECT count(*) FROM changes(NULL::t, :cursor);
SELECT history_bytes < 500 AS is_gone FROM table_size('t');
\set VERBOSITY sqlstate
SELECT * FROM as_of(NULL::t, :good);
SELECT * FROM changes(NULL::t, 0);
SELECT restore('t', :good);
SELECT create_savepoint('t', 'gone', :good);
\set VERBOSITY default

-- Constraints hold afterwards, and rows may trade unique values.
CREATE TABLE u (k int PRIMARY KEY, name text UNIQUE) USING hudimerge WITH (history_retention = '1 day');
INSERT INTO u VALUES (1, 'a'), (2, 'b');
SELECT create_savepoint('u', 's') > 0;
INSERT INTO u VALUES (1, 'c'), (2, 'a'), (1, 'b'), (0, 'c');
SELECT restore('u', 's');
SELECT * FROM u ORDER BY k;
INSERT INTO u VALUES (1, 'long');
ALTER TABLE u ADD CONSTRAINT no_a CHECK (name <> 'a');
SELECT restore('u', 's');
ALTER TABLE u DROP CONSTRAINT no_a;
INSERT INTO u VALUES (3, 'x');
CREATE TABLE child (k int PRIMARY KEY, u int REFERENCES u) USING hudimerge WITH (history_retention = '1 day');
INSERT INTO child VALUES (1, 3);
SELECT create_savepoint('child', 's') > 0;
SELECT restore('u', 's');
DELETE FROM child;
SELECT restore('u', 's');
SELECT restore('child', 's');

-- So do the domains and partition bounds that came since.
CREATE DOMAIN small AS int;
CREATE TABLE p (k int PRIMARY KEY, n small) PARTITION BY RANGE (k) USING hudimerge
  WITH (history_retention = '1 day');
CREATE TABLE rest PARTITION OF p DEFAULT;
INSERT INTO p VALUES (11, 100);
SELECT create_savepoint('p', 's') > 0;
DELETE FROM p;
ALTER DOMAIN small ADD CONSTRAINT is_small CHECK (VALUE < 10);
SELECT restore('p', 's');
ALTER DOMAIN small DROP CONSTRAINT is_small;
CREATE TABLE teens PARTITION OF p FOR VALUES FROM (10) TO (20);
SELECT restore('p', 's');

-- Tombstones of other ordering columns do not come back.
CREATE TABLE o (k int PRIMARY KEY, x int, y int) USING hudimerge
  WITH (ordering = 'x', history_retention = '1 day');
SELECT delete_event('o', '{"k": 1, "x": 5}');
SELECT create_savepoint('o', 's') > 0;
TRUNCATE o;
ALTER TABLE o SET (ordering = 'y');
SELECT restore('o', 's');
SELECT tombstones FROM tables WHERE table_name = 'o'::regclass;

SET client_min_messages = warning;
DROP SCHEMA history_restore CASCADE;
