
-- Change streams

CREATE FUNCTION hudimerge.apply_changes(target regclass, source regclass, options jsonb,
                                        OUT applied bigint, OUT skipped bigint, OUT rejected bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_apply_changes';
COMMENT ON FUNCTION hudimerge.apply_changes(regclass, regclass, jsonb) IS
    'applies the Debezium or wal2json messages in a relation to a table, and counts them';

CREATE FUNCTION hudimerge.apply_messages(target regclass, messages jsonb, options jsonb,
                                         OUT applied bigint, OUT skipped bigint, OUT rejected bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_apply_messages';
COMMENT ON FUNCTION hudimerge.apply_messages(regclass, jsonb, jsonb) IS
    'applies one Debezium or wal2json message, or an array of them, to a table, and counts them';
