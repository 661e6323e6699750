/*
 * as_of.c
 *	  hudimerge.as_of()
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/memutils.h"

#include "api/as_of.h"
#include "api/instant.h"
#include "api/named_table.h"
#include "api/shown_rows.h"
#include "history/past.h"

struct HmAsOf
{
	MemoryContext context;
	HmSpan span;
	HmInstant instant;
	int next_leaf;

	MemoryContext per_leaf;
	HmPastScan *scan; /* NULL between leaves */
	HmShownRows *rows;
};

HmAsOf *
hm_as_of_begin(Oid relid, NullableDatum instant, Oid instant_type)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge as_of", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmAsOf *as_of = palloc0(sizeof(HmAsOf));

	as_of->context = context;
	as_of->per_leaf = AllocSetContextCreate(context, "hudimerge leaf", ALLOCSET_DEFAULT_SIZES);
	hm_open_span(&as_of->span, hm_open_table_to_read(relid), AccessShareLock);
	as_of->instant = hm_read_final_instant(&as_of->span, instant, instant_type);
	MemoryContextSwitchTo(caller);
	return as_of;
}

static void
leave_leaf(HmAsOf *as_of)
{
	if (as_of->scan != NULL)
		hm_past_scan_end(as_of->scan);
	as_of->scan = NULL;
	MemoryContextReset(as_of->per_leaf);
}

/* End the scan of the current leaf, and begin the next one's.  Returns false if none is left. */
static bool
enter_next_leaf(HmAsOf *as_of)
{
	MemoryContext caller;
	Relation leaf;

	leave_leaf(as_of);
	if (as_of->next_leaf == list_length(as_of->span.leaves))
		return false;
	leaf = list_nth(as_of->span.leaves, as_of->next_leaf++);
	caller = MemoryContextSwitchTo(as_of->per_leaf);
	as_of->rows = hm_shown_rows(leaf, as_of->span.rel);
	as_of->scan = hm_past_scan_begin(leaf, as_of->instant, as_of->span.snapshot);
	MemoryContextSwitchTo(caller);
	return true;
}

TupleTableSlot *
hm_as_of_next(HmAsOf *as_of)
{
	for (;;)
	{
		TupleTableSlot *slot = as_of->scan != NULL ? hm_past_scan_next(as_of->scan) : NULL;

		if (slot == NULL && !enter_next_leaf(as_of))
			return NULL;
		if (slot != NULL && (slot = hm_show_slot(as_of->rows, slot)) != NULL)
			return slot;
	}
}

void
hm_as_of_rewind(HmAsOf *as_of)
{
	leave_leaf(as_of);
	as_of->next_leaf = 0;
}

void
hm_as_of_end(HmAsOf *as_of)
{
	leave_leaf(as_of);
	hm_close_span(&as_of->span);
	MemoryContextDelete(as_of->context);
}

PG_FUNCTION_INFO_V1(hm_sql_as_of);

/* The materializing form, for the calls that the plan node of as_of_plan.c does not replace. */
Datum
hm_sql_as_of(PG_FUNCTION_ARGS)
{
	HmAsOf *as_of = hm_as_of_begin(hm_table_of_row_type(get_fn_expr_argtype(fcinfo->flinfo, 0)),
								   HM_INSTANT_ARGUMENT(1));
	TupleTableSlot *slot;

	InitMaterializedSRF(fcinfo, 0);
	while ((slot = hm_as_of_next(as_of)) != NULL)
		hm_return_slot((ReturnSetInfo *) fcinfo->resultinfo, slot);
	hm_as_of_end(as_of);
	return (Datum) 0;
}
