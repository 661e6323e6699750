
-- Operating a table

CREATE FUNCTION hudimerge.compact(tbl regclass) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hm_sql_compact';
COMMENT ON FUNCTION hudimerge.compact(regclass) IS
    'folds the committed pending records into the base, and returns how many';

CREATE FUNCTION hudimerge.merge_runs(tbl regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hm_sql_merge_runs';
COMMENT ON FUNCTION hudimerge.merge_runs(regclass) IS
    'packs and merges the committed pending records as far as that is due, and folds none';

CREATE FUNCTION hudimerge.delete_event(tbl regclass, record jsonb) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_delete_event';
COMMENT ON FUNCTION hudimerge.delete_event(regclass, jsonb) IS
    'sends a delete event that holds only the key and the ordering columns';

CREATE FUNCTION hudimerge.verify(tbl regclass)
    RETURNS TABLE (table_name regclass, part text, problem text)
    LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'hm_sql_verify';
COMMENT ON FUNCTION hudimerge.verify(regclass) IS 'one row for each broken storage invariant';

CREATE FUNCTION hudimerge.repair(tbl regclass)
    RETURNS TABLE (table_name regclass, key text, action text)
    LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'hm_sql_repair';
COMMENT ON FUNCTION hudimerge.repair(regclass) IS
    'takes back the records and marks that were missing from an index, and lists their keys';

CREATE FUNCTION hudimerge.read_optimized(row_type anyelement) RETURNS SETOF anyelement
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'hm_sql_read_optimized';
COMMENT ON FUNCTION hudimerge.read_optimized(anyelement) IS
    'the base of a table alone, without its pending records';

CREATE FUNCTION hudimerge.table_status(
        tbl regclass, OUT merges_on_write_because text, OUT pending_records bigint,
        OUT pending_bytes bigint, OUT last_compaction timestamptz, OUT last_error text,
        OUT oldest_pending_age interval, OUT records_received bigint, OUT records_won bigint,
        OUT records_late bigint, OUT records_deleted bigint, OUT records_superseded bigint)
    LANGUAGE c STABLE STRICT COST 10000 AS 'MODULE_PATHNAME', 'hm_sql_table_status';
COMMENT ON FUNCTION hudimerge.table_status(regclass) IS 'internal: part of the view hudimerge.tables';

CREATE FUNCTION hudimerge.count_tombstones(tbl regclass) RETURNS bigint
    LANGUAGE c STABLE STRICT COST 10000 AS 'MODULE_PATHNAME', 'hm_sql_tombstones';
COMMENT ON FUNCTION hudimerge.count_tombstones(regclass) IS 'internal: part of the view hudimerge.tables';

CREATE FUNCTION hudimerge.table_levels(
        tbl regclass, OUT runs bigint, OUT levels integer, OUT run_bytes bigint,
        OUT write_amplification double precision, OUT writers_slowed interval,
        OUT sorted_rows bigint, OUT sorted_bytes bigint)
    LANGUAGE c STABLE STRICT COST 10000 AS 'MODULE_PATHNAME', 'hm_sql_table_levels';
COMMENT ON FUNCTION hudimerge.table_levels(regclass) IS 'internal: part of the view hudimerge.tables';

CREATE FUNCTION hudimerge.table_layout(tbl regclass, OUT base_layout text, OUT heap_base_because text)
    LANGUAGE c STABLE STRICT COST 10000 AS 'MODULE_PATHNAME', 'hm_sql_table_layout';
COMMENT ON FUNCTION hudimerge.table_layout(regclass) IS 'internal: part of the view hudimerge.tables';

CREATE FUNCTION hudimerge.compaction_due(tbl regclass) RETURNS boolean
    LANGUAGE c STRICT COST 10000 AS 'MODULE_PATHNAME', 'hm_sql_compaction_due';
COMMENT ON FUNCTION hudimerge.compaction_due(regclass) IS
    'whether background compaction has work to do on a table now';

CREATE VIEW hudimerge.tables AS
SELECT c.oid::regclass AS table_name,
       options ->> 'primary_key' AS primary_key,
       options ->> 'payload' AS payload,
       options ->> 'merge_mode' AS merge_mode,
       options ->> 'ordering' AS ordering,
       options ->> 'on_tie' AS on_tie,
       options ->> 'null_ordering' AS null_ordering,
       options ->> 'on_stale_update' AS on_stale_update,
       options ->> 'delete_column' AS delete_column,
       options ->> 'delete_value' AS delete_value,
       options ->> 'partial_update' AS partial_update,
       options ->> 'unavailable_value' AS unavailable_value,
       options ->> 'missing_column' AS missing_column,
       options ->> 'column_merge' AS column_merge,
       options ->> 'merge_function' AS merge_function,
       options ->> 'table_type' AS table_type,
       options ->> 'tombstone_retention' AS tombstone_retention,
       options ->> 'history_retention' AS history_retention,
       options ->> 'auto_compact' AS auto_compact,
       options ->> 'compact_after_records' AS compact_after_records,
       options ->> 'compact_after' AS compact_after,
       options,
       s.merges_on_write_because, s.pending_records, s.pending_bytes,
       hudimerge.count_tombstones(c.oid) AS tombstones, s.last_compaction, s.last_error,
       s.oldest_pending_age, s.records_received, s.records_won, s.records_late, s.records_deleted,
       s.records_superseded, l.runs, l.levels, l.run_bytes, l.write_amplification, l.writers_slowed,
       b.base_layout, b.heap_base_because, l.sorted_rows, l.sorted_bytes,
       options ->> 'merge_key' AS merge_key,
       options ->> 'insert_only' AS insert_only,
       options ->> 'column_groups' AS column_groups,
       coalesce(options ->> 'column_versions', 'off') AS column_versions,
       coalesce(options ->> 'report',
                CASE WHEN options ? 'merge_key' THEN 'outcome' ELSE 'record' END) AS report,
       coalesce(options ->> 'upsert_needs', 'update') AS upsert_needs,
       options ->> 'max_future' AS max_future
FROM pg_catalog.pg_class c, hudimerge.options(c.oid) options, hudimerge.table_status(c.oid) s,
     hudimerge.table_levels(c.oid) l, hudimerge.table_layout(c.oid) b
WHERE (c.relkind = 'r' AND c.relam = (SELECT oid FROM pg_catalog.pg_am WHERE amname = 'hudimerge')
       OR c.relkind = 'p' AND EXISTS (SELECT FROM pg_catalog.pg_constraint
                                      WHERE conrelid = c.oid AND conname = 'hudimerge_rule'))
  AND NOT pg_catalog.pg_is_other_temp_schema(c.relnamespace)
  AND options IS NOT NULL;
COMMENT ON VIEW hudimerge.tables IS 'the hudimerge tables of this database: options and state';
GRANT SELECT ON hudimerge.tables TO PUBLIC;

CREATE FUNCTION hudimerge.reset_counters(tbl regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hm_sql_reset_counters';
COMMENT ON FUNCTION hudimerge.reset_counters(regclass) IS
    'sets the record counters of a table in hudimerge.tables to zero';

CREATE FUNCTION hudimerge.table_size(
        tbl regclass, OUT total_bytes bigint, OUT base_bytes bigint, OUT delta_bytes bigint,
        OUT marks_bytes bigint, OUT history_bytes bigint)
    LANGUAGE c STRICT COST 10000 AS 'MODULE_PATHNAME', 'hm_sql_table_size';
COMMENT ON FUNCTION hudimerge.table_size(regclass) IS
    'the space that a table takes: base with indexes and TOAST, delta, marks and history';

CREATE FUNCTION hudimerge.running_compactions()
    RETURNS TABLE (pid integer, table_name regclass, phase text, records_done bigint,
                   records_total bigint)
    LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'hm_sql_running_compactions';
COMMENT ON FUNCTION hudimerge.running_compactions() IS
    'internal: the rows of the view hudimerge.compactions';

CREATE VIEW hudimerge.compactions AS SELECT * FROM hudimerge.running_compactions();
COMMENT ON VIEW hudimerge.compactions IS 'the progress of the compactions running in this database';
GRANT SELECT ON hudimerge.compactions TO PUBLIC;
