-- as_of() on bottom runs of several blocks, which it reads by column.
CREATE SCHEMA history_sorted;
SET search_path = history_sorted, hudimerge;
CREATE TABLE t (junk int, k text PRIMARY KEY, ts int, v text, n int, gone boolean) PARTITION BY RANGE (k)
  USING hudimerge WITH (ordering = 'ts', delete_column = 'gone', base_layout = 'sorted',
                        history_retention = '1 day', auto_compact = off);
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('3');
ALTER TABLE t DROP junk;
CREATE TABLE t2 PARTITION OF t DEFAULT;
INSERT INTO t SELECT to_char(i, 'FM0000'), 1, md5(i::text), i, i % 500 = 0 FROM generate_series(1, 6000) i
  WHERE i % 7 > 0;
SELECT compact('t');
INSERT INTO t VALUES ('0001', 2, 'pending then', 0), ('0002', 0, 'late', 0);
SELECT current_instant('t') AS past \gset
CREATE TABLE expected USING heap AS TABLE t;
CREATE VIEW differences AS
SELECT (SELECT count(*) FROM (SELECT * FROM as_of(NULL::t, :past) EXCEPT ALL TABLE expected) d) AS extra,
       (SELECT count(*) FROM as_of(NULL::t, :past)) - (SELECT count(*) FROM expected) AS more,
       (SELECT sum(n) FROM as_of(NULL::t, :past)) - (SELECT sum(n) FROM expected) AS in_sum,
       (SELECT count(*) FROM (SELECT v FROM expected EXCEPT ALL SELECT v FROM as_of(NULL::t, :past)) d) AS lost;

-- Later records change, delete and add keys, and a statement takes some into the heap.
INSERT INTO t SELECT to_char(i, 'FM0000'), 3, 'later', 0, i % 3 = 0 FROM generate_series(100, 6100, 100) i;
UPDATE t SET n = 0 WHERE k IN ('0050', '2999', '3001');
TABLE differences;
SELECT compact('t') > 0 AS compacted;
SELECT sorted_rows > 5000 AS in_bottom_runs FROM tables WHERE table_name = 't'::regclass;
TABLE differences;

-- A pending record that ties with a row in a bottom run is a change only if its values differ.
SELECT current_instant('t') AS compacted \gset
INSERT INTO t VALUES ('0003', 1, md5('3'), 3, false), ('0004', 1, md5('4'), -4, false),
  ('0005', 2, NULL, NULL, NULL), ('0006', 0, '', 0, false);
SELECT k, ts, n FROM changes(NULL::t, :compacted) ORDER BY k;

-- A policy looks at a column that the query does not.
CREATE ROLE regress_sorted_reader;
GRANT USAGE ON SCHEMA history_sorted TO regress_sorted_reader;
GRANT SELECT ON t TO regress_sorted_reader;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY some_rows ON t USING (n BETWEEN 10 AND 12);
SET ROLE regress_sorted_reader;
SELECT k FROM as_of(NULL::t, :past) ORDER BY k;
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA history_sorted CASCADE;
DROP ROLE regress_sorted_reader;
