-- A transaction's own records: reads, savepoints, and batches that are flushed from deeper inside.
CREATE TABLE mor (k int PRIMARY KEY, v text) USING hudimerge WITH (auto_compact = off);
CREATE TABLE cow (k int PRIMARY KEY, v text) USING hudimerge WITH (table_type = 'cow');

BEGIN;
INSERT INTO mor VALUES (1, 'outer');
SAVEPOINT a;
TABLE mor;
INSERT INTO mor VALUES (1, 'inner'), (2, 'inner');
TABLE mor;
ROLLBACK TO a;
TABLE mor;
INSERT INTO mor VALUES (3, 'released');
RELEASE a;
-- Its own records have no instant yet, so they stay pending.
SELECT hudimerge.compact('mor');
COMMIT;
TABLE mor;

BEGIN;
INSERT INTO mor VALUES (1, 'rolled back');
ROLLBACK;

-- A cursor keeps its snapshot, in both directions.
BEGIN;
INSERT INTO mor VALUES (4, 'before');
DECLARE c SCROLL CURSOR FOR SELECT * FROM mor;
INSERT INTO mor VALUES (4, 'after'), (5, 'after');
SELECT hudimerge.compact('mor');
FETCH ALL c;
FETCH BACKWARD ALL c;
COMMIT;

-- A volatile function sees the records that its statement has sent so far, as it would on a heap,
-- and they survive the rollback of the block in which it looked.
CREATE FUNCTION count_then_fail(t regclass) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    n int;
BEGIN
    EXECUTE format('SELECT count(*) FROM %s', t) INTO n;
    RAISE division_by_zero;
EXCEPTION WHEN division_by_zero THEN
    RETURN n;
END $$;
TRUNCATE mor;
INSERT INTO mor SELECT i % 4, count_then_fail('mor') FROM generate_series(1, 5) i;
INSERT INTO cow SELECT i % 4, count_then_fail('cow') FROM generate_series(1, 5) i;
SELECT * FROM mor FULL JOIN cow USING (k) ORDER BY k;

-- Records of a nested statement come between those of the outer one.
CREATE FUNCTION send(t regclass, k int, v text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('INSERT INTO %s VALUES ($1, $2)', t) USING k, v;
    RETURN 'outer';
END $$;
TRUNCATE mor, cow;
INSERT INTO mor SELECT i, send('mor', 3 - i, 'nested') FROM generate_series(1, 2) i;
INSERT INTO cow SELECT i, send('cow', 3 - i, 'nested') FROM generate_series(1, 2) i;
SELECT * FROM mor FULL JOIN cow USING (k) ORDER BY k;

-- A WITH query that nothing reads still runs.
WITH a AS (INSERT INTO mor VALUES (7, 'with')), b AS (INSERT INTO cow VALUES (7, 'with')) SELECT 1;
SELECT * FROM mor FULL JOIN cow USING (k) WHERE k = 7;

-- Parallel workers see the leader's records, also from inside a function.
CREATE FUNCTION value_of(int) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    AS 'SELECT max(v) FROM mor WHERE k = $1';
CREATE TABLE keys AS SELECT 8 AS k FROM generate_series(1, 1000);
BEGIN;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SET LOCAL parallel_leader_participation = off;
INSERT INTO mor VALUES (8, 'own');
SELECT count(*) FROM keys WHERE value_of(k) = 'own';
COMMIT;

-- A procedure commits as it goes.
DO $$ BEGIN
    FOR i IN 1..3 LOOP
        INSERT INTO mor VALUES (9, i);
        IF i < 3 THEN COMMIT; ELSE ROLLBACK; END IF;
    END LOOP;
END $$;
SELECT v FROM mor WHERE k = 9;

-- A table can be made, filled and dropped before the commit.
BEGIN;
CREATE TABLE brief (k int PRIMARY KEY) USING hudimerge;
INSERT INTO brief VALUES (1);
TRUNCATE brief;
INSERT INTO brief VALUES (2), (2);
TABLE brief;
INSERT INTO brief VALUES (3);
DROP TABLE brief;
COMMIT;

CREATE TEMP TABLE scratch (k int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = 'ts')
    ON COMMIT DELETE ROWS;
SELECT hudimerge.delete_event('scratch', '{"k": 1, "ts": 5}');
BEGIN;
INSERT INTO scratch VALUES (1, 1), (1, 2);
TABLE scratch;
COMMIT;
TABLE scratch;

SELECT * FROM hudimerge.verify('mor') UNION ALL SELECT * FROM hudimerge.verify('cow');
DROP TABLE mor, cow, keys, scratch;
DROP FUNCTION count_then_fail, send, value_of;
