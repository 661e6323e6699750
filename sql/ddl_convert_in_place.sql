-- convert() changes no file, and leaves a table with a heap base.
CREATE SCHEMA in_place;
SET search_path = in_place;
CREATE VIEW files AS SELECT oid, relfilenode FROM pg_class WHERE relfilenode <> 0;
CREATE VIEW rules AS
SELECT relname, amname, o ->> 'primary_key' AS key, o ->> 'ordering' AS ordering, o ->> 'table_type' AS type
FROM pg_class c LEFT JOIN pg_am a ON a.oid = relam, hudimerge.options(c.oid) o
WHERE relnamespace = 'in_place'::regnamespace AND relkind IN ('r', 'p') ORDER BY relname;

CREATE TABLE t (id int PRIMARY KEY, ts int, note text, gone boolean);
CREATE INDEX ON t (note);
INSERT INTO t VALUES (1, 5, 'kept', false), (2, 5, 'kept', false);
CREATE TEMP TABLE files_before AS TABLE files;
PREPARE send AS INSERT INTO t VALUES (1, 4, 'late', false), (3, 1, 'new', false);
EXECUTE send;
BEGIN;
SELECT hudimerge.convert('t');
ROLLBACK;
EXECUTE send;
SELECT hudimerge.convert('t', '{"ordering": "ts", "delete_column": "gone", "auto_compact": false}');
SELECT count(*) AS rewritten FROM (TABLE files_before EXCEPT TABLE files) f;
EXECUTE send;
INSERT INTO t VALUES (2, 6, NULL, true);
SELECT * FROM t ORDER BY id;
SELECT base_layout, hudimerge.options('t') ? 'base_layout' AS is_shown
FROM hudimerge.tables WHERE table_name = 't'::regclass;
SELECT pg_describe_object(refclassid, refobjid, 0) FROM pg_depend
WHERE objid = 't'::regclass AND refclassid = 'pg_am'::regclass;
SELECT hudimerge.convert('t');

-- SET ACCESS METHOD undoes it, and it can be done again.
ALTER TABLE t SET ACCESS METHOD heap;
\d t
SELECT hudimerge.convert('t', '{"ordering": "ts", "base_layout": "sorted", "auto_compact": false}');
INSERT INTO t VALUES (2, 1, 'no longer hidden', false);
SELECT FROM hudimerge.compact('t');
SELECT * FROM t ORDER BY id;
SELECT base_layout FROM hudimerge.tables WHERE table_name = 't'::regclass;
SELECT count(*) AS problems FROM hudimerge.verify('t');
DROP TABLE t;

-- With a new key, the duplicates merge in physical order, and the other rows stay where they are.
CREATE FUNCTION complain() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'fired'; END $$;
CREATE TABLE t (id int, junk int, ts int, city text, gone boolean, n int GENERATED ALWAYS AS IDENTITY);
ALTER TABLE t ALTER city SET STORAGE EXTERNAL;
CREATE INDEX ON t (ts);
INSERT INTO t (id, ts, city, gone) VALUES
  (1, 1, 'alone', false), (2, 5, NULL, false), (2, 4, repeat('x', 9000), false), (3, 1, 'first', false),
  (3, 1, 'tied', false), (4, 9, NULL, true), (5, 1, 'deleted', false), (5, 2, NULL, true);
ALTER TABLE t DROP junk, ADD added text DEFAULT 'later';
CREATE TRIGGER before_row BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION complain();
CREATE TRIGGER after_row AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION complain();
CREATE TRIGGER after_all AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON t EXECUTE FUNCTION complain();
TRUNCATE files_before;
INSERT INTO files_before SELECT * FROM files WHERE oid <> 'files_before'::regclass;
SELECT hudimerge.convert('t', '{"primary_key": "id", "ordering": "ts", "delete_column": "gone",
  "partial_update": "ignore_nulls", "history_retention": "1 day"}');
