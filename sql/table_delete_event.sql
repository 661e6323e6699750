-- delete_event(), and the life of a tombstone.
CREATE DOMAIN required AS text NOT NULL;
CREATE TABLE t ("Odd Key" int[], at date, note required, PRIMARY KEY ("Odd Key")) USING hudimerge
    WITH (ordering = 'at', auto_compact = off);
CREATE VIEW state AS
    SELECT (SELECT count(*) FROM t) AS rows, pending_records, tombstones
    FROM hudimerge.tables WHERE table_name = 't'::regclass;

INSERT INTO t VALUES ('{1,2}', '2030-01-01', 'a');
SELECT hudimerge.delete_event('t', '{"Odd Key": [1, 2], "at": "2030-01-05", "ignored": 1}');
TABLE state;
SELECT hudimerge.compact('t');
INSERT INTO t VALUES ('{1,2}', '2030-01-04', 'late');
TABLE state;

-- The tombstone stays under a newer row, until it expires.
INSERT INTO t VALUES ('{1,2}', '2030-01-06', 'back');
SELECT hudimerge.delete_event('t', '{"Odd Key": [3], "at": "2030-01-05"}');
ALTER TABLE t SET (tombstone_retention = '1 day');
SELECT hudimerge.compact('t') >= 0 AS compacted;
TABLE state;
ALTER TABLE t SET (tombstone_retention = '1 microsecond');
SELECT hudimerge.compact('t');
TABLE state;

SELECT hudimerge.delete_event('t', '{"Odd Key": [3], "at": "2030-01-05"}');
TRUNCATE t;
TABLE state;

\set VERBOSITY terse
SELECT hudimerge.delete_event('t', '{"Odd Key": [1]}');
SELECT hudimerge.delete_event('t', '{"at": "2030-01-05"}');
SELECT hudimerge.delete_event('t', '{"Odd Key": [1], "at": "soon"}');
SELECT hudimerge.delete_event('t', '[]');
SELECT hudimerge.delete_event('t', NULL);
SELECT hudimerge.delete_event('state', '{}');
CREATE TABLE keeps_first (k int PRIMARY KEY) USING hudimerge WITH (on_tie = 'first');
SELECT hudimerge.delete_event('keeps_first', '{"k": 1}');
BEGIN READ ONLY;
SELECT hudimerge.delete_event('t', '{"Odd Key": [3], "at": "2030-01-05"}');
ROLLBACK;

-- It finds its partition.
CREATE TABLE parts (v text NOT NULL, k int PRIMARY KEY) PARTITION BY RANGE (k) USING hudimerge;
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF parts FOR VALUES FROM (10) TO (20);
INSERT INTO parts VALUES ('a', 1), ('b', 11);
SELECT hudimerge.delete_event('parts', '{"k": 11}');
SELECT hudimerge.delete_event('parts', '{"k": 21}');
SELECT hudimerge.delete_event('high', '{"k": 1}');
TABLE parts;

-- Row security covers a tombstone for a key that has no row yet.
CREATE ROLE regress_tenant;
CREATE TABLE shared (tenant text, k int, ts int, PRIMARY KEY (tenant, k)) USING hudimerge WITH (ordering = 'ts');
ALTER TABLE shared ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON shared USING (tenant = current_user);
GRANT ALL ON shared TO regress_tenant;
SET ROLE regress_tenant;
SELECT hudimerge.delete_event('shared', '{"tenant": "other", "k": 1, "ts": 9}');
SELECT hudimerge.delete_event('shared', '{"tenant": "regress_tenant", "k": 1, "ts": 9}');
RESET ROLE;
INSERT INTO shared VALUES ('other', 1, 5), ('regress_tenant', 1, 5);
TABLE shared;
DROP TABLE shared;
DROP ROLE regress_tenant;

DROP VIEW state;
DROP TABLE t, keeps_first, parts;
DROP DOMAIN required;
