
-- Repair

CREATE FUNCTION hudimerge.tombstones(tbl regclass) RETURNS TABLE (key jsonb, ordering jsonb)
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'hm_sql_list_tombstones';
COMMENT ON FUNCTION hudimerge.tombstones(regclass) IS
    'the last delete event of each key, which hides the records that are older';

CREATE FUNCTION hudimerge.forget(tbl regclass, key jsonb) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_forget';
COMMENT ON FUNCTION hudimerge.forget(regclass, jsonb) IS
    'removes a key''s row, tombstone, column versions and history; returns whether it had any';
