
-- Tombstones and column versions in a dump: see src/api/dump_marks.c.

CREATE TABLE hudimerge.dumped_marks (
    format int,
    schema_name text,
    table_name text,
    key text[],
    kind "char",
    column_name text,
    sent_at timestamptz,
    "values" text[],
    -- Without the trigger a row would be stored, and its mark silently lost.
    CONSTRAINT restore_with_triggers_enabled CHECK (false)
) USING heap;
COMMENT ON TABLE hudimerge.dumped_marks IS
    'always empty: pg_dump reads tombstones and column versions through it, and restores them into it';
GRANT SELECT, INSERT ON hudimerge.dumped_marks TO PUBLIC;

CREATE FUNCTION hudimerge.marks_to_dump(tbl regclass) RETURNS SETOF hudimerge.dumped_marks
    LANGUAGE c STABLE STRICT ROWS 10 AS 'MODULE_PATHNAME', 'hm_sql_marks_to_dump';
COMMENT ON FUNCTION hudimerge.marks_to_dump(regclass) IS
    'a table''s tombstones and column versions, as rows for hudimerge.dumped_marks';

CREATE FUNCTION hudimerge.restore_mark() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_restore_mark';
COMMENT ON FUNCTION hudimerge.restore_mark() IS 'internal: the trigger of hudimerge.dumped_marks';

CREATE TRIGGER restore_mark BEFORE INSERT ON hudimerge.dumped_marks
    FOR EACH ROW EXECUTE FUNCTION hudimerge.restore_mark();
ALTER TABLE hudimerge.dumped_marks ENABLE ALWAYS TRIGGER restore_mark;

-- pg_dump locks the tables that it dumps.  With --jobs it does so in another connection, whose
-- snapshot this one shares.  If no table is locked, the marks are being dumped by themselves.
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
    FROM pg_class c
    WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
      AND (c.oid IN (TABLE locked) OR NOT EXISTS (TABLE locked))
$$;
COMMENT ON FUNCTION hudimerge.dumped_tables() IS
    'internal: the tables that the calling pg_dump is dumping';

SELECT pg_extension_config_dump('hudimerge.dumped_marks',
    'WHERE false UNION ALL SELECT m.* FROM hudimerge.dumped_tables() t, hudimerge.marks_to_dump(t) m');
