-- Converting from and to heap
CREATE TABLE t (id int PRIMARY KEY, ts int, note text, gone boolean);
CREATE INDEX ON t (note);
INSERT INTO t VALUES (1, 5, 'kept', false), (2, 5, 'kept', false);
ALTER TABLE t SET (ordering = ts);

ALTER TABLE t SET ACCESS METHOD hudimerge, SET (ordering = tss);
SELECT hudimerge.options('t') IS NULL AS still_a_heap;
ALTER TABLE t SET ACCESS METHOD hudimerge, SET (ordering = ts, delete_column = gone, auto_compact = off);
INSERT INTO t VALUES (1, 4, 'late', false), (2, 6, 'newer', false), (3, 9, NULL, true), (4, 1, 'new', false);
ALTER TABLE t SET ACCESS METHOD hudimerge;
SELECT * FROM t ORDER BY id;

-- Back, with records pending: the rows stay, and the rule and the tombstones go.
INSERT INTO t VALUES (4, 2, 'pending', false), (2, 7, NULL, true);
ALTER TABLE t SET ACCESS METHOD heap, SET (ordering = ts);
BEGIN;
ALTER TABLE t SET ACCESS METHOD heap;
ROLLBACK;
INSERT INTO t VALUES (3, 8, 'hidden', false);
ALTER TABLE t SET ACCESS METHOD heap, SET (fillfactor = 90);
\d t
SELECT * FROM t ORDER BY id;
INSERT INTO t VALUES (1, 9, 'duplicate', false);
ALTER TABLE t SET ACCESS METHOD hudimerge, SET (ordering = ts);
INSERT INTO t VALUES (3, 8, 'no longer hidden', false);
SELECT * FROM t ORDER BY id;
SELECT count(*) AS problems FROM hudimerge.verify('t');
DROP TABLE t;

-- A key can come with the conversion, if the rows allow it.
CREATE TABLE t (id int, ts int);
INSERT INTO t VALUES (1, 1), (1, NULL);
ALTER TABLE t SET ACCESS METHOD hudimerge, SET (primary_key = id);
ALTER TABLE t SET ACCESS METHOD hudimerge, SET (ordering = ts);
DELETE FROM t WHERE ts IS NULL;
ALTER TABLE t SET ACCESS METHOD hudimerge, SET (primary_key = id);
INSERT INTO t VALUES (1, 2);
TABLE t;
DROP TABLE t;

CREATE TABLE t (id int PRIMARY KEY DEFERRABLE);
ALTER TABLE t SET ACCESS METHOD hudimerge;
CREATE MATERIALIZED VIEW v AS SELECT 1;
ALTER MATERIALIZED VIEW v SET ACCESS METHOD hudimerge;
ALTER TABLE v SET ACCESS METHOD hudimerge;
DROP MATERIALIZED VIEW v;
DROP TABLE t;
