-- report = outcome: RETURNING and AFTER triggers tell what happened to the row.
\set VERBOSITY terse
CREATE TABLE t (k int PRIMARY KEY, ts int, v text, gone boolean)
  USING hudimerge WITH (ordering = ts, delete_column = gone, report = outcome);
SELECT merges_on_write_because FROM hudimerge.tables WHERE table_name = 't'::regclass;

-- Each record returns its key's row, or itself if there is none.  All are counted.
\set QUIET off
INSERT INTO t VALUES (1, 5, 'new'), (1, 7, 'newer'), (1, 6, 'late') RETURNING *, xmax = 0 AS inserted;
INSERT INTO t VALUES (1, 1, 'late delete', true), (1, 8, 'delete', true), (1, 2, 'hidden', false) RETURNING *;
\set QUIET on
INSERT INTO t SELECT 2, 5, string_agg(md5(n::text), '') FROM generate_series(1, 1000) n;
INSERT INTO t VALUES (2, 1, 'late') RETURNING length(v), xmax = 0 AS inserted, tableoid::regclass;
TRUNCATE t;

CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE NOTICE '% % % on %: % -> %', TG_NAME, TG_WHEN, TG_OP, TG_TABLE_NAME, OLD, NEW;
  RETURN coalesce(NEW, OLD);
END $$;

-- BEFORE INSERT sees the record.  AFTER fires for what changed, and not for a late or repeated record.
CREATE TRIGGER a BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION tell();
CREATE TRIGGER b AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION tell();
INSERT INTO t VALUES (1, 5, 'new'), (1, 7, 'newer'), (1, 7, 'newer'), (1, 6, 'late');
DROP TRIGGER a ON t;
COPY t FROM STDIN;
1	8	delete	t
1	2	hidden	f
2	9	unseen	t
3	1	new	f
3	2	newer	f
\.
SELECT hudimerge.delete_event('t', '{"k": 3, "ts": 1}');
SELECT hudimerge.delete_event('t', '{"k": 3, "ts": 3}');
-- Other statements fire what they always do.
INSERT INTO t VALUES (4, 1, 'new') ON CONFLICT DO NOTHING;
UPDATE t SET v = 'updated';
DELETE FROM t;
DROP TRIGGER b ON t;
TRUNCATE t;

-- WHEN sees both rows.  A record lists every column, so UPDATE OF fires as for an UPDATE that sets them.
CREATE TRIGGER changed AFTER UPDATE ON t FOR EACH ROW WHEN (OLD.v <> NEW.v) EXECUTE FUNCTION tell();
CREATE TRIGGER of_v AFTER UPDATE OF v ON t FOR EACH ROW EXECUTE FUNCTION tell();
CREATE TRIGGER large AFTER INSERT ON t FOR EACH ROW WHEN (NEW.k > 1) EXECUTE FUNCTION tell();
INSERT INTO t VALUES (1, 1, 'a'), (2, 1, 'a');
INSERT INTO t VALUES (1, 2, 'a'), (2, 2, 'b');
DROP TRIGGER changed ON t;
DROP TRIGGER of_v ON t;
DROP TRIGGER large ON t;

-- A deferred trigger gets each version, and none that was rolled back.
CREATE CONSTRAINT TRIGGER deferred AFTER INSERT OR UPDATE OR DELETE ON t INITIALLY DEFERRED
  FOR EACH ROW EXECUTE FUNCTION tell();
BEGIN;
INSERT INTO t VALUES (1, 3, 'c');
SAVEPOINT s;
INSERT INTO t VALUES (1, 9, 'undone');
ROLLBACK TO s;
INSERT INTO t VALUES (1, 4, 'd', true);
\echo committing
COMMIT;
DROP TRIGGER deferred ON t;

-- Transition tables hold the rows of their kind.  UPDATE and DELETE fire only if they have some.
CREATE FUNCTION tell_all() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
  olds text[];
  news text[];
BEGIN
  IF TG_OP <> 'INSERT' THEN
    olds := ARRAY(SELECT r::text FROM old_rows r);
  END IF;
  IF TG_OP <> 'DELETE' THEN
    news := ARRAY(SELECT r::text FROM new_rows r);
  END IF;
  RAISE NOTICE '%: % -> %', TG_OP, olds, news;
  RETURN NULL;
