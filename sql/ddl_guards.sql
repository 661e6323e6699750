-- Nothing takes a table's rule or key from under it.
CREATE DOMAIN moment AS int;
CREATE DOMAIN code AS int;
CREATE DOMAIN remark AS text;
CREATE TABLE t (id code PRIMARY KEY, ts moment, a remark, b remark, n int CONSTRAINT positive CHECK (n > 0))
  USING hudimerge WITH (ordering = ts, auto_compact = off);
INSERT INTO t VALUES (1, 2, 'a', 'b', 1);
INSERT INTO t VALUES (1, 3, 'a', 'b', 2);

ALTER TABLE t DROP CONSTRAINT hudimerge_rule;
ALTER TABLE t RENAME CONSTRAINT hudimerge_rule TO other;
ALTER TABLE t RENAME CONSTRAINT positive TO hudimerge_rule;
SET client_min_messages = warning;
DROP DOMAIN moment CASCADE;
DROP DOMAIN code CASCADE;

-- Other columns may go.
DROP DOMAIN remark CASCADE;
RESET client_min_messages;
INSERT INTO t VALUES (1, 1, 3);
TABLE t;
DROP TABLE t;
DROP DOMAIN moment, code;

-- A marker may be written out, as a dump does, but has to be valid.
CREATE TABLE t (id int PRIMARY KEY, ts int NOT NULL, doc json) USING hudimerge;
ALTER TABLE t ADD CONSTRAINT hudimerge_rule CHECK (ts > 0);
ALTER TABLE t ADD CONSTRAINT hudimerge_rule CHECK (true OR hudimerge.rule('v2 ordering=$1'::text, ts));
ALTER TABLE t ADD CONSTRAINT hudimerge_rule CHECK (true OR hudimerge.rule('v1 ordering=$2'::text, ts));
ALTER TABLE t ADD CONSTRAINT hudimerge_rule CHECK (true OR hudimerge.rule('v1 compact_after=$1'::text, 1));
ALTER TABLE t ADD CONSTRAINT hudimerge_rule CHECK (true OR hudimerge.rule('v1 missing_column=$1'::text, doc));
ALTER TABLE t ADD CONSTRAINT hudimerge_rule CHECK (true OR hudimerge.rule('v1 ordering=$1:desc'::text, ts));
INSERT INTO t VALUES (1, 1), (1, 2);
SELECT id, ts FROM t;
DROP TABLE t;

-- The merge function stays, and stays fit, whatever it is called.
CREATE SCHEMA guarded;
CREATE FUNCTION guarded.older(anyelement, anyelement) RETURNS anyelement IMMUTABLE LANGUAGE sql AS 'SELECT $1';
CREATE TABLE t (id int PRIMARY KEY, n int) USING hudimerge WITH (merge_function = guarded.older);
DROP FUNCTION guarded.older;
DROP FUNCTION guarded.older CASCADE;
ALTER FUNCTION guarded.older VOLATILE;
ALTER FUNCTION guarded.older SECURITY DEFINER;
CREATE OR REPLACE FUNCTION guarded.older(anyelement, anyelement) RETURNS anyelement LANGUAGE sql AS 'SELECT $1';
ALTER FUNCTION guarded.older RENAME TO "Stored";
INSERT INTO t VALUES (1, 1), (1, 2);
SELECT *, hudimerge.options('t') ->> 'merge_function' AS function FROM t;

-- pg_restore --clean drops a marker that names a function before it drops the table.
BEGIN;
ALTER TABLE t DROP CONSTRAINT hudimerge_rule;
SELECT hudimerge.options('t') ->> 'merge_mode' AS mode;
ROLLBACK;

-- Rights are checked before anything else.
CREATE ROLE regress_ddl_other;
GRANT USAGE, CREATE ON SCHEMA guarded TO regress_ddl_other;
REVOKE EXECUTE ON FUNCTION guarded."Stored" FROM PUBLIC;
GRANT SELECT ON t TO regress_ddl_other;
CREATE TABLE guarded.pending (id int PRIMARY KEY) USING hudimerge WITH (auto_compact = off);
SET ROLE regress_ddl_other;
ALTER TABLE guarded.pending SET (nonsense = 1, ordering = id);
ALTER TABLE guarded.pending RENAME id TO key;
CREATE INDEX ON guarded.pending (id);
CREATE TABLE guarded.child () INHERITS (guarded.pending);
CREATE TABLE guarded.mine (id int PRIMARY KEY) USING hudimerge WITH (merge_function = 'guarded."Stored"');
CREATE TABLE guarded.mine (LIKE t INCLUDING ALL) USING hudimerge;
CREATE TABLE guarded.mine (id int PRIMARY KEY, ts int) USING hudimerge WITH (ordering = ts);
SELECT hudimerge.options('t') ->> 'merge_mode' AS mode;
RESET ROLE;

-- The function and the table can go together.
SET client_min_messages = warning;
DROP SCHEMA guarded CASCADE;
ALTER TABLE t SET SCHEMA guarded;
DROP SCHEMA guarded CASCADE;
DROP ROLE regress_ddl_other;
