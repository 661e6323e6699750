-- A table's merge function has only the rights that the writer and the table's owner share.
\set VERBOSITY terse
CREATE ROLE regress_owner;
CREATE ROLE regress_member IN ROLE regress_owner;
CREATE ROLE regress_stranger;
CREATE TABLE owners_data ();
CREATE TABLE members_data ();
CREATE TABLE strangers_data ();
CREATE TABLE public_data ();
CREATE TABLE private_data ();
GRANT SELECT ON owners_data TO regress_owner;
GRANT SELECT ON members_data TO regress_member;
GRANT SELECT ON strangers_data TO regress_stranger;
GRANT SELECT ON public_data TO PUBLIC;

CREATE TABLE t (id int PRIMARY KEY, note text) USING hudimerge;
CREATE FUNCTION run(statement text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE statement; END';
CREATE FUNCTION probe(stored t, incoming t) RETURNS t IMMUTABLE LANGUAGE plpgsql AS $$
DECLARE
  name text;
BEGIN
  IF incoming.note IS NOT NULL THEN
    PERFORM run(incoming.note);
  END IF;
  incoming.note := 'reads';
  FOREACH name IN ARRAY '{owners,members,strangers,public,private}'::text[] LOOP
    BEGIN
      EXECUTE format('SELECT FROM %I', name || '_data');
      incoming.note := incoming.note || ' ' || name;
    EXCEPTION WHEN insufficient_privilege THEN
    END;
  END LOOP;
  RETURN incoming;
END $$;
ALTER TABLE t SET (merge_function = 'probe');
ALTER TABLE t OWNER TO regress_owner;
GRANT ALL ON t TO PUBLIC;
INSERT INTO t VALUES (1);
\set probe 'INSERT INTO t VALUES (1); SELECT note FROM t'

-- A superuser, and a member of the owner, write with the owner's rights.
:probe;
SET ROLE regress_member;
:probe;

-- Unrelated roles share only PUBLIC's.
SET ROLE regress_stranger;
:probe;

-- With only those, it cannot come to own anything.
\set VERBOSITY sqlstate
INSERT INTO t VALUES (1, 'SELECT lo_create(0)');
\set VERBOSITY terse
RESET ROLE;

-- A writer with fewer rights than the owner keeps its own.
ALTER TABLE t OWNER TO regress_member;
SET ROLE regress_owner;
:probe;
RESET ROLE;

-- Membership does not pass on being a superuser.
ALTER TABLE t OWNER TO regress_owner;
ALTER ROLE regress_owner SUPERUSER;
SET ROLE regress_member;
:probe;
RESET ROLE;
ALTER ROLE regress_owner NOSUPERUSER;

-- The function can neither take another role nor leave anything behind in the session.
INSERT INTO t VALUES (1, 'RESET ROLE');
INSERT INTO t VALUES (1, 'CREATE TEMP TABLE left_behind ()');
SET application_name = 'before';
INSERT INTO t VALUES (1, 'SET application_name = changed');
SELECT current_setting('application_name'), current_user = session_user AS same_user;

-- The owner must still be allowed to call it.
REVOKE EXECUTE ON FUNCTION probe FROM PUBLIC;
INSERT INTO t VALUES (1);

-- In a staging function the caller chose it: it needs EXECUTE, and runs with the caller's rights.
SET ROLE regress_stranger;
SELECT hudimerge.merge(t, ROW(1, NULL)::t, '{"merge_function": "probe"}') FROM t;
RESET ROLE;
GRANT EXECUTE ON FUNCTION probe TO regress_stranger;
SET ROLE regress_stranger;
SELECT hudimerge.merge(t, ROW(1, NULL)::t, '{"merge_function": "probe"}') FROM t;
RESET ROLE;

ALTER TABLE t RESET (merge_function);
DROP FUNCTION probe, run;
DROP TABLE t, owners_data, members_data, strangers_data, public_data, private_data;
DROP ROLE regress_member, regress_owner, regress_stranger;
