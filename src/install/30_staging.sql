
-- Merging in ordinary tables and views

CREATE FUNCTION hudimerge.time_step_support(internal) RETURNS internal
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'hm_time_step_support';
COMMENT ON FUNCTION hudimerge.time_step_support(internal) IS
    'planner support for commit_time_agg and event_time_agg';

CREATE FUNCTION hudimerge.commit_time_step(anyelement, anyelement) RETURNS anyelement
    LANGUAGE c IMMUTABLE PARALLEL SAFE SUPPORT hudimerge.time_step_support
    AS 'MODULE_PATHNAME', 'hm_commit_time_step';
COMMENT ON FUNCTION hudimerge.commit_time_step(anyelement, anyelement) IS
    'transition function of commit_time_agg';

CREATE AGGREGATE hudimerge.commit_time_agg(value anyelement) (
    SFUNC = hudimerge.commit_time_step,
    STYPE = anyelement,
    PARALLEL = SAFE
);
COMMENT ON AGGREGATE hudimerge.commit_time_agg(anyelement) IS 'the last value, NULL or not';

CREATE FUNCTION hudimerge.event_time_step(internal, anyelement, VARIADIC "any") RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE SUPPORT hudimerge.time_step_support
    AS 'MODULE_PATHNAME', 'hm_event_time_step';
COMMENT ON FUNCTION hudimerge.event_time_step(internal, anyelement, "any") IS
    'transition function of event_time_agg';

CREATE FUNCTION hudimerge.event_time_combine(internal, internal) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'hm_event_time_combine';
COMMENT ON FUNCTION hudimerge.event_time_combine(internal, internal) IS
    'combine function of event_time_agg';

CREATE FUNCTION hudimerge.event_time_serialize(internal) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'hm_event_time_serialize';
COMMENT ON FUNCTION hudimerge.event_time_serialize(internal) IS
    'serialization function of event_time_agg';

CREATE FUNCTION hudimerge.event_time_deserialize(bytea, internal) RETURNS internal
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'hm_event_time_deserialize';
COMMENT ON FUNCTION hudimerge.event_time_deserialize(bytea, internal) IS
    'deserialization function of event_time_agg';

CREATE FUNCTION hudimerge.event_time_final(internal, anyelement, VARIADIC "any") RETURNS anyelement
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'hm_event_time_final';
COMMENT ON FUNCTION hudimerge.event_time_final(internal, anyelement, "any") IS
    'final function of event_time_agg';

CREATE AGGREGATE hudimerge.event_time_agg(value anyelement, VARIADIC ordering "any") (
    SFUNC = hudimerge.event_time_step,
    STYPE = internal,
    SSPACE = 96,
    COMBINEFUNC = hudimerge.event_time_combine,
    SERIALFUNC = hudimerge.event_time_serialize,
    DESERIALFUNC = hudimerge.event_time_deserialize,
    FINALFUNC = hudimerge.event_time_final,
    FINALFUNC_EXTRA,
    PARALLEL = SAFE
);
COMMENT ON AGGREGATE hudimerge.event_time_agg(anyelement, "any") IS
    'the value with the greatest ordering; of those that tie, the last';

-- Options can name a merge function, which may not be safe in parallel mode.

CREATE FUNCTION hudimerge.merge_agg_step(internal, anyelement, jsonb) RETURNS internal
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'hm_merge_agg_step';
COMMENT ON FUNCTION hudimerge.merge_agg_step(internal, anyelement, jsonb) IS
    'transition function of merge_agg';

CREATE FUNCTION hudimerge.merge_agg_final(internal, anyelement, jsonb) RETURNS anyelement
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'hm_merge_agg_final';
COMMENT ON FUNCTION hudimerge.merge_agg_final(internal, anyelement, jsonb) IS
    'final function of merge_agg';

CREATE AGGREGATE hudimerge.merge_agg("row" anyelement, options jsonb) (
    SFUNC = hudimerge.merge_agg_step,
    STYPE = internal,
    SSPACE = 512,
    FINALFUNC = hudimerge.merge_agg_final,
    FINALFUNC_EXTRA
);
COMMENT ON AGGREGATE hudimerge.merge_agg(anyelement, jsonb) IS
    'the row that one key''s records merge to under the options; NULL if it is deleted';

CREATE FUNCTION hudimerge.merge(stored anyelement, incoming anyelement, options jsonb DEFAULT '{}')
    RETURNS anyelement
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'hm_merge_two_rows';
COMMENT ON FUNCTION hudimerge.merge(anyelement, anyelement, jsonb) IS
    'one merge step on two rows; NULL if the result is deleted';

CREATE FUNCTION hudimerge.precombine(source anyelement, options jsonb DEFAULT '{}')
    RETURNS SETOF anyelement
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'hm_precombine_relation';
COMMENT ON FUNCTION hudimerge.precombine(anyelement, jsonb) IS
    'one merged row or delete event for each key of the relation given as NULL::relation';

CREATE FUNCTION hudimerge.upsert(target regclass, source regclass, options jsonb DEFAULT '{}',
                                 OUT inserted bigint, OUT updated bigint, OUT deleted bigint,
                                 OUT ignored bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_upsert';
COMMENT ON FUNCTION hudimerge.upsert(regclass, regclass, jsonb) IS
    'merges a relation''s rows into a table with a primary key, and counts what became of the keys';

CREATE FUNCTION hudimerge.upsert_value(integer, integer, anyelement) RETURNS anyelement
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_upsert_value';
COMMENT ON FUNCTION hudimerge.upsert_value(integer, integer, anyelement) IS
    'used by the statements that upsert runs, to read its rows';

CREATE FUNCTION hudimerge.upsert_action(integer, record) RETURNS integer
    LANGUAGE c AS 'MODULE_PATHNAME', 'hm_upsert_action';
COMMENT ON FUNCTION hudimerge.upsert_action(integer, record) IS
    'used by the statements that upsert runs, to merge one key';
