/*
 * changes.c
 *	  hudimerge.changes() and hudimerge.cdc()
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "api/instant.h"
#include "api/named_table.h"
#include "api/shown_rows.h"
#include "history/changes.h"
#include "util/sort.h"

enum
{
	CDC_INSTANT,
	CDC_NUMBER, /* keeps the keys of one commit in order; not in the result */
	CDC_OP,
	CDC_BEFORE,
	CDC_AFTER,
	CDC_COLUMNS
};

typedef struct Reading
{
	ReturnSetInfo *result;
	HmShownRows *rows; /* of the leaf that is being read */

	HmSort *sort;
	int64 count;
	int64 offset;
} Reading;

/*
 * Resolve the arguments 'since' and 'until', wait until the range is final, and check that it is
 * retained.  Without 'until', the range ends at the statement's current instant.
 */
static HmHistoryRange
read_range(HmSpan *span, FunctionCallInfo fcinfo)
{
	HmHistoryRange range = {hm_read_instant(span, HM_INSTANT_ARGUMENT(1))};

	hm_span_check(span, range.after);
	if (PG_NARGS() > 2)
		range.until = hm_read_final_instant(span, HM_INSTANT_ARGUMENT(2));
	else
	{
		range.until = hm_span_current_instant(span, GetActiveSnapshot());
		hm_span_await(span, range.until);
	}
	hm_span_check(span, range.after); /* under the snapshot that will be read with */

	/* 'until' may be below 'since' if no commit lies between them: the range is then empty. */
	if (PG_NARGS() > 2 && hm_span_last_commit(span, range.after) > range.until)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("\"until\" must not come before \"since\"")));
	return range;
}

/* Check the user's rights, set up the result, and visit the changes of each leaf. */
static void
read_changes(Oid relid, FunctionCallInfo fcinfo, void (*visit)(const HmChange *, void *),
			 Reading *reading)
{
	MemoryContext per_leaf =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge leaf", ALLOCSET_DEFAULT_SIZES);
	HmHistoryRange range;
	HmSpan span;
	ListCell *cell;

	hm_open_span(&span, hm_open_table_to_read(relid), AccessShareLock);
	range = read_range(&span, fcinfo);
	InitMaterializedSRF(fcinfo, 0);
	reading->result = (ReturnSetInfo *) fcinfo->resultinfo;
	foreach (cell, span.leaves)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_leaf);

		reading->rows = hm_shown_rows(lfirst(cell), span.rel);
		hm_visit_changes(lfirst(cell), &range, span.snapshot, visit, reading);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_leaf);
	}
	hm_close_span(&span);
}

static void
return_last_row(const HmChange *change, void *arg)
{
	Reading *reading = arg;

	if (change->is_last && change->after != NULL)
		hm_return_slot(reading->result, hm_show_row(reading->rows, change->after));
}

PG_FUNCTION_INFO_V1(hm_sql_changes);

/* The last row of each key that changed in the range, unless the key ended up deleted. */
Datum
hm_sql_changes(PG_FUNCTION_ARGS)
{
	read_changes(hm_table_of_row_type(get_fn_expr_argtype(fcinfo->flinfo, 0)), fcinfo,
				 return_last_row, &(Reading){0});
	return (Datum) 0;
}

/*
 * Put a change into the sort.  A row that a policy hides counts as no row, so that replaying the
 * changes gives the table as the user sees it.
 */
static void
sort_change(const HmChange *change, void *arg)
{
	Reading *reading = arg;
	NullableDatum before = hm_show_as_json(reading->rows, change->before);
	NullableDatum after = hm_show_as_json(reading->rows, change->after);
	Datum values[CDC_COLUMNS] = {[CDC_BEFORE] = before.value, [CDC_AFTER] = after.value};
	bool isnull[CDC_COLUMNS] = {[CDC_BEFORE] = before.isnull, [CDC_AFTER] = after.isnull};

	if (before.isnull && after.isnull)
		return;
	values[CDC_INSTANT] = Int64GetDatum(change->instant + reading->offset);
	values[CDC_NUMBER] = Int64GetDatum(reading->count++);
	values[CDC_OP] = CStringGetTextDatum(before.isnull ? "i" : after.isnull ? "d" : "u");
	hm_sort_put(reading->sort, values, isnull);
}

PG_FUNCTION_INFO_V1(hm_sql_cdc);

/* Every change in the range, in commit order, with the rows before and after as jsonb. */
Datum
hm_sql_cdc(PG_FUNCTION_ARGS)
{
	Oid types[CDC_COLUMNS] = {INT8OID, INT8OID, TEXTOID, JSONBOID, JSONBOID};
	Reading reading = {
		.sort = hm_sort_begin(hm_sort_desc(NULL, CDC_COLUMNS, types), CDC_OP, false, work_mem),
		.offset = hm_instant_offset()};
	TupleTableSlot *row;

	read_changes(hm_table_argument(fcinfo), fcinfo, sort_change, &reading);
	while ((row = hm_sort_next(reading.sort)) != NULL)
	{
		row->tts_values[CDC_NUMBER] = row->tts_values[CDC_INSTANT];
		tuplestore_putvalues(reading.result->setResult, reading.result->setDesc,
							 &row->tts_values[CDC_NUMBER], &row->tts_isnull[CDC_NUMBER]);
	}
	hm_sort_end(reading.sort);
	return (Datum) 0;
}
