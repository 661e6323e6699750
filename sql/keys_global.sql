-- A global key has one row in the whole of a partitioned table.
\set VERBOSITY sqlstate
\set rule 'merge_key = uuid, ordering = ts, delete_column = gone, insert_only = made'
CREATE TABLE trips (uuid text, city text, ts int, made text, gone boolean, PRIMARY KEY (uuid, city))
  PARTITION BY LIST (city) USING hudimerge WITH (:rule);
CREATE TABLE north PARTITION OF trips FOR VALUES IN ('oslo', 'riga');
CREATE TABLE south (gone boolean, junk int, made text, ts int, city text NOT NULL, uuid text NOT NULL UNIQUE)
  USING hudimerge WITH (:rule);
ALTER TABLE south DROP junk;
ALTER TABLE trips ATTACH PARTITION south FOR VALUES IN ('rome');
CREATE VIEW placed AS SELECT tableoid::regclass AS leaf, uuid, city, ts, made FROM trips ORDER BY uuid;

-- A winning record moves the row, and a late one does not bring it back.
INSERT INTO trips VALUES ('a', 'oslo', 1, 'first'), ('b', 'oslo', 1, 'first'), ('c', 'rome', 1, 'first');
INSERT INTO trips VALUES ('a', 'rome', 3, 'moved'), ('a', 'oslo', 2, 'late'), ('b', 'riga', 3, 'same leaf')
  RETURNING uuid, city, ts, made;
COPY trips (uuid, city, ts) FROM STDIN;
c	oslo	2
c	rome	3
c	riga	4
c	rome	1
\.
TABLE placed;

-- So does a record that is sent to a partition by name.
INSERT INTO north VALUES ('a', 'oslo', 2), ('a', 'oslo', 4);
INSERT INTO south (uuid, city, ts) VALUES ('b', 'rome', 4);
INSERT INTO north VALUES ('b', 'rome', 5);
INSERT INTO trips VALUES ('b', 'nowhere', 5);
TABLE placed;

-- A delete event finds the row wherever it is, and its tombstone hides records for any partition.
INSERT INTO trips VALUES ('a', 'rome', 10, NULL, true);
SELECT hudimerge.delete_event('trips', '{"uuid": "b", "ts": 10}');
SELECT hudimerge.delete_event('trips', '{"uuid": "unseen", "ts": 10}');
INSERT INTO trips SELECT uuid, city, 9 FROM unnest('{a,b,unseen}'::text[]) uuid, unnest('{oslo,rome}'::text[]) city;
TABLE placed;
INSERT INTO trips VALUES ('a', 'rome', 11, 'again'), ('b', 'oslo', 11, 'again');

-- A move is undone with its transaction.
BEGIN;
INSERT INTO trips VALUES ('a', 'oslo', 12);
SAVEPOINT s;
INSERT INTO trips VALUES ('a', 'rome', 13);
ROLLBACK TO s;
SELECT leaf, ts FROM placed WHERE uuid = 'a';
ROLLBACK;
TABLE placed;

-- UPDATE moves a row too, but no statement can give a key a second one.
UPDATE trips SET city = 'rome' WHERE uuid = 'c';
UPDATE trips SET uuid = 'a' WHERE uuid = 'b';
UPDATE north SET uuid = 'a' WHERE uuid = 'b';
UPDATE trips SET uuid = 'a' WHERE uuid = 'c';
UPDATE trips SET uuid = 'b', city = 'riga' WHERE uuid = 'c';
INSERT INTO trips VALUES ('a', 'oslo', 20) ON CONFLICT (uuid, city) DO UPDATE SET ts = excluded.ts;
INSERT INTO trips VALUES ('b', 'riga', 20) ON CONFLICT (uuid, city) DO UPDATE SET ts = excluded.ts;
INSERT INTO trips VALUES ('a', 'rome', 20) ON CONFLICT (uuid, city) DO UPDATE SET ts = excluded.ts;
MERGE INTO trips USING (SELECT) s ON false WHEN NOT MATCHED THEN INSERT VALUES ('b', 'rome', 20);
MERGE INTO trips USING (SELECT) s ON uuid = 'b' WHEN MATCHED THEN UPDATE SET city = 'rome';
TABLE placed;

-- on_stale_update holds for a move too, which cannot be skipped.
ALTER TABLE trips SET (on_stale_update = error);
UPDATE trips SET city = 'oslo', ts = 1 WHERE uuid = 'a';
ALTER TABLE trips SET (on_stale_update = skip);
UPDATE trips SET city = 'oslo', ts = 1 WHERE uuid = 'a';
ALTER TABLE trips RESET (on_stale_update);

-- DELETE forgets the key in every partition.
DELETE FROM trips WHERE uuid = 'b';
INSERT INTO trips VALUES ('b', 'oslo', 1, 'forgotten');

-- ATTACH refuses a table that has one of the keys.
CREATE TABLE west (uuid text NOT NULL UNIQUE, city text NOT NULL, ts int, made text, gone boolean)
  USING hudimerge WITH (:rule);
