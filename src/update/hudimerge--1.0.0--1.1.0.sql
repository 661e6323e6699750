\echo Use "ALTER EXTENSION hudimerge UPDATE" to load this file. \quit

-- The reasons for each object are with its definition in src/install.

SET LOCAL search_path = pg_catalog, pg_temp;

UPDATE pg_extension SET extnamespace = 'pg_catalog'::regnamespace WHERE extname = 'hudimerge';
DELETE FROM pg_depend
WHERE classid = 'pg_extension'::regclass AND refclassid = 'pg_namespace'::regclass
  AND objid = (SELECT oid FROM pg_extension WHERE extname = 'hudimerge');

CREATE FUNCTION hudimerge.repair(tbl regclass)
    RETURNS TABLE (table_name regclass, key text, action text)
    LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'hm_sql_repair';
COMMENT ON FUNCTION hudimerge.repair(regclass) IS
    'takes back the records and marks that were missing from an index, and lists their keys';

CREATE FUNCTION hudimerge.merge_runs(tbl regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hm_sql_merge_runs';
COMMENT ON FUNCTION hudimerge.merge_runs(regclass) IS
    'packs and merges the committed pending records as far as that is due, and folds none';

CREATE FUNCTION hudimerge.dumped_tables() RETURNS SETOF regclass
    LANGUAGE sql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp
AS $$
    WITH locked AS (
        SELECT c.oid
        FROM pg_stat_activity own
        JOIN pg_stat_activity other ON other.pid = own.pid
            OR other.usesysid = own.usesysid AND other.application_name = own.application_name
               AND other.backend_xmin = own.backend_xmin
        JOIN pg_locks l ON l.pid = other.pid AND l.database = own.datid
        JOIN pg_class c ON c.oid = l.relation
        WHERE own.pid = pg_backend_pid() AND c.relkind IN ('r', 'p')
          AND c.relnamespace NOT IN ('pg_catalog'::regnamespace, 'hudimerge'::regnamespace))
    SELECT c.oid::regclass
    FROM pg_class c
    WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
      AND (c.oid IN (TABLE locked) OR NOT EXISTS (TABLE locked))
$$;
COMMENT ON FUNCTION hudimerge.dumped_tables() IS
    'internal: the tables that the calling pg_dump is dumping';

SELECT pg_extension_config_dump('hudimerge.dumped_marks',
    'WHERE false UNION ALL SELECT m.* FROM hudimerge.dumped_tables() t, hudimerge.marks_to_dump(t) m');

CREATE FUNCTION hudimerge.table_levels(
        tbl regclass, OUT runs bigint, OUT levels integer, OUT run_bytes bigint,
        OUT write_amplification double precision, OUT writers_slowed interval,
        OUT sorted_rows bigint, OUT sorted_bytes bigint)
    LANGUAGE c STABLE STRICT COST 10000 AS 'MODULE_PATHNAME', 'hm_sql_table_levels';
COMMENT ON FUNCTION hudimerge.table_levels(regclass) IS 'internal: part of the view hudimerge.tables';

CREATE FUNCTION hudimerge.table_layout(tbl regclass, OUT base_layout text, OUT heap_base_because text)
    LANGUAGE c STABLE STRICT COST 10000 AS 'MODULE_PATHNAME', 'hm_sql_table_layout';
COMMENT ON FUNCTION hudimerge.table_layout(regclass) IS 'internal: part of the view hudimerge.tables';

CREATE FUNCTION hudimerge.compaction_due(tbl regclass) RETURNS boolean
    LANGUAGE c STRICT COST 10000 AS 'MODULE_PATHNAME', 'hm_sql_compaction_due';
COMMENT ON FUNCTION hudimerge.compaction_due(regclass) IS
    'whether background compaction has work to do on a table now';

CREATE OR REPLACE VIEW hudimerge.tables AS
SELECT c.oid::regclass AS table_name,
       options ->> 'primary_key' AS primary_key,
       options ->> 'payload' AS payload,
       options ->> 'merge_mode' AS merge_mode,
       options ->> 'ordering' AS ordering,
       options ->> 'on_tie' AS on_tie,
       options ->> 'null_ordering' AS null_ordering,
       options ->> 'on_stale_update' AS on_stale_update,
       options ->> 'delete_column' AS delete_column,
       options ->> 'delete_value' AS delete_value,
       options ->> 'partial_update' AS partial_update,
       options ->> 'unavailable_value' AS unavailable_value,
       options ->> 'missing_column' AS missing_column,
       options ->> 'column_merge' AS column_merge,
       options ->> 'merge_function' AS merge_function,
       options ->> 'table_type' AS table_type,
       options ->> 'tombstone_retention' AS tombstone_retention,
       options ->> 'history_retention' AS history_retention,
       options ->> 'auto_compact' AS auto_compact,
       options ->> 'compact_after_records' AS compact_after_records,
       options ->> 'compact_after' AS compact_after,
       options,
       s.merges_on_write_because, s.pending_records, s.pending_bytes,
       hudimerge.count_tombstones(c.oid) AS tombstones, s.last_compaction, s.last_error,
       s.oldest_pending_age, s.records_received, s.records_won, s.records_late, s.records_deleted,
       s.records_superseded, l.runs, l.levels, l.run_bytes, l.write_amplification, l.writers_slowed,
       b.base_layout, b.heap_base_because, l.sorted_rows, l.sorted_bytes,
       options ->> 'merge_key' AS merge_key,
       options ->> 'insert_only' AS insert_only,
       options ->> 'column_groups' AS column_groups,
       coalesce(options ->> 'column_versions', 'off') AS column_versions,
       coalesce(options ->> 'report',
                CASE WHEN options ? 'merge_key' THEN 'outcome' ELSE 'record' END) AS report,
       coalesce(options ->> 'upsert_needs', 'update') AS upsert_needs,
       options ->> 'max_future' AS max_future
FROM pg_catalog.pg_class c, hudimerge.options(c.oid) options, hudimerge.table_status(c.oid) s,
     hudimerge.table_levels(c.oid) l, hudimerge.table_layout(c.oid) b
WHERE (c.relkind = 'r' AND c.relam = (SELECT oid FROM pg_catalog.pg_am WHERE amname = 'hudimerge')
       OR c.relkind = 'p' AND EXISTS (SELECT FROM pg_catalog.pg_constraint
                                      WHERE conrelid = c.oid AND conname = 'hudimerge_rule'))
  AND NOT pg_catalog.pg_is_other_temp_schema(c.relnamespace)
  AND options IS NOT NULL;

-- Cutting a side table short takes a lock that would cancel standbys' queries on every table.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{generations,delta,blocks,commits,marks,unlogged_marks}'::text[] LOOP
        EXECUTE pg_catalog.format(
            'ALTER TABLE hudimerge.%I SET (vacuum_truncate = off, toast.vacuum_truncate = off)', name);
    END LOOP;
END
$$;
COMMENT ON TABLE hudimerge.blocks IS 'internal: the runs that release 1.0 wrote';

CREATE TABLE hudimerge.floors (
    relid int8 NOT NULL,
    logged_at int8 NOT NULL,
    xid int8 NOT NULL,
    payload bytea NOT NULL
) USING heap;
CREATE INDEX floors_index ON hudimerge.floors (relid, logged_at);
COMMENT ON TABLE hudimerge.floors IS 'internal: the ordering values that truncate_event was given';

CREATE UNLOGGED TABLE hudimerge.unlogged_floors (LIKE hudimerge.floors) USING heap;
CREATE INDEX unlogged_floors_index ON hudimerge.unlogged_floors (relid, logged_at);
COMMENT ON TABLE hudimerge.unlogged_floors IS 'internal: floors of unlogged and temporary tables';

CREATE TABLE hudimerge.rejections (
    relid int8 NOT NULL,
    rejected_at int8 NOT NULL,
    format int NOT NULL,
    row_type oid NOT NULL,
    sqlstate text NOT NULL,
    message text NOT NULL,
    record jsonb NOT NULL
) USING heap;
CREATE INDEX rejections_index ON hudimerge.rejections (relid, rejected_at);
COMMENT ON TABLE hudimerge.rejections IS 'internal: the records that on_error = reject set aside';

DO $$
DECLARE
    name text;
    grantee text;
BEGIN
    FOREACH name IN ARRAY '{floors,unlogged_floors,rejections}'::text[] LOOP
        EXECUTE pg_catalog.format(
            'ALTER TABLE hudimerge.%1$I SET (vacuum_truncate = off, toast.vacuum_truncate = off);
             CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON hudimerge.%1$I
                 FOR EACH STATEMENT EXECUTE FUNCTION hudimerge.guard_storage();
             CREATE TRIGGER ignore_replicated BEFORE INSERT ON hudimerge.%1$I
                 FOR EACH ROW EXECUTE FUNCTION hudimerge.guard_storage();
             ALTER TABLE hudimerge.%1$I ENABLE REPLICA TRIGGER ignore_replicated', name);

        FOR grantee IN
            SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
            FROM pg_catalog.pg_class c, pg_catalog.aclexplode(c.relacl) a
            WHERE c.oid = ('hudimerge.' || name)::regclass AND a.grantee <> c.relowner
        LOOP
            EXECUTE pg_catalog.format('REVOKE ALL ON hudimerge.%I FROM %s', name, grantee);
        END LOOP;
    END LOOP;
END
$$;

CREATE FUNCTION hudimerge.convert(tbl regclass, options jsonb DEFAULT '{}') RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_sql_convert';
COMMENT ON FUNCTION hudimerge.convert(regclass, jsonb) IS
    'makes a heap a hudimerge table without rewriting it or its indexes';

CREATE FUNCTION hudimerge.parallel_merge_step(internal, anyelement, jsonb) RETURNS internal
    LANGUAGE c STABLE PARALLEL SAFE COST 10 AS 'MODULE_PATHNAME', 'hm_parallel_merge_step';
COMMENT ON FUNCTION hudimerge.parallel_merge_step(internal, anyelement, jsonb) IS
    'transition function of parallel_merge_agg';

CREATE FUNCTION hudimerge.parallel_merge_combine(internal, internal) RETURNS internal
    LANGUAGE c STABLE PARALLEL SAFE COST 10 AS 'MODULE_PATHNAME', 'hm_parallel_merge_combine';
COMMENT ON FUNCTION hudimerge.parallel_merge_combine(internal, internal) IS
    'combine function of parallel_merge_agg';

CREATE FUNCTION hudimerge.parallel_merge_serialize(internal) RETURNS bytea
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'hm_parallel_merge_serialize';
COMMENT ON FUNCTION hudimerge.parallel_merge_serialize(internal) IS
    'serialization function of parallel_merge_agg';

CREATE FUNCTION hudimerge.parallel_merge_deserialize(bytea, internal) RETURNS internal
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'hm_parallel_merge_deserialize';
COMMENT ON FUNCTION hudimerge.parallel_merge_deserialize(bytea, internal) IS
    'deserialization function of parallel_merge_agg';

CREATE AGGREGATE hudimerge.parallel_merge_agg("row" anyelement, options jsonb) (
    SFUNC = hudimerge.parallel_merge_step,
    STYPE = internal,
    SSPACE = 512,
    COMBINEFUNC = hudimerge.parallel_merge_combine,
    SERIALFUNC = hudimerge.parallel_merge_serialize,
    DESERIALFUNC = hudimerge.parallel_merge_deserialize,
    FINALFUNC = hudimerge.merge_agg_final,
    FINALFUNC_EXTRA,
    PARALLEL = SAFE
);
COMMENT ON AGGREGATE hudimerge.parallel_merge_agg(anyelement, jsonb) IS
    'used by the planner in place of merge_agg, where the rule allows a parallel plan';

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

CREATE INDEX history_key_index ON hudimerge.history (first_instant);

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

-- Citus: see src/citus/README.  Nothing here needs it until it is called on a distributed table.

CREATE TYPE hudimerge.shard_query;
CREATE FUNCTION hudimerge.shard_query_in(cstring) RETURNS hudimerge.shard_query
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'hm_sql_shard_query_in';
CREATE FUNCTION hudimerge.shard_query_out(hudimerge.shard_query) RETURNS cstring
    LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'textout';
CREATE TYPE hudimerge.shard_query (
    INPUT = hudimerge.shard_query_in, OUTPUT = hudimerge.shard_query_out, LIKE = text);
COMMENT ON TYPE hudimerge.shard_query IS 'internal: text whose input function loads the library';
COMMENT ON FUNCTION hudimerge.shard_query_in(cstring) IS 'internal: input of shard_query';
COMMENT ON FUNCTION hudimerge.shard_query_out(hudimerge.shard_query) IS
    'internal: output of shard_query';

-- Citus allows only immutable functions in RETURNING.  This one is never run.
CREATE FUNCTION hudimerge.on_shard(anyelement, hudimerge.shard_query, text[]) RETURNS text
    LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'hm_sql_on_shard';
COMMENT ON FUNCTION hudimerge.on_shard(anyelement, hudimerge.shard_query, text[]) IS
    'internal: marks a statement that each shard replaces with a query';

CREATE FUNCTION hudimerge.local_marks(tbl regclass) RETURNS SETOF hudimerge.dumped_marks
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'hm_sql_local_marks';
COMMENT ON FUNCTION hudimerge.local_marks(regclass) IS
    'internal: the marks and the floor that this server stores for a table';

CREATE FUNCTION hudimerge.clear_marks(tbl regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hm_sql_clear_marks';
COMMENT ON FUNCTION hudimerge.clear_marks(regclass) IS
    'internal: folds a new shard, and deletes the marks that copying its rows has left';

CREATE FUNCTION hudimerge.put_marks(tbl regclass, marks hudimerge.dumped_marks[]) RETURNS void
    LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp
AS $$
    INSERT INTO hudimerge.dumped_marks
    SELECT m.format, n.nspname, c.relname, m.key, m.kind, m.column_name, m.sent_at, m."values"
    FROM unnest(marks) m, pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = tbl
$$;
COMMENT ON FUNCTION hudimerge.put_marks(regclass, hudimerge.dumped_marks[]) IS
    'internal: gives a table the marks of another';

CREATE FUNCTION hudimerge.send_marks(shard regclass, target text, host text, port integer,
                                     hashed_column text, first_hash integer, last_hash integer)
    RETURNS boolean LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hm_sql_send_marks';
COMMENT ON FUNCTION hudimerge.send_marks(regclass, text, text, integer, text, integer, integer) IS
    'internal: gives a new placement the marks of the shard that its rows came from';

CREATE FUNCTION hudimerge.take_changes(shard regclass, changes text[]) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hm_sql_take_changes';
COMMENT ON FUNCTION hudimerge.take_changes(regclass, text[]) IS
    'internal: sends a shard the records and delete events of a change stream';

CREATE FUNCTION hudimerge.stored_key(shard regclass, change text) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hm_sql_stored_key';
COMMENT ON FUNCTION hudimerge.stored_key(regclass, text) IS
    'internal: what a shard has for the key of a change';

-- The tables of release 1.0 keep their heap base.
CREATE FUNCTION hudimerge.keep_heap_base(regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hm_sql_keep_heap_base';
SELECT hudimerge.keep_heap_base(oid) FROM pg_class
WHERE relpersistence <> 't'
  AND (relkind = 'r' AND relam = (SELECT oid FROM pg_am WHERE amname = 'hudimerge')
       OR relkind = 'p' AND oid IN (SELECT conrelid FROM pg_constraint WHERE conname = 'hudimerge_rule'))
ORDER BY oid;
DROP FUNCTION hudimerge.keep_heap_base(regclass);
