
-- What the planner puts in the place of merge_agg, where the rule allows a parallel plan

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
