-- upsert() with on_error = reject, rejected() and clear_rejected().
\set VERBOSITY terse
\set reject '''{"on_error": "reject", "arrival": "seq"}'''
\set reject_by_ts '''{"on_error": "reject", "arrival": "seq", "ordering": "ts", "delete_column": "op", "delete_value": "d"}'''

CREATE TABLE landed (seq serial, k text, ts text, n text, op text, unused text);
INSERT INTO landed (k, ts, n, op) VALUES
    ('1', '1', '1', 'u'), ('2', NULL, '1', 'u'), ('3', '1', 'many', 'u'), ('4', '1', '-1', 'u'),
    (NULL, '1', '1', 'u'),
    -- The good records of a key count, though its newest is bad.
    ('5', '1', '1', 'u'), ('5', '9', '-1', 'u'), ('5', '2', '2', 'u'),
    -- A delete event still hides an older record that comes after the bad one.
    ('6', '5', '0', 'd'), ('6', '9', '-1', 'u'), ('6', '4', '1', 'u'),
    ('7', '8', '-1', 'u'), ('7', '9', '-2', 'u');
CREATE TABLE t (k int PRIMARY KEY, ts int, n int CHECK (n >= 0), op text) USING hudimerge
    WITH (ordering = 'ts', delete_column = 'op', delete_value = 'd');
CREATE TABLE plain (k int PRIMARY KEY, ts int, n int CHECK (n >= 0), op text) USING heap;
INSERT INTO t VALUES (6, 1, 1, 'u');
INSERT INTO plain VALUES (6, 1, 1, 'u');

SELECT * FROM hudimerge.upsert('t', 'landed', '{"on_error": "fail"}');
SELECT * FROM hudimerge.upsert('t', 'landed', '{"on_error": "skip"}');
SELECT * FROM hudimerge.upsert('t', 'landed', :reject);
SELECT * FROM t ORDER BY k;
SELECT record, sqlstate, message FROM hudimerge.rejected('t') ORDER BY record -> 'seq';
SELECT * FROM hudimerge.upsert('plain', 'landed', :reject_by_ts);
SELECT * FROM plain ORDER BY k;
SELECT record -> 'seq' AS seq, sqlstate FROM hudimerge.rejected('plain') ORDER BY 1;

-- forget() takes a key's rejected records too, whatever the type and the case of their fields.
SELECT hudimerge.forget('t', '{"k": 7}'), hudimerge.forget('t', '{"k": 7}');
CREATE VIEW shouted AS SELECT 1 AS seq, 8 AS "K", 'never' AS ts;
SELECT inserted FROM hudimerge.upsert('t', 'shouted', :reject);
SELECT hudimerge.forget('t', '{"k": "8", "ts": 1}');
DROP VIEW shouted;

-- They are a part of the transaction, outlast TRUNCATE, and belong to one table.
BEGIN;
SELECT hudimerge.clear_rejected('t');
ROLLBACK;
TRUNCATE t;
SELECT hudimerge.clear_rejected('plain'), hudimerge.clear_rejected('plain');
SELECT count(*), bool_and(rejected_at <= now()) FROM hudimerge.rejected('t');
ALTER TABLE t SET ACCESS METHOD heap;
SELECT count(*) FROM hudimerge.rejected('t');
DROP TABLE t;
BEGIN;
CREATE TEMP TABLE brief (k int PRIMARY KEY, n int) USING heap ON COMMIT DROP;
SELECT inserted FROM hudimerge.upsert('brief', 'landed', :reject);
COMMIT;
SELECT count(*) FROM hudimerge.rejections;
DROP TABLE plain, landed;

-- Unique and foreign keys, domains, partitions, triggers and the rule's own errors.
CREATE DOMAIN short AS text CHECK (length(VALUE) < 4);
CREATE TABLE known (id int PRIMARY KEY) USING heap;
INSERT INTO known VALUES (1);
CREATE TABLE t (k int PRIMARY KEY, ref int REFERENCES known, s short, left_out text[])
    PARTITION BY RANGE (k) USING hudimerge WITH (missing_column = 'left_out');
CREATE TABLE low PARTITION OF t (UNIQUE (s)) FOR VALUES FROM (0) TO (10);
CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.s = 'no' THEN RAISE 'vetoed'; END IF;
    IF NEW.s = 'ser' THEN RAISE serialization_failure; END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER veto BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION veto();
