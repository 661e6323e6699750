
-- Truncating in event time, and records that were set aside

CREATE FUNCTION hudimerge.truncate_event(tbl regclass, ordering jsonb) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_truncate_event';
COMMENT ON FUNCTION hudimerge.truncate_event(regclass, jsonb) IS
    'sends a delete event with these ordering values for every key, those not yet seen too';

CREATE FUNCTION hudimerge.truncated_at(tbl regclass) RETURNS jsonb
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hm_sql_truncated_at';
COMMENT ON FUNCTION hudimerge.truncated_at(regclass) IS
    'the ordering values of the truncate_event that is in force on a table, or NULL';

CREATE FUNCTION hudimerge.rejected(tbl regclass)
    RETURNS TABLE (rejected_at timestamptz, record jsonb, sqlstate text, message text)
    LANGUAGE c STABLE STRICT ROWS 100 AS 'MODULE_PATHNAME', 'hm_sql_rejected';
COMMENT ON FUNCTION hudimerge.rejected(regclass) IS
    'the records for a table that on_error = reject has set aside, oldest first';

CREATE FUNCTION hudimerge.clear_rejected(tbl regclass) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hm_sql_clear_rejected';
COMMENT ON FUNCTION hudimerge.clear_rejected(regclass) IS
    'deletes a table''s rejected records, and returns how many there were';

