-- Merge functions
\getenv srcdir PG_ABS_SRCDIR
\set ECHO none
\i :srcdir/sql/include/play.sql
\set ECHO all
\set VERBOSITY terse

-- Not associative, so the order of the fold shows.
SET check_function_bodies = off;
CREATE FUNCTION chain(stored anyelement, incoming anyelement) RETURNS anyelement
IMMUTABLE STRICT LANGUAGE plpgsql AS $$
BEGIN
  CASE incoming.note
    WHEN 'null' THEN RETURN NULL;
    WHEN 'flag' THEN incoming.gone := true;
    WHEN 'rekey' THEN incoming.id := 99;
    WHEN 'fail' THEN RAISE 'refused';
    ELSE incoming.note := format('(%s %s)', stored.note, incoming.note);
  END CASE;
  RETURN incoming;
END $$;
RESET check_function_bodies;

CALL pg_temp.play('id int PRIMARY KEY, note text, gone boolean', 'merge_function = chain, delete_column = gone',
  $$(1, 'a'), (2, 'a'), (3, 'a'), (4, 'a'), (5, 'fail')$$,
  $$(1, 'b', NULL), (1, 'c', NULL), (2, 'null', NULL), (3, 'flag', NULL), (4, 'fail', true)$$,
  $$(1, 'd'), (2, 'first again')$$);
TABLE t ORDER BY id;

INSERT INTO t VALUES (6, 'lost with its statement'), (1, 'fail');
INSERT INTO t VALUES (1, 'rekey');
TABLE t ORDER BY id;
DROP TABLE t;
DROP FUNCTION chain;

-- On the row type, in SQL, with a dropped column and one that stored rows are older than
CREATE TABLE t (id int PRIMARY KEY, dropped text, n int) USING hudimerge;
INSERT INTO t VALUES (1, 'x', 1);
ALTER TABLE t DROP dropped, ADD step int DEFAULT 10;
CREATE FUNCTION advance(stored t, incoming t) RETURNS t
IMMUTABLE LANGUAGE sql AS 'SELECT stored.id, stored.n + stored.step * incoming.n, incoming.step';
ALTER TABLE t SET (merge_function = 'advance');
INSERT INTO t VALUES (1, 2, 100), (1, 3, 0);
TABLE t;

-- A new body takes effect at once.
BEGIN;
INSERT INTO t VALUES (1, 0, 0);
CREATE OR REPLACE FUNCTION advance(stored t, incoming t) RETURNS t
IMMUTABLE LANGUAGE plpgsql AS 'BEGIN stored.n := -stored.n; RETURN stored; END';
INSERT INTO t VALUES (1, 0, 0);
COMMIT;
TABLE t;
ALTER TABLE t RESET (merge_function);
DROP FUNCTION advance;
DROP TABLE t;

-- A partition's columns may lie differently from those of the type that the function names.
CREATE TABLE t (dropped int, id int PRIMARY KEY, a text, b int) PARTITION BY LIST (id) USING hudimerge;
ALTER TABLE t DROP dropped;
CREATE TABLE part PARTITION OF t DEFAULT;
CREATE FUNCTION append(stored t, incoming t) RETURNS t
IMMUTABLE LANGUAGE sql AS 'SELECT stored.id, stored.a || incoming.a, stored.b + incoming.b';
ALTER TABLE t SET (merge_function = 'append');
INSERT INTO t VALUES (1, 'x', 1), (1, 'y', 2);
TABLE t;
ALTER TABLE t RESET (merge_function);
DROP FUNCTION append;
DROP TABLE t;

-- In C: the transition function of commit_time_agg returns its second argument.
CREATE TABLE t (id int PRIMARY KEY, n int) USING hudimerge;
CREATE FUNCTION incoming(t, t) RETURNS t
IMMUTABLE LANGUAGE c AS '$libdir/hudimerge', 'hm_commit_time_step';
ALTER TABLE t SET (merge_function = 'incoming');
INSERT INTO t VALUES (1, 2), (1, 1);
TABLE t;
ALTER TABLE t RESET (merge_function);
DROP FUNCTION incoming;
DROP TABLE t;