END $$;
CREATE PROCEDURE add_statement_triggers(target text) LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('
    CREATE TRIGGER i AFTER INSERT ON %1$I REFERENCING NEW TABLE new_rows EXECUTE FUNCTION tell_all();
    CREATE TRIGGER u AFTER UPDATE ON %1$I REFERENCING OLD TABLE old_rows NEW TABLE new_rows EXECUTE FUNCTION tell_all();
    CREATE TRIGGER d AFTER DELETE ON %1$I REFERENCING OLD TABLE old_rows EXECUTE FUNCTION tell_all()', target);
END $$;
CALL add_statement_triggers('t');
INSERT INTO t VALUES (3, 1, 'new'), (2, 1, 'late');
INSERT INTO t VALUES (4, 1, 'new', false), (2, 3, 'newer', false), (3, 2, 'delete', true);
COPY t FROM STDIN;
5	1	new	f
2	4	newer	f
4	2	delete	t
\.
SELECT hudimerge.delete_event('t', '{"k": 5, "ts": 2}');
DROP TABLE t;

-- A trigger that sends a record to its own table fires again, and an error undoes the statement.
CREATE TABLE t (k int PRIMARY KEY, n int) USING hudimerge WITH (report = outcome);
CREATE FUNCTION count_up() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO t VALUES (NEW.k, least(NEW.n + 1, 3) + 0 / NEW.n);
  RETURN NULL;
END $$;
CREATE TRIGGER count_up AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION count_up();
INSERT INTO t VALUES (1, 1);
INSERT INTO t VALUES (1, 0);
TABLE t;
DROP TABLE t;

-- Partitions report in the statement's own columns.  A move is a delete and an insert, as an UPDATE's is.
CREATE TABLE t (k int, p int, v text, PRIMARY KEY (k, p)) PARTITION BY LIST (p) USING hudimerge WITH (merge_key = k);
CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
CREATE TABLE t_2 (v text, p int NOT NULL, k int NOT NULL UNIQUE) USING hudimerge WITH (merge_key = k);
ALTER TABLE t ATTACH PARTITION t_2 FOR VALUES IN (2, 3);
CREATE TRIGGER b AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION tell();
INSERT INTO t VALUES (1, 1, 'new'), (1, 2, 'moved'), (1, 3, 'stayed') RETURNING tableoid::regclass, *;
DROP TRIGGER b ON t;
CALL add_statement_triggers('t');
INSERT INTO t VALUES (1, 2, 'stayed'), (2, 2, 'new');
INSERT INTO t VALUES (1, 1, 'moved');
COPY t FROM STDIN;
2	3	stayed
\.
-- A record that loses returns the row from its partition.
ALTER TABLE t SET (on_tie = first);
INSERT INTO t VALUES (1, 2, 'loses'), (2, 1, 'loses') RETURNING tableoid::regclass, *;
WITH a AS (INSERT INTO t VALUES (1, 2, 'loses'), (3, 2, 'new') RETURNING tableoid::regclass, *),
     b AS (INSERT INTO t VALUES (1, 2, 'loses') RETURNING tableoid::regclass, *)
TABLE a UNION ALL TABLE b;
DROP TABLE t;

-- A row that was stored before columns were dropped and added is returned as a query reads it.
CREATE TABLE t (k int PRIMARY KEY, junk text, ts int, v text) PARTITION BY LIST (k)
  USING hudimerge WITH (ordering = ts, report = outcome);
CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
INSERT INTO t VALUES (1, 'some junk', 5, 'stored');
ALTER TABLE t DROP junk, ADD n int DEFAULT 7;
INSERT INTO t VALUES (1, 1, 'late', 0) RETURNING *;
DROP TABLE t;

-- Under report = record a row trigger that upserts will not fire gets a NOTICE.
CREATE TABLE t (id serial PRIMARY KEY, k int NOT NULL UNIQUE, v text)
  USING hudimerge WITH (merge_key = k, report = record);
CREATE TRIGGER i AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION tell();
CREATE TRIGGER u AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION tell();
CREATE TRIGGER d AFTER DELETE ON t FOR EACH ROW EXECUTE FUNCTION tell();
CREATE TRIGGER s AFTER UPDATE ON t EXECUTE FUNCTION tell();
INSERT INTO t (k, v) VALUES (1, 'new'), (1, 'newer') RETURNING *;
TABLE t;
DROP TABLE t;
DROP PROCEDURE add_statement_triggers;
DROP FUNCTION tell, tell_all, count_up;
