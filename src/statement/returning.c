/*
 * returning.c
 *	  A projection in front of the executor's.
 *
 * The slot's OID cannot be set when the record is sent.  The index insertions that follow expect
 * the partition that the record was routed to, and before version 18 RETURNING sets it back to
 *that.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "statement/returning.h"

typedef struct Redirection
{
	ProjectionInfo projection; /* what the executor sees */
	ExprState *original;
	Oid table;
} Redirection;

static Datum
project(ExprState *state, ExprContext *context, bool *isnull)
{
	Redirection *redirection = state->evalfunc_private;

	context->ecxt_scantuple->tts_tableOid = redirection->table;
	/* From version 18 on, the executor sets flags for OLD and NEW before each row. */
	redirection->original->flags = state->flags;
	return redirection->original->evalfunc(redirection->original, context, isnull);
}

Oid *
hm_redirect_returning(EState *estate, ResultRelInfo *result)
{
	ProjectionInfo *original = result->ri_projectReturning;
	Redirection *redirection;

	if (original->pi_state.evalfunc == project)
		return &((Redirection *) original)->table;

	redirection = MemoryContextAlloc(estate->es_query_cxt, sizeof(Redirection));
	*redirection =
		(Redirection){*original, &original->pi_state, RelationGetRelid(result->ri_RelationDesc)};
	redirection->projection.pi_state.evalfunc = project;
	redirection->projection.pi_state.evalfunc_private = redirection;
	result->ri_projectReturning = &redirection->projection;
	return &redirection->table;
}
