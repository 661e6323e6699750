
-- The timeline and history

CREATE FUNCTION hudimerge.choose_instant_offset() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_choose_instant_offset';
SELECT hudimerge.choose_instant_offset();
DROP FUNCTION hudimerge.choose_instant_offset();

CREATE FUNCTION hudimerge.timeline(tbl regclass)
    RETURNS TABLE (instant bigint, committed_at timestamptz, action text, records bigint)
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'hm_sql_timeline';
COMMENT ON FUNCTION hudimerge.timeline(regclass) IS
    'the retained commits to a table, and its last compaction';

CREATE FUNCTION hudimerge.current_instant(tbl regclass) RETURNS bigint
    LANGUAGE c STABLE STRICT COST 1000 AS 'MODULE_PATHNAME', 'hm_sql_current_instant';
COMMENT ON FUNCTION hudimerge.current_instant(regclass) IS
    'the newest instant behind which nothing can still commit';

CREATE FUNCTION hudimerge.versions(tbl regclass, key jsonb)
    RETURNS TABLE (instant bigint, action text, record jsonb, won boolean, reason text)
    LANGUAGE c STABLE STRICT ROWS 10 AS 'MODULE_PATHNAME', 'hm_sql_versions';
COMMENT ON FUNCTION hudimerge.versions(regclass, jsonb) IS
    'each retained record of a key, and why it is or is not the key''s row';

CREATE FUNCTION hudimerge.create_savepoint(tbl regclass, name text) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_create_savepoint';
COMMENT ON FUNCTION hudimerge.create_savepoint(regclass, text) IS
    'names the last commit to a table, and keeps its history from there on';

CREATE FUNCTION hudimerge.drop_savepoint(tbl regclass, name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_drop_savepoint';
COMMENT ON FUNCTION hudimerge.drop_savepoint(regclass, text) IS 'lets clean-up pass a savepoint';

CREATE FUNCTION hudimerge.savepoints_of(tbl regclass)
    RETURNS TABLE (name text, instant bigint, created_at timestamptz)
    LANGUAGE c STABLE STRICT ROWS 1 AS 'MODULE_PATHNAME', 'hm_sql_savepoints_of';
COMMENT ON FUNCTION hudimerge.savepoints_of(regclass) IS
    'internal: part of the view hudimerge.savepoints';

CREATE VIEW hudimerge.savepoints AS
SELECT c.oid::regclass AS table_name, s.name, s.instant, s.created_at
FROM pg_catalog.pg_class c, hudimerge.savepoints_of(c.oid) s
WHERE c.relkind IN ('r', 'p');
COMMENT ON VIEW hudimerge.savepoints IS 'the savepoints of the tables that you may read';
GRANT SELECT ON hudimerge.savepoints TO PUBLIC;

CREATE FUNCTION hudimerge.as_of_support(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hm_sql_as_of_support';
COMMENT ON FUNCTION hudimerge.as_of_support(internal) IS
    'internal: lets as_of, changes, cdc and row_history be planned as scans';

-- An instant is a bigint, a timestamptz or text.  An untyped one picks text, which can say all
-- three, as long as every combination is declared.
DO $$
DECLARE
    f record;
BEGIN
    FOR f IN
        WITH types (type) AS (VALUES ('bigint'), ('timestamptz'), ('text')),
        instants (form, arguments) AS (
            SELECT 'none', ''
            UNION ALL
            SELECT 'at', ', instant ' || type FROM types
            UNION ALL
            SELECT 'range', ', since ' || type FROM types
            UNION ALL
            SELECT 'range', ', since ' || a.type || ', until ' || b.type FROM types a, types b)
        SELECT * FROM (VALUES
            ('as_of', 'row_type anyelement', '{at}', 'SETOF anyelement', true,
             'a table as it was at an instant'),
            ('changes', 'row_type anyelement', '{range}', 'SETOF anyelement', true,
             'the rows, as of until, of the keys that changed in (since, until] and still exist'),
            ('cdc', 'tbl regclass', '{range}',
             'TABLE (instant bigint, op text, before jsonb, after jsonb)', true,
             'what each commit in (since, until] did to each key'),
            ('row_history', 'row_type anyelement', '{none,range}',
             'TABLE (version anyelement, valid_from bigint, valid_to bigint,
                     valid_from_time timestamptz, valid_to_time timestamptz)', true,
             'every row that a key has had, with the commits that began and ended it'),
            ('create_savepoint', 'tbl regclass, name text', '{at}', 'bigint', false,
             'names an instant of a table, and keeps its history from there on'),
            ('restore', 'tbl regclass', '{at}', 'bigint', false,
             'takes a table back to an instant, as a new commit; returns how many rows changed'),
            ('revert', 'tbl regclass', '{at}', 'bigint', false,
             'takes one commit''s records back, as a new commit; returns how many rows changed')
        ) functions (name, first_arguments, forms, result, is_scan, comment)
        JOIN instants ON form = ANY (forms::text[])
    LOOP
        EXECUTE pg_catalog.format(
            'CREATE FUNCTION hudimerge.%1$I(%2$s) RETURNS %3$s %4$s
                 LANGUAGE c AS ''MODULE_PATHNAME'', %5$L;
             COMMENT ON FUNCTION hudimerge.%1$I(%2$s) IS %6$L',
            f.name, f.first_arguments || f.arguments, f.result,
            CASE WHEN f.is_scan THEN 'STABLE SUPPORT hudimerge.as_of_support' END,
            'hm_sql_' || f.name, f.comment);
    END LOOP;
END
$$;
