
-- A table's options

CREATE FUNCTION hudimerge.rule(VARIADIC "any") RETURNS boolean
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'hm_marker_function';
COMMENT ON FUNCTION hudimerge.rule("any") IS
    'holds a table''s options in its hudimerge_rule constraint; set them with ALTER TABLE';

CREATE FUNCTION hudimerge.options(regclass) RETURNS jsonb
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'hm_table_options';
COMMENT ON FUNCTION hudimerge.options(regclass) IS
    'the options in force on a hudimerge table, defaults included; NULL for any other relation';
