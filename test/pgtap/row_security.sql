-- Neither an upsert nor a function gets past a row security policy.
BEGIN;
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS pgtap;
CREATE EXTENSION IF NOT EXISTS hudimerge;
SELECT * FROM no_plan();

CREATE ROLE regress_tenant;
CREATE SCHEMA regress;
GRANT USAGE ON SCHEMA regress TO regress_tenant;
SET search_path = regress, public;

CREATE TABLE t (id int PRIMARY KEY, ts int, tenant text, note text, _hoodie_is_deleted boolean)
    USING hudimerge WITH (ordering = 'ts', partial_update = 'ignore_nulls');
INSERT INTO t VALUES (1, 10, 'mine', 'one'), (2, 10, 'mine', 'stale'), (3, 10, 'mine', 'keep'),
                     (4, 10, 'mine', 'frozen');
INSERT INTO t VALUES (2, 20, 'theirs', 'secret');
CREATE TABLE heap (LIKE t INCLUDING INDEXES);
INSERT INTO heap TABLE t;
CREATE TABLE source AS SELECT 2 AS id, 30 AS ts, 'mine' AS tenant, 'taken' AS note;
GRANT ALL ON t, heap, source TO regress_tenant;

ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON t USING (tenant = 'mine');
CREATE POLICY kept ON t AS RESTRICTIVE FOR DELETE USING (note <> 'keep');
CREATE POLICY frozen ON t AS RESTRICTIVE FOR UPDATE
    USING (note <> 'frozen') WITH CHECK (note <> 'one' OR ts < 100);
ALTER TABLE heap ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON heap USING (tenant = 'mine');

SELECT isnt((SELECT merges_on_write_because FROM hudimerge.tables WHERE table_name = 't'::regclass),
            NULL, 'a table with row security merges on write');

SET ROLE regress_tenant;
SELECT set_eq('SELECT id FROM t', 'VALUES (1), (3), (4)',
              'a policy applies to the merged row, not to one that was superseded');
SELECT set_eq('SELECT id FROM hudimerge.read_optimized(NULL::t)', 'VALUES (1), (3), (4)',
              'read_optimized applies the policy');
SELECT set_eq($$SELECT id FROM hudimerge.precombine(NULL::heap, '{"primary_key": "id"}')$$,
              'VALUES (1), (3), (4)', 'precombine applies the policy');

SELECT throws_ok(statement, '42501', NULL, what)
FROM (VALUES
    ($$INSERT INTO t VALUES (5, 30, 'theirs', 'x')$$, 'a record must pass the INSERT policy'),
    ($$INSERT INTO t VALUES (2, 30, 'mine', 'taken')$$, 'an upsert cannot take a hidden row'),
    ($$INSERT INTO t VALUES (4, 30, 'mine', 'thawed')$$, 'the old row must pass the UPDATE policy'),
    ($$INSERT INTO t VALUES (1, 100, 'mine', NULL)$$, 'so must the merged row'),
    ($$INSERT INTO t VALUES (2, 30, 'mine', NULL, true)$$, 'a hidden row cannot be deleted'),
    ($$INSERT INTO t VALUES (3, 30, 'mine', 'x', true)$$, 'a delete event meets the DELETE policy'),
    ($$SELECT hudimerge.upsert('t', 'source')$$, 'upsert() cannot take a hidden row')
    ) a (statement, what);

-- Plain SQL either fails or passes over a hidden row, so these may do either.
CREATE FUNCTION pg_temp.try(statement text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
EXCEPTION WHEN insufficient_privilege OR unique_violation THEN
END $$;
SELECT lives_ok(format('SELECT pg_temp.try(%L)', statement), statement)
FROM (VALUES ($$SELECT hudimerge.delete_event('t', '{"id": 2, "ts": 30}')$$),
             ($$SELECT hudimerge.delete_event('t', '{"id": 3, "ts": 30}')$$),
             ($$SELECT hudimerge.upsert('heap', 'source', '{"ordering": "ts"}')$$),
             ($$UPDATE t SET note = 'taken' WHERE id = 2$$),
             ('DELETE FROM t WHERE id = 2')) a (statement);

SELECT lives_ok($$INSERT INTO t VALUES (1, 30, 'mine', NULL), (6, 30, 'mine', 'six'),
                                       (7, 30, 'mine', 'seven')$$, 'own rows can be upserted');
SELECT lives_ok($$SELECT hudimerge.delete_event('t', '{"id": 7, "ts": 31}')$$, 'and deleted');
RESET ROLE;

SELECT results_eq(
    'SELECT id, ts, note FROM t ORDER BY id',
    $$VALUES (1, 30, 'one'), (2, 20, 'secret'), (3, 10, 'keep'), (4, 10, 'frozen'), (6, 30, 'six')$$,
    'only what the policies allow was done');
SELECT is((SELECT note FROM heap WHERE id = 2), 'secret', 'and nothing to the heap');

SELECT * FROM finish();
ROLLBACK;