INSERT INTO west VALUES ('a', 'bern', 1, 'west'), ('w', 'bern', 1, 'west');
ALTER TABLE trips ATTACH PARTITION west FOR VALUES IN ('bern');
DELETE FROM west WHERE uuid = 'a';
ALTER TABLE trips ATTACH PARTITION west FOR VALUES IN ('bern');
INSERT INTO trips VALUES ('w', 'oslo', 2), ('c', 'bern', 30);
TABLE placed;
SELECT * FROM hudimerge.verify('trips');

-- A detached table takes its keys along, and still merges by them.  Its city is now insert-only.
ALTER TABLE trips DETACH PARTITION north;
INSERT INTO trips VALUES ('w', 'rome', 1, 'new');
INSERT INTO north VALUES ('w', 'riga', 3);
TABLE placed;
SELECT uuid, city, ts FROM north ORDER BY uuid;
DROP VIEW placed;
DROP TABLE trips, north;

-- global_key stands for the primary key less the partition columns, which primary_key adds.  The row
-- takes its column versions along, and its insert-only columns.
CREATE TABLE t (id int, day date NOT NULL, ts int, a text, b text, n serial) PARTITION BY RANGE (day)
  USING hudimerge WITH (primary_key = id, global_key = on, ordering = ts, partial_update = ignore_nulls, insert_only = n);
CREATE TABLE t_2030 PARTITION OF t FOR VALUES FROM ('2030-01-01') TO ('2031-01-01');
CREATE TABLE t_rest PARTITION OF t DEFAULT;
SELECT o->>'primary_key' AS primary_key, o->>'merge_key' AS merge_key FROM hudimerge.options('t') o;
INSERT INTO t VALUES (1, '2030-05-05', 10, 'a10', 'b10');
INSERT INTO t VALUES (1, '2040-05-05', 30, NULL, 'b30');
INSERT INTO t VALUES (1, '2030-05-05', 20, 'a20', 'b20');
SELECT tableoid::regclass, id, ts, a, b, n FROM t;

-- A tombstone in the DEFAULT partition outlasts a new partition.
SELECT hudimerge.delete_event('t', '{"id": 1, "ts": 50}');
CREATE TABLE t_2040 PARTITION OF t FOR VALUES FROM ('2040-01-01') TO ('2041-01-01');
INSERT INTO t VALUES (1, '2030-05-05', 40), (1, '2040-05-05', 40), (1, '2050-05-05', 40);
SELECT count(*) FROM t;
SELECT * FROM hudimerge.verify('t');
DROP TABLE t;

-- COPY keeps the order of a key's records, though they go to different partitions.
CREATE TABLE t (k int, p int, v text, PRIMARY KEY (k, p)) PARTITION BY LIST (p) USING hudimerge WITH (merge_key = k);
CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
CREATE TABLE t_2 PARTITION OF t FOR VALUES IN (2);
COPY t FROM STDIN;
1	1	first
1	2	second
1	1	last
\.
TABLE t;
DROP TABLE t;

-- An index that the key leads is enough.  Rows that are there must not share a key.
CREATE TABLE t (k int NOT NULL, p int, v text) PARTITION BY HASH (p) USING hudimerge;
CREATE TABLE t_0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE t_1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO t VALUES (1, 1, 'one'), (1, 3, 'another');
ALTER TABLE t SET (merge_key = k);
CREATE INDEX ON t (k, v);
ALTER TABLE t SET (merge_key = k);
UPDATE t SET p = 1;
ALTER TABLE t SET (merge_key = k);
DELETE FROM t WHERE v = 'another';
ALTER TABLE t SET (merge_key = k);
INSERT INTO t SELECT n % 3, n, 'record ' || n FROM generate_series(1, 30) n;
TABLE t ORDER BY k;
DROP TABLE t;

-- A foreign key to the primary key sees a move as an UPDATE's.
CREATE TABLE t (k int, p int, PRIMARY KEY (k, p)) PARTITION BY LIST (p) USING hudimerge WITH (merge_key = k);
CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
CREATE TABLE t_2 PARTITION OF t FOR VALUES IN (2);
CREATE TABLE strict (k int, p int, FOREIGN KEY (k, p) REFERENCES t);
CREATE TABLE following (k int, p int, FOREIGN KEY (k, p) REFERENCES t ON UPDATE CASCADE ON DELETE CASCADE);
INSERT INTO t VALUES (1, 1), (2, 1);
INSERT INTO strict VALUES (1, 1);
INSERT INTO following VALUES (2, 1);
INSERT INTO t VALUES (1, 2);
INSERT INTO t VALUES (2, 2);
TABLE following;
DROP TABLE strict, following, t;

-- In history a move is an update.  restore() counts it once.
CREATE TABLE t (k int, p int, PRIMARY KEY (k, p)) PARTITION BY LIST (p)
  USING hudimerge WITH (merge_key = k, history_retention = '1 day');
CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
CREATE TABLE t_2 PARTITION OF t FOR VALUES IN (2);
INSERT INTO t VALUES (1, 1);
SELECT hudimerge.current_instant('t') AS before \gset
INSERT INTO t VALUES (1, 2);
SELECT * FROM hudimerge.as_of(NULL::t, :before);
SELECT * FROM hudimerge.changes(NULL::t, :before);
SELECT op, before, after FROM hudimerge.cdc('t', :before);
SELECT hudimerge.restore('t', :before);
SELECT tableoid::regclass, * FROM t;
DROP TABLE t;