SELECT count(*) AS rewritten FROM (TABLE files_before EXCEPT TABLE files) f;
SELECT id, ts, left(city, 5), length(city), n, added, ctid = '(0,1)' AS stayed FROM t ORDER BY id;
TABLE rules;
SELECT action FROM hudimerge.timeline('t');
ALTER TABLE t DISABLE TRIGGER USER;
INSERT INTO t (id, ts, city) VALUES (2, 3, 'older'), (4, 8, 'hidden'), (5, 1, 'hidden');
SELECT id, left(city, 5) FROM t ORDER BY id;
SELECT count(*) AS problems FROM hudimerge.verify('t');
DROP TABLE t;

-- The same under a sum, with sorts that spill, and under a merge function.
SET maintenance_work_mem = '1MB';
CREATE TABLE t AS SELECT 'key ' || i % 25000 AS id, i AS n FROM generate_series(1, 30000) i;
SELECT hudimerge.convert('t', '{"primary_key": "id", "column_merge": "n: sum"}');
SELECT count(*), sum(n) FROM t;
RESET maintenance_work_mem;
DROP TABLE t;
CREATE TABLE t AS SELECT 1 AS id, letter FROM unnest(ARRAY['a', 'b', 'c']) letter;
CREATE FUNCTION append(a t, b t) RETURNS t IMMUTABLE RETURN ROW(a.id, a.letter || b.letter)::t;
SELECT hudimerge.convert('t', '{"primary_key": "id", "merge_function": "append"}');
TABLE t;
DROP TABLE t CASCADE;

-- A merged row must satisfy its foreign key.
CREATE TABLE pairs (a int, b int, PRIMARY KEY (a, b));
CREATE TABLE t (id int, a int, b int, FOREIGN KEY (a, b) REFERENCES pairs);
INSERT INTO t VALUES (1, 7, NULL), (1, NULL, 8);
SELECT hudimerge.convert('t', '{"primary_key": "id", "partial_update": "ignore_nulls"}');
INSERT INTO pairs VALUES (7, 8);
SELECT hudimerge.convert('t', '{"primary_key": "id", "partial_update": "ignore_nulls"}');
TABLE t;
DROP TABLE t, pairs;

-- Partitions, whose columns lie in different places
CREATE TABLE p (id int, day int, ts int) PARTITION BY LIST (day);
CREATE TABLE p1 (ts int, day int, id int);
ALTER TABLE p ATTACH PARTITION p1 FOR VALUES IN (1);
CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2, 3) PARTITION BY LIST (day);
CREATE TABLE p2a PARTITION OF p2 FOR VALUES IN (2);
CREATE TABLE p2b PARTITION OF p2 FOR VALUES IN (3) USING hudimerge;
INSERT INTO p VALUES (1, 1, 2), (1, 1, 1), (1, 2, 1), (1, 3, 1), (1, 3, 3);
SELECT hudimerge.convert('p');
ALTER TABLE p2b SET ACCESS METHOD heap;
SELECT hudimerge.convert('p', '{"primary_key": ["id", "day"], "ordering": "ts", "table_type": "cow"}');
TABLE rules;
INSERT INTO p VALUES (1, 1, 0), (1, 2, 9);
SELECT * FROM p ORDER BY day;

-- ATTACH PARTITION converts a heap, or a partitioned table with its heaps.
CREATE TABLE p4 (day int NOT NULL, id int NOT NULL, ts int);
INSERT INTO p4 VALUES (4, 1, 5);
CREATE TABLE p5 (LIKE p INCLUDING ALL) PARTITION BY LIST (day);
CREATE TABLE p5a PARTITION OF p5 FOR VALUES IN (5);
CREATE TABLE p5b PARTITION OF p5 FOR VALUES IN (6) USING hudimerge WITH (ordering = ts);
TRUNCATE files_before;
INSERT INTO files_before SELECT * FROM files WHERE oid <> 'files_before'::regclass;
ALTER TABLE p ATTACH PARTITION p4 FOR VALUES IN (7);
SELECT hudimerge.options('p4') IS NULL AS still_a_heap;
ALTER TABLE p ATTACH PARTITION p4 FOR VALUES IN (4);
ALTER TABLE p ATTACH PARTITION p5 FOR VALUES IN (5, 6);
ALTER TABLE p5b SET (table_type = cow);
ALTER TABLE p ATTACH PARTITION p5 FOR VALUES IN (5, 6);
SELECT count(*) AS rewritten FROM (TABLE files_before EXCEPT TABLE files) f;
INSERT INTO p SELECT 1, day, ts FROM generate_series(4, 6) day, unnest(ARRAY[4, 3]) ts;
SELECT * FROM p WHERE day > 3 ORDER BY day;
SELECT count(*) AS problems FROM hudimerge.verify('p');
ALTER TABLE p SET ACCESS METHOD heap;
TABLE rules;
DROP TABLE p;

