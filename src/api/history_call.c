/*
 * history_call.c
 *	  What the functions that read history share: the span, the range, and going through the leaves.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "api/history_call.h"
#include "api/instant.h"
#include "api/key_condition.h"
#include "api/named_table.h"
#include "api/shown_rows.h"
#include "citus/forward.h"

HmHistoryCall *
hm_history_call_begin(const HmHistoryFunction *function, FunctionCallInfo fcinfo, bool in_passes,
					  const Bitmapset *columns)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge history", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmHistoryCall *call = palloc0(sizeof(HmHistoryCall));
	Oid relid = function->is_untyped ? hm_table_argument(fcinfo)
									 : hm_table_of_row_type(get_fn_expr_argtype(fcinfo->flinfo, 0));

	hm_refuse_instants(relid, function->name);
	call->function = function;
	call->context = context;
	call->per_leaf = AllocSetContextCreate(context, "hudimerge leaf", ALLOCSET_DEFAULT_SIZES);
	call->in_passes = in_passes;
	call->columns = columns;
	call->narguments = get_func_nargs(fcinfo->flinfo->fn_oid);
	call->conditions = hm_read_key_conditions(fcinfo, call->narguments);
	hm_open_span(&call->span, hm_open_table_to_read(relid), AccessShareLock);
	function->read_arguments(call, fcinfo);
	MemoryContextSwitchTo(caller);
	return call;
}

void
hm_read_since_and_until(HmHistoryCall *call, FunctionCallInfo fcinfo)
{
	HmSpan *span = &call->span;
	HmHistoryRange *range = &call->range;

	if (call->narguments > 1)
	{
		range->after = hm_read_instant(span, HM_INSTANT_ARGUMENT(1));
		hm_span_check(span, range->after);
	}
	if (call->narguments > 2)
		range->until = hm_read_final_instant(span, HM_INSTANT_ARGUMENT(2));
	else
	{
		range->until = hm_span_current_instant(span, GetActiveSnapshot());
		hm_span_await(span, range->until);
	}
	if (call->narguments == 1)
		range->after = span->oldest.instant;
	hm_span_check(span, range->after); /* under the snapshot that will be read with */

	/* 'until' may be below 'since' if no commit lies between them: the range is then empty. */
	if (call->narguments > 2 && hm_span_last_commit(span, range->after) > range->until)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("\"until\" must not come before \"since\"")));
}

static void
leave_leaf(HmHistoryCall *call)
{
	if (call->reading != NULL)
		call->function->end(call->reading);
	call->reading = NULL;
	MemoryContextReset(call->per_leaf);
}

/* End the reading of the current leaf, and begin the next one's.  Returns false if none is left. */
static bool
enter_next_leaf(HmHistoryCall *call)
{
	bool all_at_once = call->function->is_untyped;
	HmHistoryRange range = call->range;
	MemoryContext caller;
	Relation leaf;

	leave_leaf(call);
	if (call->next_leaf == (all_at_once ? 1 : list_length(call->span.leaves)))
		return false;
	leaf = all_at_once ? NULL : list_nth(call->span.leaves, call->next_leaf);
	call->next_leaf++;
	caller = MemoryContextSwitchTo(call->per_leaf);
	if (all_at_once || hm_narrow_to_keys(&range, call->conditions, leaf, call->span.rel))
		call->reading = call->function->begin(call, leaf, &range);
	MemoryContextSwitchTo(caller);
	return true;
}

TupleTableSlot *
hm_history_call_next(HmHistoryCall *call)
{
	for (;;)
	{
		TupleTableSlot *slot = call->reading != NULL ? call->function->next(call->reading) : NULL;

		if (slot != NULL || !enter_next_leaf(call))
			return slot;
	}
}

void
hm_history_call_rewind(HmHistoryCall *call)
{
	leave_leaf(call);
	call->next_leaf = 0;
}

void
hm_history_call_end(HmHistoryCall *call)
{
	leave_leaf(call);
	hm_close_span(&call->span);
	MemoryContextDelete(call->context);
}

Datum
hm_materialize_history(const HmHistoryFunction *function, FunctionCallInfo fcinfo)
{
	HmHistoryCall *call = hm_history_call_begin(function, fcinfo, false, bms_make_singleton(0));
	TupleTableSlot *slot;

	InitMaterializedSRF(fcinfo, 0);
	while ((slot = hm_history_call_next(call)) != NULL)
		hm_return_slot((ReturnSetInfo *) fcinfo->resultinfo, slot);
	hm_history_call_end(call);
	return (Datum) 0;
}
