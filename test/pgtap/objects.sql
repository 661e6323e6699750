-- The objects that the manual promises, with their signatures.
BEGIN;
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS pgtap;
CREATE EXTENSION IF NOT EXISTS hudimerge;
SELECT * FROM no_plan();

SELECT has_schema('hudimerge');
SELECT is((SELECT amtype FROM pg_am WHERE amname = 'hudimerge'), 't', 'a table access method');

SELECT is_aggregate('hudimerge', name, name || ' is an aggregate')
FROM unnest('{commit_time_agg,event_time_agg,merge_agg}'::text[]) name;
SELECT has_function('hudimerge', name, arguments)
FROM (VALUES ('compact'::name, '{regclass}'::name[]),
             ('merge_runs', '{regclass}'),
             ('verify', '{regclass}'),
             ('repair', '{regclass}'),
             ('reset_counters', '{regclass}'),
             ('table_size', '{regclass}'),
             ('delete_event', '{regclass,jsonb}'),
             ('truncate_event', '{regclass,jsonb}'),
             ('truncated_at', '{regclass}'),
             ('tombstones', '{regclass}'),
             ('forget', '{regclass,jsonb}'),
             ('revert', '{regclass,bigint}'),
             ('rejected', '{regclass}'),
             ('clear_rejected', '{regclass}'),
             ('convert', '{regclass,jsonb}'),
             ('apply_changes', '{regclass,regclass,jsonb}'),
             ('apply_messages', '{regclass,jsonb,jsonb}'),
             ('row_history', '{anyelement}'),
             ('upsert', '{regclass,regclass,jsonb}'),
             ('merge', '{anyelement,anyelement,jsonb}'),
             ('precombine', '{anyelement,jsonb}'),
             ('read_optimized', '{anyelement}')) f (name, arguments);

SELECT has_view('hudimerge', 'tables', 'the tables view exists');
SELECT col_type_is('hudimerge', 'tables', 'table_name', 'regclass', 'table_name is a regclass');
SELECT has_column('hudimerge', 'tables', name, 'tables has ' || name)
FROM unnest('{merges_on_write_because,pending_records,pending_bytes,tombstones,last_compaction,
              last_error,oldest_pending_age,records_received,records_won,records_late,
              records_deleted,records_superseded,base_layout,heap_base_because,merge_key,report}'::text[]) name;
SELECT columns_are('hudimerge', 'compactions',
                   '{pid,table_name,phase,records_done,records_total}'::name[]);

CREATE TABLE trips (ts bigint, uuid text PRIMARY KEY, rider text)
    USING hudimerge WITH (ordering = 'ts', auto_compact = 'off');
CREATE TABLE staging (LIKE trips);
INSERT INTO staging VALUES (3, 'k', 'A'), (2, 'k', 'C');

SELECT results_eq(
    $$SELECT inserted::int, updated::int, deleted::int, ignored::int
      FROM hudimerge.upsert(target => 'trips', source => 'staging')$$,
    'VALUES (1, 0, 0, 0)', 'upsert has named arguments, default options and four counts');
SELECT is((SELECT hudimerge.commit_time_agg(rider ORDER BY ts DESC) FROM staging), 'C',
          'commit_time_agg returns the type of its value');
SELECT is((SELECT hudimerge.event_time_agg(rider, uuid, ts) FROM staging), 'A',
          'event_time_agg takes ordering arguments of different types');
SELECT is((SELECT hudimerge.merge_agg(s, '{"ordering": "ts"}') FROM staging s),
          '(3,k,A)'::staging, 'merge_agg returns the row type');
SELECT is_empty($$SELECT * FROM hudimerge.verify('trips')$$, 'verify returns a set');
SELECT is((SELECT count(*) FROM hudimerge.tables WHERE table_name = 'staging'::regclass), 0::bigint,
          'tables leaves out a heap');
SELECT col_not_null('trips', 'ts', 'an ordering column becomes NOT NULL');

CREATE TEMP VIEW members AS
    SELECT classid, objid, (pg_identify_object(classid, objid, 0)).*
    FROM pg_depend
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'hudimerge');
CREATE TEMP VIEW functions AS
    SELECT p.* FROM pg_proc p JOIN members ON classid = 'pg_proc'::regclass AND objid = p.oid;

SELECT is_empty($$SELECT identity FROM members WHERE schema <> 'hudimerge'$$,
                'nothing lies outside the schema');
SELECT is_empty(
    $$SELECT identity FROM members WHERE type <> 'type'
      AND NOT EXISTS (SELECT FROM pg_description WHERE classoid = classid AND objoid = objid)$$,
    'every object has a comment');
SELECT is_empty(
    $$SELECT proname FROM functions
      WHERE prosecdef AND coalesce(proconfig::text, '') NOT LIKE '%search_path=%'$$,
    'no SECURITY DEFINER function trusts the caller''s search_path');
SELECT is_empty(
    $$SELECT proname FROM functions
      WHERE proname IN ('compact', 'merge_runs', 'upsert', 'delete_event', 'truncate_event', 'forget',
                        'revert', 'clear_rejected', 'convert', 'apply_changes', 'apply_messages')
      AND (provolatile, proparallel) <> ('v', 'u')$$,
    'functions that write are volatile and parallel unsafe');
SELECT is((SELECT bool_and(proparallel = 's' AND aggcombinefn <> 0)
           FROM functions JOIN pg_aggregate ON aggfnoid = oid WHERE proname = 'event_time_agg'),
          true, 'event_time_agg can run in parallel');

SELECT * FROM finish();
ROLLBACK;
