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