CREATE TABLE landed (seq int, k int, ref int, s text, left_out text[], extra json);
INSERT INTO landed VALUES
    (1, 1, 1, 'a', NULL), (2, 2, 1, 'a', NULL), (3, 3, 2, 'b', NULL), (4, 4, 1, 'long', NULL),
    (5, 5, 1, 'no', NULL), (6, 6, 1, 'c', '{nothing}'), (7, 17, 1, 'd', NULL),
    (NULL, 8, 1, 'e', NULL);
UPDATE landed SET extra = '"\u0000"' WHERE k = 17;
SELECT * FROM hudimerge.upsert('t', 'landed', :reject);
SELECT record -> 'k' AS k, record -> 'extra' AS extra, sqlstate FROM hudimerge.rejected('t')
ORDER BY (record ->> 'k')::int;
SELECT hudimerge.clear_rejected('t');

-- An error that is not a record's fault fails the call.
INSERT INTO landed VALUES (9, 9, 1, 'ser');
SELECT * FROM hudimerge.upsert('t', 'landed', :reject);
DELETE FROM landed WHERE k = 9;
CREATE FUNCTION closed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'closed'; END $$;
CREATE TRIGGER closed BEFORE INSERT ON t EXECUTE FUNCTION closed();
SELECT * FROM hudimerge.upsert('t', 'landed', :reject);
SELECT count(*) FROM hudimerge.rejected('t');
DROP TABLE t, known, landed;

CREATE TABLE t (k int PRIMARY KEY, n int CHECK (n >= 0)) USING hudimerge;
CREATE TABLE landed (seq int, k int, n int, secret text);
INSERT INTO landed VALUES (1, 1, -1, 'hidden'), (2, 2, 2, 'hidden');
CREATE ROLE regress_loader;
GRANT SELECT (seq, k, n) ON landed TO regress_loader;
SET ROLE regress_loader;
SELECT * FROM hudimerge.upsert('t', 'landed', :reject);
RESET ROLE;
GRANT ALL ON t TO regress_loader;
SET ROLE regress_loader;
SELECT * FROM hudimerge.upsert('t', 'landed', :reject);
SELECT * FROM hudimerge.rejected('t');
SELECT hudimerge.clear_rejected('t');
SELECT * FROM hudimerge.rejections;
SELECT count(*) FROM hudimerge.marks_to_dump('t');
RESET ROLE;
SELECT record FROM hudimerge.rejected('t');
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY odd ON t USING (k % 2 = 1);
SET ROLE regress_loader;
SELECT * FROM hudimerge.upsert('t', 'landed', :reject);
RESET ROLE;
SELECT * FROM hudimerge.rejected('t_pkey');
DELETE FROM hudimerge.rejections;
DROP TABLE t, landed;

-- Several batches, a key that spills to a file, and a source that could be read in parallel.
CREATE TABLE landed WITH (parallel_workers = 2) AS
    SELECT seq, least(seq, 2000) AS k, CASE seq % 500 WHEN 0 THEN '-1' WHEN 7 THEN 'x' ELSE '1' END AS n
    FROM generate_series(1, 4000) seq;
CREATE TABLE t (k int PRIMARY KEY, n int CHECK (n >= 0)) USING hudimerge
    WITH (column_merge = 'n: sum');
SET work_mem = '64kB';
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SELECT * FROM hudimerge.upsert('t', 'landed', :reject);
RESET work_mem;
SELECT count(*), sum(n) FROM t;
SELECT sqlstate, count(*) FROM hudimerge.rejected('t') GROUP BY 1 ORDER BY 1;

DROP TABLE t, landed;
DROP FUNCTION veto, closed;
DROP DOMAIN short;
DROP ROLE regress_loader;

-- forget() finds a rejected record however its key is spelled.
CREATE TEMP TABLE readings (at timestamptz, device uuid, n numeric, v int CHECK (v > 0), PRIMARY KEY (at, device, n))
    USING hudimerge;
CREATE TEMP TABLE sent AS
    SELECT timestamptz '2024-01-01 00:00Z' AS at, device, 1.50 AS n, 0 AS v
    FROM unnest(ARRAY[repeat('A', 32), repeat('B', 32), 'no uuid']) device;
SELECT inserted FROM hudimerge.upsert('readings', 'sent', '{"on_error": "reject"}');
SELECT hudimerge.forget('readings',
    '{"at": "2024-01-01 09:00+09", "device": "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa", "n": 1.5}');
SELECT record ->> 'device' AS device FROM hudimerge.rejected('readings') ORDER BY sqlstate;
DROP TABLE readings, sent;
