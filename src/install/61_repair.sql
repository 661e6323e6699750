
-- Repair

CREATE FUNCTION hudimerge.tombstones(tbl regclass) RETURNS TABLE (key jsonb, ordering jsonb)
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'hm_sql_list_tombstones';
COMMENT ON FUNCTION hudimerge.tombstones(regclass) IS
    'the last delete event of each key, which hides the records that are older';

CREATE FUNCTION hudimerge.forget(tbl regclass, key jsonb) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_forget';
COMMENT ON FUNCTION hudimerge.forget(regclass, jsonb) IS
    'removes a key''s row, tombstone, column versions and history; returns whether it had any';

CREATE FUNCTION hudimerge.revert(tbl regclass, instant bigint) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_revert';
COMMENT ON FUNCTION hudimerge.revert(regclass, bigint) IS
    'takes one commit''s records back, as a new commit; returns how many rows changed';

CREATE FUNCTION hudimerge.revert(tbl regclass, instant timestamptz) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_revert';
COMMENT ON FUNCTION hudimerge.revert(regclass, timestamptz) IS
    'takes one commit''s records back, as a new commit; returns how many rows changed';

CREATE FUNCTION hudimerge.revert(tbl regclass, instant text) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_revert';
COMMENT ON FUNCTION hudimerge.revert(regclass, text) IS
    'takes one commit''s records back, as a new commit; returns how many rows changed';
