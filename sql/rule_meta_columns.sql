-- _hoodie_commit_time, _hoodie_commit_seqno and _hoodie_record_key
CREATE TABLE t (id int PRIMARY KEY, ts int, note text, _hoodie_commit_time text,
                _hoodie_commit_seqno varchar(64), _hoodie_record_key text)
  USING hudimerge WITH (ordering = 'ts', partial_update = 'ignore_nulls');

SET TimeZone = 'Asia/Tokyo';
BEGIN;
INSERT INTO t VALUES (1, 5, NULL, 'given', 'given', 'given'), (2, 5, NULL, NULL, NULL, NULL);
SELECT id, _hoodie_record_key,
       _hoodie_commit_time = to_char(now() AT TIME ZONE 'UTC', 'YYYYMMDDHH24MISSMS') AS is_start,
       starts_with(_hoodie_commit_seqno, _hoodie_commit_time || '_') AS seqno_has_time,
       count(*) OVER (PARTITION BY _hoodie_commit_seqno) AS with_that_seqno
FROM t ORDER BY id;
COMMIT;

-- A record that loses leaves them alone, even if it fills a gap.
CREATE TABLE earlier AS TABLE t;
INSERT INTO t VALUES (1, 4, 'late'), (2, 6, 'newer');
SELECT id, t.note, t._hoodie_commit_seqno = earlier._hoodie_commit_seqno AS unchanged
FROM t JOIN earlier USING (id) ORDER BY id;
DROP TABLE t, earlier;

-- The record key does not depend on the writer's settings, and leaves them as they were.
CREATE TABLE t (at timestamptz, span interval, f float8, b bytea, city text, _hoodie_record_key text,
                PRIMARY KEY (city, at, span, f, b))
  USING hudimerge WITH (table_type = 'cow');
SET DateStyle = 'German';
SET IntervalStyle = 'iso_8601';
SET extra_float_digits = -10;
SET bytea_output = 'escape';
INSERT INTO t VALUES ('2030-01-02 03:04:05+00', '1 day', 0.123456789, 'ab', 'Oslo');
SELECT at, _hoodie_record_key FROM t;
DROP TABLE t;

-- Other types
CREATE TABLE t (id int PRIMARY KEY, _hoodie_commit_time timestamptz, _hoodie_commit_seqno bigint)
  USING hudimerge;
CREATE TABLE digits (id int PRIMARY KEY, _hoodie_commit_time bigint) USING hudimerge;
BEGIN;
INSERT INTO t VALUES (1), (2);
INSERT INTO digits VALUES (1);
SELECT id, _hoodie_commit_time = date_trunc('milliseconds', now()) AS is_start,
       rank() OVER (ORDER BY _hoodie_commit_seqno)
FROM t ORDER BY id;
SELECT _hoodie_commit_time::text = to_char(now() AT TIME ZONE 'UTC', 'YYYYMMDDHH24MISSMS') AS is_start
FROM digits;
COMMIT;
DROP TABLE t, digits;

-- Under a merge function they follow the record that last changed the row.
CREATE TABLE t (id int PRIMARY KEY, n int, _hoodie_commit_seqno text) USING hudimerge;
CREATE FUNCTION add(stored t, incoming t) RETURNS t IMMUTABLE LANGUAGE plpgsql AS
'BEGIN stored.n := stored.n + incoming.n; RETURN stored; END';
ALTER TABLE t SET (merge_function = 'add');
INSERT INTO t VALUES (1, 1), (2, 1);
CREATE TABLE earlier AS TABLE t;
INSERT INTO t VALUES (1, 0), (2, 1);
SELECT id, t.n, t._hoodie_commit_seqno = earlier._hoodie_commit_seqno AS unchanged
FROM t JOIN earlier USING (id) ORDER BY id;
ALTER TABLE t RESET (merge_function);
DROP FUNCTION add;
DROP TABLE t, earlier;
