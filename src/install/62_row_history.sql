
-- A block that is about one key has that key's hash in place of its first instant.
CREATE INDEX history_key_index ON hudimerge.history (first_instant);

-- row_history takes its instants as changes does, or none.
DO $$
DECLARE
    instants text;
BEGIN
    FOR instants IN
        WITH types (type) AS (VALUES ('bigint'), ('timestamptz'), ('text'))
        SELECT ''
        UNION ALL
        SELECT ', since ' || type FROM types
        UNION ALL
        SELECT ', since ' || a.type || ', until ' || b.type FROM types a, types b
    LOOP
        EXECUTE pg_catalog.format(
            'CREATE FUNCTION hudimerge.row_history(row_type anyelement%1$s)
                 RETURNS TABLE (version anyelement, valid_from bigint, valid_to bigint,
                                valid_from_time timestamptz, valid_to_time timestamptz)
                 LANGUAGE c STABLE SUPPORT hudimerge.as_of_support
                 AS ''MODULE_PATHNAME'', ''hm_sql_row_history'';
             COMMENT ON FUNCTION hudimerge.row_history(row_type anyelement%1$s) IS
                 ''every row that a key has had, with the commits that began and ended it''',
            instants);
        CONTINUE WHEN instants = '';
        EXECUTE pg_catalog.format(
            'ALTER FUNCTION hudimerge.changes(anyelement%1$s) SUPPORT hudimerge.as_of_support;
             ALTER FUNCTION hudimerge.cdc(regclass%1$s) SUPPORT hudimerge.as_of_support',
            instants);
    END LOOP;
END
$$;
COMMENT ON FUNCTION hudimerge.as_of_support(internal) IS
    'internal: lets as_of, changes, cdc and row_history be planned as scans';
