
-- A table's options

CREATE FUNCTION hudimerge.rule(VARIADIC "any") RETURNS boolean
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'hm_marker_function';
COMMENT ON FUNCTION hudimerge.rule("any") IS
    'holds a table''s options in its hudimerge_rule constraint; set them with ALTER TABLE';

CREATE FUNCTION hudimerge.options(regclass) RETURNS jsonb
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'hm_table_options';
COMMENT ON FUNCTION hudimerge.options(regclass) IS
    'the options in force on a hudimerge table, defaults included; NULL for any other relation';

-- DDL.  These triggers also load the library, so that it needs no preloading.

CREATE FUNCTION hudimerge.on_ddl() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_ddl_event';
COMMENT ON FUNCTION hudimerge.on_ddl() IS 'carries out what DDL means for hudimerge tables';

CREATE EVENT TRIGGER hudimerge_ddl_start ON ddl_command_start EXECUTE FUNCTION hudimerge.on_ddl();
CREATE EVENT TRIGGER hudimerge_ddl_end ON ddl_command_end EXECUTE FUNCTION hudimerge.on_ddl();
CREATE EVENT TRIGGER hudimerge_rewrite ON table_rewrite EXECUTE FUNCTION hudimerge.on_ddl();

ALTER EVENT TRIGGER hudimerge_ddl_start ENABLE ALWAYS;
ALTER EVENT TRIGGER hudimerge_ddl_end ENABLE ALWAYS;
ALTER EVENT TRIGGER hudimerge_rewrite ENABLE ALWAYS;

COMMENT ON EVENT TRIGGER hudimerge_ddl_start IS
    'takes hudimerge options out of a command, and folds the tables that it will change';
COMMENT ON EVENT TRIGGER hudimerge_ddl_end IS
    'applies hudimerge options, and checks the rules of the tables that a command changed';
COMMENT ON EVENT TRIGGER hudimerge_rewrite IS 'notes which tables a command rewrites';
