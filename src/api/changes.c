/*
 * changes.c
 *	  hudimerge.changes(): the last row of each key that changed in a range, unless it was deleted.
 */
#include "postgres.h"

#include "api/history_call.h"
#include "api/shown_rows.h"
#include "history/periods.h"

typedef struct Reading
{
	HmPeriods *periods;
	HmShownRows *rows;
} Reading;

static void *
begin(const HmHistoryCall *call, Relation leaf, const HmHistoryRange *range)
{
	Reading *reading = palloc(sizeof(Reading));

	reading->rows = hm_shown_rows(leaf, call->span.rel);
	reading->periods = hm_periods_begin(leaf, range, call->span.snapshot, false, call->in_passes);
	return reading;
}

static TupleTableSlot *
next(void *arg)
{
	Reading *reading = arg;
	TupleTableSlot *slot = NULL;
	HmPeriod period;

	while (slot == NULL && hm_periods_next(reading->periods, &period))
		if (period.to == HM_INSTANT_NONE)
			slot = hm_show_slot(reading->rows, period.row);
	return slot;
}

static void
end(void *reading)
{
	hm_periods_end(((Reading *) reading)->periods);
}

PG_FUNCTION_INFO_V1(hm_sql_changes);

Datum
hm_sql_changes(PG_FUNCTION_ARGS)
{
	return hm_materialize_history(&hm_changes_function, fcinfo);
}

const HmHistoryFunction hm_changes_function = {.name = "changes",
											   .address = hm_sql_changes,
											   .read_arguments = hm_read_since_and_until,
											   .begin = begin,
											   .next = next,
											   .end = end};
