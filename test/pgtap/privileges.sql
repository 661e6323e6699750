-- An upsert needs the rights of all that it can do, and a function those of its plain SQL.
BEGIN;
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS pgtap;
CREATE EXTENSION IF NOT EXISTS hudimerge;
SELECT * FROM no_plan();

CREATE ROLE regress_owner;
CREATE ROLE regress_user;
CREATE SCHEMA regress AUTHORIZATION regress_owner;
GRANT USAGE ON SCHEMA regress TO regress_user;
SET search_path = regress, public;

SET ROLE regress_owner;
SELECT lives_ok($$
    CREATE TABLE mor (id int PRIMARY KEY, ts int, note text) USING hudimerge WITH (ordering = 'ts');
    CREATE TABLE cow (id int PRIMARY KEY, ts int, note text)
        USING hudimerge WITH (ordering = 'ts', table_type = 'cow');
    CREATE TABLE parted (id int PRIMARY KEY, ts int, note text) PARTITION BY LIST (id)
        USING hudimerge WITH (ordering = 'ts');
    CREATE TABLE part PARTITION OF parted DEFAULT;
    CREATE TABLE flagged (id int PRIMARY KEY, ts int, note text, _hoodie_is_deleted boolean)
        USING hudimerge WITH (ordering = 'ts');
    CREATE TABLE keyless (id int, ts int, note text) USING hudimerge$$,
    'any role may make hudimerge tables');
CREATE TABLE heap (id int PRIMARY KEY, ts int, note text);
CREATE TABLE source AS SELECT 1 AS id, 5 AS ts, 'new' AS note;
CREATE VIEW through AS TABLE mor;
INSERT INTO mor VALUES (1, 1, 'old');
RESET ROLE;

-- The SQLSTATE with which a statement fails for regress_user with just these grants, or 'ok'.
-- Both the grants and the statement are rolled back.
CREATE FUNCTION attempt(statement text, VARIADIC grants text[]) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    rights text;
BEGIN
    FOREACH rights IN ARRAY grants LOOP
        EXECUTE format('GRANT %s TO regress_user', rights);
    END LOOP;
    SET LOCAL ROLE regress_user;
    EXECUTE statement;
    RAISE SQLSTATE 'TAPOK';
EXCEPTION WHEN OTHERS THEN
    RETURN replace(SQLSTATE, 'TAPOK', 'ok');
END $$;

SELECT is(attempt(format($$INSERT INTO %I VALUES (1, 2, 'new')$$, name), rights || ' ON ' || name),
          outcome, format('upsert into %s with %s', name, rights))
FROM unnest('{mor,cow,parted,through}'::text[]) name,
     (VALUES ('INSERT', '42501'), ('UPDATE', '42501'), ('INSERT, UPDATE (note)', '42501'),
             ('INSERT, UPDATE', 'ok'), ('INSERT, UPDATE (id, ts, note)', 'ok')) r (rights, outcome);

SELECT is(attempt(statement, rights), outcome, statement || ' with ' || rights)
FROM (VALUES
    -- The columns that a record leaves out are overwritten too.
    ('INSERT INTO mor (id, ts) VALUES (1, 2)', 'INSERT, UPDATE (id, ts) ON mor', '42501'),
    ('WITH w AS (INSERT INTO mor VALUES (1, 2)) SELECT', 'INSERT ON mor', '42501'),
    ('INSERT INTO flagged VALUES (1, 2)', 'INSERT, UPDATE ON flagged', '42501'),
    ('INSERT INTO flagged VALUES (1, 2)', 'INSERT, UPDATE, DELETE ON flagged', 'ok'),
    -- These cannot overwrite, so they need what they need on a heap.
    ('INSERT INTO keyless VALUES (1, 2)', 'INSERT ON keyless', 'ok'),
    ('INSERT INTO mor VALUES (1, 2) ON CONFLICT DO NOTHING', 'INSERT ON mor', 'ok'),
    ('UPDATE mor SET note = NULL', 'UPDATE (note) ON mor', 'ok'),
    ('DELETE FROM mor', 'DELETE ON mor', 'ok'),
    ('TABLE mor', 'INSERT, UPDATE ON mor', '42501'),
    ('TABLE mor', 'SELECT ON mor', 'ok'),

    ($$SELECT hudimerge.delete_event('mor', '{"id": 1, "ts": 9}')$$,
     'SELECT, INSERT, UPDATE ON mor', '42501'),
    ($$SELECT hudimerge.delete_event('mor', '{"id": 1, "ts": 9}')$$, 'DELETE ON mor', 'ok'),
    ('SELECT hudimerge.read_optimized(NULL::mor)', 'INSERT, UPDATE, DELETE ON mor', '42501'),
    ('SELECT hudimerge.read_optimized(NULL::mor)', 'SELECT (id) ON mor', '42501'),
    ('SELECT hudimerge.read_optimized(NULL::mor)', 'SELECT ON mor', 'ok'),
    ($$SELECT hudimerge.precombine(NULL::source, '{"primary_key": "id"}')$$,
     'SELECT (id) ON source', '42501'),
    ($$SELECT hudimerge.precombine(NULL::source, '{"primary_key": "id"}')$$,
     'SELECT ON source', 'ok'),
    ($$SELECT hudimerge.compact('mor')$$, 'ALL ON mor', '42501'),
    ($$SELECT hudimerge.merge_runs('mor')$$, 'ALL ON mor', '42501'),
    ($$SELECT hudimerge.merge_runs('mor')$$, 'regress_owner', 'ok'),
    ($$SELECT hudimerge.verify('mor')$$, 'ALL ON mor', '42501'),
    ($$ALTER TABLE mor SET (on_tie = 'first')$$, 'ALL ON mor', '42501'),
    ($$SELECT hudimerge.compact('mor'), hudimerge.verify('mor')$$, 'regress_owner', 'ok'),
    ('TABLE hudimerge.tables', 'SELECT ON mor', 'ok')) a (statement, rights, outcome);

SELECT is(attempt(format($$SELECT hudimerge.upsert(%L, 'source')$$, name),
                  on_target || ' ON ' || name, on_source || ' ON source'),
          outcome, format('upsert() with %s on %s and %s on source', on_target, name, on_source))
FROM unnest('{mor,cow,heap}'::text[]) name,
     (VALUES ('SELECT, INSERT, UPDATE', 'SELECT', 'ok'), ('ALL', 'INSERT', '42501'),
             ('SELECT, INSERT', 'SELECT', '42501'),
             ('SELECT, UPDATE', 'SELECT', '42501')) r (on_target, on_source, outcome);

SELECT results_eq('TABLE mor', $$VALUES (1, 1, 'old')$$, 'no attempt left anything behind');

SELECT * FROM finish();
ROLLBACK;
