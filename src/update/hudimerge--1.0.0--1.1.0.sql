\echo Use "ALTER EXTENSION hudimerge UPDATE" to load this file. \quit

-- The reasons for each object are with its definition in src/install.

SET LOCAL search_path = pg_catalog, pg_temp;

UPDATE pg_extension SET extnamespace = 'pg_catalog'::regnamespace WHERE extname = 'hudimerge';
DELETE FROM pg_depend
WHERE classid = 'pg_extension'::regclass AND refclassid = 'pg_namespace'::regclass
  AND objid = (SELECT oid FROM pg_extension WHERE extname = 'hudimerge');

CREATE FUNCTION hudimerge.repair(tbl regclass)
    RETURNS TABLE (table_name regclass, key text, action text)
    LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'hm_sql_repair';
COMMENT ON FUNCTION hudimerge.repair(regclass) IS
    'takes back the records and marks that were missing from an index, and lists their keys';

CREATE FUNCTION hudimerge.merge_runs(tbl regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hm_sql_merge_runs';
COMMENT ON FUNCTION hudimerge.merge_runs(regclass) IS
    'packs and merges the committed pending records as far as that is due, and folds none';

CREATE FUNCTION hudimerge.dumped_tables() RETURNS SETOF regclass
    LANGUAGE sql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp
AS $$
    WITH locked AS (
        SELECT c.oid
        FROM pg_stat_activity own
        JOIN pg_stat_activity other ON other.pid = own.pid
            OR other.usesysid = own.usesysid AND other.application_name = own.application_name
               AND other.backend_xmin = own.backend_xmin
        JOIN pg_locks l ON l.pid = other.pid AND l.database = own.datid
        JOIN pg_class c ON c.oid = l.relation
        WHERE own.pid = pg_backend_pid() AND c.relkind IN ('r', 'p')
          AND c.relnamespace NOT IN ('pg_catalog'::regnamespace, 'hudimerge'::regnamespace))
    SELECT c.oid::regclass
    FROM pg_class c JOIN pg_am am ON am.oid = c.relam
    WHERE c.relkind = 'r' AND am.amname = 'hudimerge'
      AND (c.oid IN (TABLE locked) OR NOT EXISTS (TABLE locked))
$$;
COMMENT ON FUNCTION hudimerge.dumped_tables() IS
    'internal: the hudimerge tables that the calling pg_dump is dumping';

SELECT pg_extension_config_dump('hudimerge.dumped_marks',
    'WHERE false UNION ALL SELECT m.* FROM hudimerge.dumped_tables() t, hudimerge.marks_to_dump(t) m');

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

CREATE OR REPLACE VIEW hudimerge.tables AS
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

-- Cutting a side table short takes a lock that would cancel standbys' queries on every table.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{generations,delta,blocks,commits,marks,unlogged_marks}'::text[] LOOP
        EXECUTE pg_catalog.format(
            'ALTER TABLE hudimerge.%I SET (vacuum_truncate = off, toast.vacuum_truncate = off)', name);
    END LOOP;
END
$$;
COMMENT ON TABLE hudimerge.blocks IS 'internal: the runs that release 1.0 wrote';

-- The tables of release 1.0 keep their heap base.
CREATE FUNCTION hudimerge.keep_heap_base(regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hm_sql_keep_heap_base';
SELECT hudimerge.keep_heap_base(oid) FROM pg_class
WHERE relpersistence <> 't'
  AND (relkind = 'r' AND relam = (SELECT oid FROM pg_am WHERE amname = 'hudimerge')
       OR relkind = 'p' AND oid IN (SELECT conrelid FROM pg_constraint WHERE conname = 'hudimerge_rule'))
ORDER BY oid;
DROP FUNCTION hudimerge.keep_heap_base(regclass);
