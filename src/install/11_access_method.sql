
-- The table access method

CREATE FUNCTION hudimerge.handler(internal) RETURNS table_am_handler
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_handler';
COMMENT ON FUNCTION hudimerge.handler(internal) IS 'the handler of the hudimerge access method';

CREATE ACCESS METHOD hudimerge TYPE TABLE HANDLER hudimerge.handler;
COMMENT ON ACCESS METHOD hudimerge IS 'tables in which INSERT and COPY merge records by key';
