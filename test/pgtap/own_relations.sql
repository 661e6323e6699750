-- Nobody reads or changes a table's data through the extension's own relations.
BEGIN;
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS pgtap;
CREATE EXTENSION IF NOT EXISTS hudimerge;
SELECT * FROM no_plan();

CREATE ROLE regress_stranger;
CREATE SCHEMA regress;
GRANT USAGE ON SCHEMA regress TO regress_stranger;
SET search_path = regress, public;

-- A pending record, a tombstone and a column version, all with the same word in them.
CREATE TABLE mor (id text PRIMARY KEY, ts text, a text, _hoodie_is_deleted boolean)
    USING hudimerge WITH (ordering = 'ts', partial_update = 'ignore_nulls');
CREATE TABLE cow (id text PRIMARY KEY, ts text, a text, _hoodie_is_deleted boolean)
    USING hudimerge WITH (ordering = 'ts', partial_update = 'ignore_nulls', table_type = 'cow');
CREATE TABLE records (LIKE mor);
INSERT INTO records VALUES ('secret1', 'secret5', NULL, true), ('secret2', 'secret3', 'secret', NULL),
                           ('secret2', 'secret5', NULL, NULL);
INSERT INTO mor TABLE records;
INSERT INTO cow TABLE records;

CREATE VIEW relations AS
    SELECT oid::regclass AS name, relkind FROM pg_class
    WHERE relnamespace = 'hudimerge'::regnamespace AND relkind IN ('r', 'p', 'v', 'm', 'S');
SELECT cmp_ok((SELECT count(*) FROM relations WHERE relkind = 'r'), '>', 0::bigint,
              'there are relations to check');

-- Every row of a relation as text, or NULL if the caller may not read it.
CREATE FUNCTION contents(name regclass) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    result text[];
BEGIN
    EXECUTE format('SELECT array(SELECT r::text FROM %s r)', name) INTO result;
    RETURN result;
EXCEPTION WHEN insufficient_privilege THEN
    RETURN NULL;
END $$;

CREATE FUNCTION try(statement text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
EXCEPTION WHEN insufficient_privilege THEN
END $$;

CREATE TABLE saved AS SELECT name::text, contents(name) FROM relations WHERE relkind = 'r';
GRANT SELECT ON relations, saved TO regress_stranger;
SELECT ok((SELECT bool_or(contents::text ~ 'secret|736563726574') FROM saved),
          'the search below finds the word when a superuser makes it');

SET ROLE regress_stranger;
SELECT doesnt_match(coalesce(contents(name)::text, ''), 'secret|736563726574',
                    name || ' shows a stranger no data')
FROM relations WHERE relkind <> 'S';
SELECT ok(NOT has_table_privilege(name, 'UPDATE, DELETE, TRUNCATE, TRIGGER, REFERENCES'),
          'a stranger cannot alter the rows of ' || name)
FROM relations WHERE relkind <> 'S';
SELECT ok(NOT has_sequence_privilege(name, 'USAGE, UPDATE'), 'a stranger cannot move ' || name)
FROM relations WHERE relkind = 'S';
RESET ROLE;

-- With a copy of those rows, a stranger cannot bring back a tombstone that has been forgotten.
TRUNCATE mor, cow;
SET ROLE regress_stranger;
SELECT lives_ok(
    format('SELECT try(%L)',
           format('INSERT INTO %s SELECT * FROM unnest(%L::%s[])', name, contents, name)),
    'a stranger tries to load ' || name)
FROM saved;
RESET ROLE;
INSERT INTO mor VALUES ('secret1', 'a', 'late');
INSERT INTO cow VALUES ('secret1', 'a', 'late');
SELECT results_eq('SELECT a FROM mor UNION ALL SELECT a FROM cow', $$VALUES ('late'), ('late')$$,
                  'and that changed nothing');

SELECT * FROM finish();
ROLLBACK;
