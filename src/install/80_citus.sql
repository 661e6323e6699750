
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