-- A global key merges across partitions, and a heap may not bring it a second row.
CREATE TABLE p (id int, day int, ts int) PARTITION BY LIST (day);
CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
INSERT INTO p VALUES (1, 1, 2), (1, 2, 1), (2, 1, 1), (2, 2, 2), (3, 1, 1);
SELECT hudimerge.convert('p', '{"primary_key": "id", "global_key": true, "ordering": "ts"}');
CREATE TABLE p3 (LIKE p);
INSERT INTO p3 VALUES (3, 3, 1), (4, 3, 1);
ALTER TABLE p ATTACH PARTITION p3 FOR VALUES IN (3);
DELETE FROM p3 WHERE id = 3;
ALTER TABLE p ATTACH PARTITION p3 FOR VALUES IN (3);
INSERT INTO p VALUES (4, 1, 2), (3, 3, 2);
SELECT * FROM p ORDER BY id;
DROP TABLE p;

-- Refusals, each of which leaves the table as it was
CREATE TABLE t (id int, ts int, code int UNIQUE, shape point);
INSERT INTO t VALUES (1, 1, 1), (1, NULL, 2), (NULL, 1, 3);
SELECT hudimerge.convert(NULL);
SELECT hudimerge.convert('t', NULL);
SELECT hudimerge.convert(0);
SELECT hudimerge.convert('rules');
SELECT hudimerge.convert('t_code_key');
SELECT hudimerge.convert('pg_description');
SELECT hudimerge.convert('hudimerge.delta');
SELECT hudimerge.convert('t', '[]');
SELECT hudimerge.convert('t', '{"orderin": "ts"}');
SELECT hudimerge.convert('t', '{"arrival": "ts"}');
SELECT hudimerge.convert('t', '{"primary_key": "shape"}');
SELECT hudimerge.convert('t', '{"ordering": "ts"}');
SELECT hudimerge.convert('t', '{"primary_key": "id"}');
SELECT hudimerge.convert('t') FROM t;
BEGIN READ ONLY;
SELECT hudimerge.convert('t');
ROLLBACK;
DELETE FROM t WHERE id IS NULL;
CREATE TABLE child (code int REFERENCES t (code));
SELECT hudimerge.convert('t', '{"primary_key": "id"}');
DROP TABLE child;
CREATE ROLE regress_converter;
GRANT USAGE ON SCHEMA in_place TO regress_converter;
GRANT ALL ON t TO regress_converter;
SET ROLE regress_converter;
SELECT hudimerge.convert('t');
RESET ROLE;
CREATE TABLE d (id int PRIMARY KEY DEFERRABLE, other int);
SELECT hudimerge.convert('d');
SELECT hudimerge.convert('d', '{"primary_key": "other"}');
TABLE rules;

-- The owner needs no other right, and a failed call leaves no command under way.
ALTER TABLE t OWNER TO regress_converter;
GRANT CREATE ON SCHEMA in_place TO regress_converter;
SET ROLE regress_converter;
DO $$ BEGIN
  PERFORM hudimerge.convert('t', '{"ordering": "ts"}');
EXCEPTION WHEN not_null_violation THEN
  PERFORM hudimerge.convert('t', '{"primary_key": "id"}');
END $$;
TABLE t;
CREATE TEMP TABLE keyless (id int);
SELECT hudimerge.convert('keyless');
DROP TABLE keyless;
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA in_place CASCADE;
DROP ROLE regress_converter;
