/*
 * row_history.c
 *	  hudimerge.row_history(): every row that a key has had, with the commits between which it did.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "api/history_call.h"
#include "api/shown_rows.h"
#include "history/periods.h"
#include "util/sort.h"

enum
{
	RESULT_VERSION,
	RESULT_FROM,
	RESULT_TO,
	RESULT_FROM_TIME,
	RESULT_TO_TIME,
	RESULT_COLUMNS
};

/* The memory that a commit's time takes in the hash table, about */
#define BYTES_PER_TIME 48

typedef struct CommitTime
{
	HmInstant instant;
	TimestampTz at;
} CommitTime;

typedef struct Reading
{
	const HmHistoryCall *call;
	Oid leaf;
	HmPeriods *periods;
	HmShownRows *rows;
	int64 offset;
	HTAB *times; /* of the first commits that were asked for, up to work_mem */

	MemoryContext per_row;
	TupleTableSlot *slot;
} Reading;

/* 'since' only chooses among the periods: to tell when they began takes all the history. */
static void *
begin(const HmHistoryCall *call, Relation leaf, const HmHistoryRange *range)
{
	const HmSpan *span = &call->span;
	Reading *reading = palloc(sizeof(Reading));
	Oid types[RESULT_COLUMNS] = {span->rel->rd_rel->reltype, INT8OID, INT8OID, TIMESTAMPTZOID,
								 TIMESTAMPTZOID};
	HASHCTL times = {.keysize = sizeof(HmInstant),
					 .entrysize = sizeof(CommitTime),
					 .hcxt = CurrentMemoryContext};
	HmHistoryRange retained = *range;

	retained.after = span->oldest.instant;
	reading->call = call;
	reading->leaf = RelationGetRelid(leaf);
	reading->rows = hm_shown_rows(leaf, span->rel);
	reading->periods = hm_periods_begin(leaf, &retained, span->snapshot,
										span->oldest.action != HM_ACTION_CREATION, call->in_passes);
	reading->offset = hm_instant_offset();
	reading->times =
		hash_create("hudimerge commit times", 64, &times, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	reading->per_row =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge row", ALLOCSET_DEFAULT_SIZES);
	reading->slot =
		MakeSingleTupleTableSlot(hm_sort_desc(NULL, RESULT_COLUMNS, types), &TTSOpsVirtual);
	return reading;
}

/* The time of the oldest instant, or of one of the leaf's commits */
static TimestampTz
time_of(Reading *reading, HmInstant instant)
{
	const HmSpan *span = &reading->call->span;
	CommitTime *known;
	TimestampTz at;

	if (instant == span->oldest.instant)
		return span->oldest.at;
	known = hash_search(reading->times, &instant, HASH_FIND, NULL);
	if (known != NULL)
		return known->at;
	at = hm_history_log_until(reading->leaf, HM_LOG_COMMIT, instant, span->snapshot).at;
	if (hash_get_num_entries(reading->times) < (int64) work_mem * 1024 / BYTES_PER_TIME)
		((CommitTime *) hash_search(reading->times, &instant, HASH_ENTER, NULL))->at = at;
	return at;
}

static TupleTableSlot *
store_period(Reading *reading, TupleTableSlot *row, const HmPeriod *period)
{
	TupleTableSlot *slot = ExecClearTuple(reading->slot);
	MemoryContext caller = MemoryContextSwitchTo(reading->per_row);
	bool is_current = period->to == HM_INSTANT_NONE;

	MemoryContextReset(reading->per_row);
	memset(slot->tts_isnull, false, RESULT_COLUMNS * sizeof(bool));
	slot->tts_values[RESULT_VERSION] = hm_shown_as_datum(reading->rows, row);
	slot->tts_values[RESULT_FROM] = Int64GetDatum(period->from + reading->offset);
	slot->tts_values[RESULT_FROM_TIME] = TimestampTzGetDatum(time_of(reading, period->from));
	slot->tts_isnull[RESULT_TO] = slot->tts_isnull[RESULT_TO_TIME] = is_current;
	if (!is_current)
	{
		slot->tts_values[RESULT_TO] = Int64GetDatum(period->to + reading->offset);
		slot->tts_values[RESULT_TO_TIME] = TimestampTzGetDatum(time_of(reading, period->to));
	}
	MemoryContextSwitchTo(caller);
	return ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *
next(void *arg)
{
	Reading *reading = arg;
	HmPeriod period;

	while (hm_periods_next(reading->periods, &period))
	{
		TupleTableSlot *row;

		if (period.to != HM_INSTANT_NONE && period.to <= reading->call->range.after)
			continue;
		row = hm_show_slot(reading->rows, period.row);
		if (row != NULL)
			return store_period(reading, row, &period);
	}
	return NULL;
}

static void
end(void *reading)
{
	hm_periods_end(((Reading *) reading)->periods);
}

/* Clean-up does not wait for an old snapshot, and may have passed its current instant. */
static void
read_arguments(HmHistoryCall *call, FunctionCallInfo fcinfo)
{
	hm_read_since_and_until(call, fcinfo);
	hm_span_check(&call->span, call->range.until);
}

PG_FUNCTION_INFO_V1(hm_sql_row_history);

Datum
hm_sql_row_history(PG_FUNCTION_ARGS)
{
	return hm_materialize_history(&hm_row_history_function, fcinfo);
}

const HmHistoryFunction hm_row_history_function = {.name = "row_history",
												   .address = hm_sql_row_history,
												   .has_row_in_first_column = true,
												   .returns_every_key = true,
												   .read_arguments = read_arguments,
												   .begin = begin,
												   .next = next,
												   .end = end};
