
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
);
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

SELECT pg_catalog.pg_extension_config_dump('hudimerge.dumped_marks',
    'WHERE false UNION ALL SELECT m.* FROM pg_catalog.pg_class c, hudimerge.marks_to_dump(c.oid) m'
    ' WHERE c.relkind = ''r'' AND c.relam = (SELECT oid FROM pg_catalog.pg_am WHERE amname = ''hudimerge'')');
