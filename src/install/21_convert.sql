
-- Converting a heap

CREATE FUNCTION hudimerge.convert(tbl regclass, options jsonb DEFAULT '{}') RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_convert';
COMMENT ON FUNCTION hudimerge.convert(regclass, jsonb) IS
    'makes a heap a hudimerge table without rewriting it or its indexes';
