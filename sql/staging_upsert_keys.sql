-- upsert() and precombine() with a merge_key, insert-only columns, column groups and unlisted ones.
\set VERBOSITY terse
CREATE TABLE landed (email text, ts int, name text, created int);
INSERT INTO landed VALUES ('a', 2, 'Ann', 2), ('b', 1, 'Bo', 1), ('b', 3, 'Bob', 3);

SELECT * FROM hudimerge.precombine(NULL::landed,
    '{"merge_key": "email", "ordering": "ts", "insert_only": "created"}');

-- The id and the insert-only column stay, in an ordinary table
CREATE TABLE plain (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, email text NOT NULL UNIQUE,
                    ts int, name text, created int) USING heap;
INSERT INTO plain (email, ts, name, created) VALUES ('a', 1, 'An', 1);
SELECT * FROM hudimerge.upsert('plain', 'landed',
    '{"merge_key": "email", "ordering": "ts", "insert_only": "created"}');
SELECT * FROM plain ORDER BY email;

-- ... even where the source deletes the key and sends it again.
CREATE VIEW again AS
    SELECT * FROM (VALUES ('a', 4, 4, true), ('a', 5, 5, false)) v (email, ts, created, gone);
SELECT * FROM hudimerge.upsert('plain', 'again',
    '{"merge_key": "email", "ordering": "ts", "insert_only": "created", "delete_column": "gone"}');
SELECT * FROM plain WHERE email = 'a';

SELECT * FROM hudimerge.upsert('plain', 'landed', '{"merge_key": "name"}');
CREATE TABLE spread (email text, ts int) PARTITION BY RANGE (ts);
CREATE INDEX ON spread (email);
SELECT * FROM hudimerge.upsert('spread', 'landed', '{"merge_key": "email"}');
CREATE TABLE keyless (email text UNIQUE, name text) USING heap;
SELECT * FROM hudimerge.upsert('keyless', 'landed', '{"merge_key": "email"}');
DROP TABLE plain, spread, keyless;

-- A hudimerge table draws the id itself, and so can defer.
CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, email text NOT NULL UNIQUE,
                ts int, name text, created int) USING hudimerge
    WITH (merge_key = 'email', ordering = 'ts', insert_only = 'created', report = 'record',
          auto_compact = off);
INSERT INTO t (email, ts, name, created) VALUES ('a', 1, 'An', 1);
SELECT * FROM hudimerge.upsert('t', 'landed');
SELECT pending_records > 1 AS deferred FROM hudimerge.tables WHERE table_name = 't'::regclass;
SELECT id = 1 AS first_id, email, ts, name, created FROM t ORDER BY email;
DROP TABLE t;

-- A group that the source lacks says nothing, whatever its defaults.
CREATE TABLE t (k int PRIMARY KEY, price_at int DEFAULT 100, price int, stock_at int, stock int)
    USING hudimerge WITH (column_groups = 'price_at: price; stock_at: stock');
CREATE TABLE plain (LIKE t INCLUDING INDEXES) USING heap;
INSERT INTO t VALUES (1, 5, 50, 5, 5);
INSERT INTO plain VALUES (1, 5, 50, 5, 5);
CREATE VIEW stocks AS SELECT * FROM (VALUES (1, 6, 6, 0), (1, 4, 4, 0), (2, 1, 1, 0)) v (k, stock_at, stock, price);
SELECT * FROM hudimerge.upsert('t', 'stocks');
SELECT * FROM t ORDER BY k;
SELECT * FROM hudimerge.upsert('plain', 'stocks',
    '{"column_groups": "price_at: price; stock_at: stock"}');
SELECT * FROM plain ORDER BY k;
DROP TABLE t, plain;

-- A column that is not listed keeps its version, so that an older record can still set it.
CREATE TABLE t (email text PRIMARY KEY, ts int, name text, city text) USING hudimerge
    WITH (ordering = 'ts', partial_update = 'ignore_unlisted');
INSERT INTO t VALUES ('a', 0, 'An', 'Oslo'), ('b', 0, 'B', 'Bern');
SELECT * FROM hudimerge.upsert('t', 'landed');
INSERT INTO t VALUES ('b', 2, 'late', 'Rome');
SELECT * FROM t ORDER BY email;
DROP TABLE t;

-- With a global key, a source without the partition column leaves the row where it is.
CREATE TABLE t (email text NOT NULL, ts int, name text, region int NOT NULL DEFAULT 1,
                PRIMARY KEY (email, region))
    PARTITION BY LIST (region) USING hudimerge WITH (merge_key = 'email', ordering = 'ts');
CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
CREATE TABLE two PARTITION OF t FOR VALUES IN (2);
INSERT INTO t VALUES ('a', 1, 'An', 2);
SELECT * FROM hudimerge.upsert('t', 'landed');
SELECT * FROM t ORDER BY email;
SELECT hudimerge.truncate_event('t', '{"ts": 2}');
INSERT INTO t VALUES ('a', 1, 'late', 1), ('c', 1, 'late', 2);
TABLE t;

DROP VIEW again, stocks;
DROP TABLE t, landed;

-- ignore_unlisted does not cover groups and column merges, so their values are carried.
CREATE TABLE carried (id int PRIMARY KEY, noted int, note text, total numeric DEFAULT 7, seen text DEFAULT 'never')
  USING hudimerge
  WITH (partial_update = 'ignore_unlisted', column_groups = 'noted: note', column_merge = 'total: sum, seen: last');
INSERT INTO carried VALUES (1, 1, 'kept', 1, 'kept');
CREATE VIEW few (id, noted) AS VALUES (1, 2), (2, 2);
SELECT * FROM hudimerge.upsert('carried', 'few');
TABLE carried ORDER BY id;
DROP TABLE carried;
DROP VIEW few;

-- Arrival is compared in the source's type, unless that is a string.
CREATE TEMP TABLE arrivals (id int, n int, at timestamp, digits text, v text);
INSERT INTO arrivals VALUES (1, 10, '2024-01-01 10:00', '10', 'last'), (1, 9, '2024-01-01 09:00', '9', 'first');
CREATE TEMP TABLE arrived (id int PRIMARY KEY, n text, at date, digits int, v text);
SELECT hudimerge.upsert('arrived', 'arrivals', '{"arrival": "n"}');
SELECT v FROM arrived;
SELECT hudimerge.upsert('arrived', 'arrivals', '{"arrival": "at"}');
SELECT v FROM arrived;
SELECT hudimerge.upsert('arrived', 'arrivals', '{"arrival": "digits"}');
SELECT v FROM arrived;
DROP TABLE arrivals, arrived;
