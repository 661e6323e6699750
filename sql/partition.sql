-- Options go on the partitioned table and reach every partition.
CREATE SCHEMA parts;
SET search_path = parts;
CREATE VIEW rules AS
SELECT relname, amname, o ->> 'primary_key' AS key, o ->> 'ordering' AS ordering, o ->> 'table_type' AS type
FROM pg_class c LEFT JOIN pg_am a ON a.oid = relam, hudimerge.options(c.oid) o
WHERE relnamespace = 'parts'::regnamespace AND relkind IN ('r', 'p', 'f') ORDER BY relname;

CREATE TABLE p (id int, day int, ts int, note text, gone boolean) PARTITION BY RANGE (day) USING hudimerge
  WITH (primary_key = 'id, day', ordering = ts, delete_column = gone, auto_compact = off);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (1) TO (2) WITH (fillfactor = 80);
CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (2) TO (3) PARTITION BY HASH (id) USING hudimerge;
CREATE TABLE p2a PARTITION OF p2 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
TABLE rules;
INSERT INTO p VALUES (1, 1, 5, 'new', false), (1, 2, 5, 'new', false), (2, 2, 5, NULL, true);
INSERT INTO p VALUES (1, 1, 4, 'late', false), (1, 2, 6, 'newer', false);
SELECT tableoid::regclass, * FROM p ORDER BY day, id;

-- A partition has no say of its own.
CREATE TABLE no PARTITION OF p DEFAULT USING heap;
CREATE TABLE no PARTITION OF p DEFAULT WITH (type = cow);
ALTER TABLE p1 SET (type = cow);
ALTER TABLE p2 RESET (ordering);
ALTER TABLE ONLY p SET (type = cow);
ALTER TABLE p1 SET ACCESS METHOD heap;
ALTER TABLE p2 SET ACCESS METHOD heap;
ALTER TABLE p DROP CONSTRAINT hudimerge_rule;
ALTER TABLE p DROP ts;
ALTER TABLE p1 SET (fillfactor = 70);

-- Changes reach them all, with their pending records and tombstones.
ALTER TABLE p ALTER ts TYPE bigint USING ts * 10, SET (type = cow);
INSERT INTO p VALUES (2, 2, 49, 'stays deleted', false);
SELECT tableoid::regclass, * FROM p ORDER BY day, id;

-- ATTACH wants the same rule, however it was written and wherever the columns are.
CREATE TABLE p3 (gone boolean, note text, ts bigint NOT NULL, day int NOT NULL, id int NOT NULL);
ALTER TABLE p3 SET ACCESS METHOD hudimerge, SET (primary_key = 'id, day');
ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM (3) TO (4);
ALTER TABLE p3 SET (payload = 'EventTimeAvroPayload', orderingFields = 'TS', delete_column = gone,
                    delete_value = 'yes', type = 'COPY_ON_WRITE', auto_compact = false);
INSERT INTO p3 VALUES (true, NULL, 50, 3, 1);
ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM (3) TO (4);
INSERT INTO p VALUES (1, 3, 40, 'stays deleted', false), (2, 3, 40, 'new', false);
SELECT * FROM p WHERE day = 3;
ALTER TABLE p RESET (type);

-- DETACH keeps the rule, which is then the table's own.
ALTER TABLE p DETACH PARTITION p2;
ALTER TABLE p DETACH PARTITION p3 CONCURRENTLY;
ALTER TABLE p3 SET (type = cow);
TABLE rules;
ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (2) TO (3);
ALTER TABLE p3 RESET (type);
ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM (3) TO (4);

-- One merge function, on the parent's row type, serves every partition.
CREATE FUNCTION append(stored p, incoming p) RETURNS p IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
  incoming.note := stored.note || '+' || incoming.note;
  RETURN incoming;
END $$;
ALTER TABLE p SET (merge_function = append);
INSERT INTO p VALUES (1, 1, 0, 'more', false), (2, 3, 0, 'more', false);
SELECT * FROM p ORDER BY day, id;

-- Converting the parent converts its partitions.
ALTER TABLE p SET ACCESS METHOD heap;
TABLE rules;
ALTER TABLE p SET (ordering = ts);
ALTER TABLE p1 SET ACCESS METHOD hudimerge, SET (ordering = id);
ALTER TABLE p SET ACCESS METHOD hudimerge, SET (ordering = ts);
TABLE rules;
INSERT INTO p VALUES (1, 2, 0, 'late', false), (2, 3, 1, 'newer', false);
SELECT * FROM p ORDER BY day, id;
DROP TABLE p CASCADE;

-- With no options the parent still has a rule.  With no key, it can have foreign partitions.
CREATE FOREIGN DATA WRAPPER regress_parts_wrapper;
CREATE SERVER regress_parts_server FOREIGN DATA WRAPPER regress_parts_wrapper;
CREATE TABLE k (id int) PARTITION BY LIST (id) USING hudimerge;
CREATE TABLE k1 PARTITION OF k FOR VALUES IN (1);
CREATE FOREIGN TABLE k2 PARTITION OF k FOR VALUES IN (2) SERVER regress_parts_server;
CREATE FOREIGN TABLE k3 (id int) SERVER regress_parts_server;
ALTER TABLE k ATTACH PARTITION k3 FOR VALUES IN (3);
CREATE TABLE k4 (id int) USING hudimerge;
ALTER TABLE k ATTACH PARTITION k4 FOR VALUES IN (4);
ALTER TABLE k SET (type = cow);
TABLE rules;

SET client_min_messages = warning;
DROP SCHEMA parts CASCADE;
DROP FOREIGN DATA WRAPPER regress_parts_wrapper CASCADE;
