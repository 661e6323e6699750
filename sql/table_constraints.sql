-- Constraints hold for records and for merged rows.
\set VERBOSITY terse
CREATE TABLE parent (id int PRIMARY KEY, code text UNIQUE, gone boolean) USING hudimerge
    WITH (delete_column = 'gone');
CREATE TABLE child (k int PRIMARY KEY, id int REFERENCES parent DEFERRABLE,
                    code text REFERENCES parent (code) ON UPDATE CASCADE ON DELETE CASCADE)
    USING hudimerge WITH (auto_compact = off);
INSERT INTO parent VALUES (1, 'a'), (2, 'b'), (3, 'c');

-- A record is checked even if it loses.
INSERT INTO child VALUES (1, 9), (1, 1);
INSERT INTO child VALUES (1, 1, NULL), (2, NULL, 'b'), (3, NULL, 'c');

-- Pending rows hold on to their parent, and follow it.
DELETE FROM parent WHERE id = 1;
INSERT INTO parent VALUES (1, 'a', true);
SELECT hudimerge.delete_event('parent', '{"id": 1}');
INSERT INTO parent VALUES (2, 'renamed', false), (3, 'c', true);
SELECT * FROM child ORDER BY k;

-- A deferred check is dropped with the row, but not by a DELETE that was rolled back.
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO child VALUES (5, 9), (6, 9), (7, 8);
DELETE FROM child WHERE k = 5;
UPDATE child SET id = 1 WHERE k = 6;
INSERT INTO parent VALUES (8, 'late');
COMMIT;
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO child VALUES (5, 9);
SAVEPOINT s;
DELETE FROM child WHERE k = 5;
ROLLBACK TO s;
COMMIT;

-- A fold does not take away the check of the UPDATE before it.
ALTER TABLE child SET (table_type = 'cow', partial_update = 'ignore_nulls');
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
UPDATE child SET id = 9 WHERE k = 1;
INSERT INTO child VALUES (1, NULL, 'a');
COMMIT;
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
UPDATE child SET id = 9 WHERE k = 1;
INSERT INTO child VALUES (1, NULL, 'a');
UPDATE child SET id = 2 WHERE k = 1;
COMMIT;
SELECT * FROM child WHERE k = 1;
DROP TABLE child, parent;

-- An upsert replaces a published row only if subscribers could be told.
CREATE TABLE published (k int PRIMARY KEY, v int) USING hudimerge;
ALTER TABLE published REPLICA IDENTITY NOTHING;
SET client_min_messages = error;
CREATE PUBLICATION regress_p FOR TABLE published;
RESET client_min_messages;
INSERT INTO published VALUES (1, 1);
INSERT INTO published VALUES (1, 2);
DROP PUBLICATION regress_p;
DROP TABLE published;

-- Unique and exclusion constraints take records in their order.
CREATE TABLE rooms (k int PRIMARY KEY, tag text UNIQUE, seat int UNIQUE DEFERRABLE, during int4range,
                    EXCLUDE USING gist (during WITH &&)) USING hudimerge;
INSERT INTO rooms VALUES (1, 'a', 1, '[1,5)'), (2, 'b', 2, '[5,9)');
INSERT INTO rooms VALUES (2, 'c', 1, '[6,9)'), (1, 'b', 2, '[1,6)');
INSERT INTO rooms VALUES (3, 'b', 3, NULL);
INSERT INTO rooms VALUES (3, 'd', 2, NULL);
INSERT INTO rooms VALUES (3, 'd', 3, '[2,3)');
SELECT * FROM rooms ORDER BY k;
-- A NULL skips the exclusion check, and must leave the index's next scan alone.
SET enable_seqscan = off;
SET enable_bitmapscan = off;
INSERT INTO rooms VALUES (4, NULL, NULL, NULL);
SELECT k FROM rooms WHERE during && '[1,2)';
RESET ALL;
DROP TABLE rooms;

-- A merged row is checked, and its generated columns are computed.
CREATE TABLE spans (k int PRIMARY KEY, low int, high int, CHECK (low <= high),
                    width int GENERATED ALWAYS AS (high - low) STORED)
    USING hudimerge WITH (partial_update = 'ignore_nulls');
INSERT INTO spans VALUES (1, 2, NULL), (1, NULL, 7);
INSERT INTO spans VALUES (1, 8, NULL);
TABLE spans;
DROP TABLE spans;

-- What the base or an index would refuse is refused when it is sent.
CREATE TABLE limited (k text PRIMARY KEY, n int, fixed text) USING hudimerge WITH (auto_compact = off);
ALTER TABLE limited ALTER fixed SET STORAGE plain;
CREATE INDEX ON limited ((10 / n));
\set VERBOSITY sqlstate
INSERT INTO limited VALUES ('zero', 0);
INSERT INTO limited SELECT string_agg(md5(i::text), ''), 1 FROM generate_series(1, 100) i;
INSERT INTO limited VALUES ('wide', 1, repeat('x', 9000));
INSERT INTO limited VALUES (repeat('compressible', 1000), 1), ('small', 1);
SELECT length(k) FROM limited ORDER BY 1;

-- An index that is built concurrently is checked against the records from before it.
INSERT INTO limited VALUES ('seven', 7), ('also seven', 7);
CREATE INDEX CONCURRENTLY fails ON limited ((1 / (n - 7)));
DROP INDEX fails;
CREATE UNIQUE INDEX CONCURRENTLY fails ON limited (n) WHERE n > 1;
DROP INDEX fails;
CREATE INDEX CONCURRENTLY ON limited (n);
REINDEX TABLE CONCURRENTLY limited;
SELECT hudimerge.compact('limited') >= 0 AS compacts;
SELECT count(*) FROM limited;
SELECT * FROM hudimerge.verify('limited');
DROP TABLE limited;
