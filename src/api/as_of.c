/*
 * as_of.c
 *	  hudimerge.as_of()
 */
#include "postgres.h"

#include "api/history_call.h"
#include "api/instant.h"
#include "api/shown_rows.h"
#include "history/past_scan.h"

typedef struct Reading
{
	HmPastScan *scan;
	HmShownRows *rows;
} Reading;

static void
read_arguments(HmHistoryCall *call, FunctionCallInfo fcinfo)
{
	call->range.until = hm_read_final_instant(&call->span, HM_INSTANT_ARGUMENT(1));
}

static void *
begin(const HmHistoryCall *call, Relation leaf, const HmHistoryRange *range)
{
	Reading *reading = palloc(sizeof(Reading));

	reading->rows = hm_shown_rows(leaf, call->span.rel);
	reading->scan = hm_past_scan_begin(leaf, range, call->span.snapshot, call->in_passes, NULL,
									   hm_columns_to_read(reading->rows, call->columns));
	return reading;
}

static TupleTableSlot *
next(void *arg)
{
	Reading *reading = arg;
	TupleTableSlot *slot;

	while ((slot = hm_past_scan_next(reading->scan)) != NULL)
		if ((slot = hm_show_slot(reading->rows, slot)) != NULL)
			break;
	return slot;
}

static void
end(void *reading)
{
	hm_past_scan_end(((Reading *) reading)->scan);
}

PG_FUNCTION_INFO_V1(hm_sql_as_of);

Datum
hm_sql_as_of(PG_FUNCTION_ARGS)
{
	return hm_materialize_history(&hm_as_of_function, fcinfo);
}

const HmHistoryFunction hm_as_of_function = {.name = "as_of",
											 .address = hm_sql_as_of,
											 .returns_every_key = true,
											 .read_arguments = read_arguments,
											 .begin = begin,
											 .next = next,
											 .end = end};
