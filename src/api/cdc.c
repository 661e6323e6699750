/*
 * cdc.c
 *	  hudimerge.cdc(): every change in a range, by instant, with the rows before and after as jsonb.
 *
 * Changes come by leaf and by key, so they are sorted by instant.  Each pass does that for the next
 * commits of the range.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "api/history_call.h"
#include "api/shown_rows.h"
#include "history/changes.h"
#include "history/joined_events.h"
#include "history/passes.h"
#include "table/cache.h"
#include "util/sort.h"

/* The columns of a pass's sort, of which the result has those from CDC_NUMBER on */
enum
{
	CDC_INSTANT,
	CDC_NUMBER, /* keeps the keys of one commit in order; the result has the instant here */
	CDC_OP,
	CDC_BEFORE,
	CDC_AFTER,
	CDC_COLUMNS
};

static const Oid cdc_types[CDC_COLUMNS] = {INT8OID, INT8OID, TEXTOID, JSONBOID, JSONBOID};

/* The columns of the sort by a global key, after the key's */
enum
{
	HALF_INSTANT,
	HALF_BEFORE,
	HALF_AFTER,
	HALF_COLUMNS
};

/* A row that a policy hides counts as none, so a replay gives the table as the user sees it. */
typedef struct ShownChange
{
	HmInstant instant;
	NullableDatum before;
	NullableDatum after;
} ShownChange;

typedef struct Reading
{
	const HmHistoryCall *call;
	int64 offset;
	TupleTableSlot *slot;
	MemoryContext per_pass;
	MemoryContext per_change;

	HmHistoryRange rest; /* for later passes */
	int64 pass_records;
	HmSort *sort; /* NULL between passes */
	int64 count;

	/*
	 * Under a global key, a row that moves to another leaf is a change in each.  Such halves are
	 * brought together by another sort.
	 */
	HmKey *global_key;
	HmSort *halves;
} Reading;

static void
add_change(Reading *reading, const ShownChange *change)
{
	Datum values[CDC_COLUMNS] = {
		[CDC_BEFORE] = change->before.value, [CDC_AFTER] = change->after.value};
	bool isnull[CDC_COLUMNS] = {
		[CDC_BEFORE] = change->before.isnull, [CDC_AFTER] = change->after.isnull};

	values[CDC_INSTANT] = Int64GetDatum(change->instant + reading->offset);
	values[CDC_NUMBER] = Int64GetDatum(reading->count++);
	values[CDC_OP] = CStringGetTextDatum(isnull[CDC_BEFORE] ? "i" : isnull[CDC_AFTER] ? "d" : "u");
	hm_sort_put(reading->sort, values, isnull);
}

static void
add_half(Reading *reading, const Datum *key, const ShownChange *half)
{
	int nkeys = reading->global_key->ncolumns;
	Datum values[INDEX_MAX_KEYS + HALF_COLUMNS];
	bool isnull[INDEX_MAX_KEYS + HALF_COLUMNS] = {0};

	memcpy(values, key, nkeys * sizeof(Datum));
	values[nkeys + HALF_INSTANT] = Int64GetDatum(half->instant);
	values[nkeys + HALF_BEFORE] = half->before.value;
	isnull[nkeys + HALF_BEFORE] = half->before.isnull;
	values[nkeys + HALF_AFTER] = half->after.value;
	isnull[nkeys + HALF_AFTER] = half->after.isnull;
	hm_sort_put(reading->halves, values, isnull);
}

/* Give 'change' whichever rows a row of the sort of halves has.  It points into that. */
static void
take_half(ShownChange *change, TupleTableSlot *half, int nkeys)
{
	change->instant = DatumGetInt64(half->tts_values[nkeys + HALF_INSTANT]);
	if (!half->tts_isnull[nkeys + HALF_BEFORE])
		change->before = (NullableDatum){half->tts_values[nkeys + HALF_BEFORE]};
	if (!half->tts_isnull[nkeys + HALF_AFTER])
		change->after = (NullableDatum){half->tts_values[nkeys + HALF_AFTER]};
}

/* A key is in one leaf before a commit and in one after it, so a change has at most two halves. */
static void
join_halves(Reading *reading)
{
	int nkeys = reading->global_key->ncolumns;
	TupleTableSlot *first =
		MakeSingleTupleTableSlot(reading->halves->out->tts_tupleDescriptor, &TTSOpsMinimalTuple);
	TupleTableSlot *half = hm_sort_next(reading->halves);

	while (half != NULL)
	{
		ShownChange change = {.before.isnull = true, .after.isnull = true};
		MemoryContext caller;
		bool has_two;

		slot_getallattrs(ExecCopySlot(first, half));
		take_half(&change, first, nkeys);
		half = hm_sort_next(reading->halves);

		caller = MemoryContextSwitchTo(reading->per_change);
		has_two = half != NULL &&
				  DatumGetInt64(half->tts_values[nkeys + HALF_INSTANT]) == change.instant &&
				  hm_key_compare(reading->global_key, first->tts_values, half->tts_values) == 0;
		if (has_two)
			take_half(&change, half, nkeys);
		add_change(reading, &change);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(reading->per_change);

		if (has_two)
			half = hm_sort_next(reading->halves);
	}
	hm_sort_end(reading->halves);
}

static void
read_leaf(Reading *reading, Relation leaf, const HmHistoryRange *range)
{
	const HmSpan *span = &reading->call->span;
	HmShownRows *rows = hm_shown_rows(leaf, span->rel);
	HmChanges *changes = hm_changes_begin(leaf, range, span->snapshot, true);
	const HmChange *change;

	while ((change = hm_changes_next(changes)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(reading->per_change);
		ShownChange shown = {change->instant};

		shown.before = hm_show_as_json(rows, change->before);
		shown.after = hm_show_as_json(rows, change->after);
		if (!shown.before.isnull || !shown.after.isnull)
		{
			if (reading->global_key != NULL)
				add_half(reading, change->key, &shown);
			else
				add_change(reading, &shown);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(reading->per_change);
	}
	hm_changes_end(changes);
}

/* Take the next pass's commits off the rest.  It ends once any leaf has its share of records. */
static HmHistoryRange
take_pass(Reading *reading)
{
	const HmSpan *span = &reading->call->span;
	HmHistoryRange range = reading->rest;
	ListCell *cell;

	foreach (cell, reading->call->in_passes ? span->leaves : NIL)
		range.until = hm_instant_after_records(
			RelationGetRelid((Relation) lfirst(cell)), &range,
			1 + reading->pass_records / list_length(span->leaves), span->snapshot);
	reading->pass_records *= HM_PASS_GROWTH;
	reading->rest.after = range.until;
	return range;
}

/* Fill the sort with the next pass's changes, in the pass's memory context. */
static void
read_pass(Reading *reading)
{
	MemoryContext caller = MemoryContextSwitchTo(reading->per_pass);
	MemoryContext per_leaf =
		AllocSetContextCreate(reading->per_pass, "hudimerge leaf", ALLOCSET_DEFAULT_SIZES);
	HmHistoryRange range = take_pass(reading);
	ListCell *cell;

	reading->sort = hm_sort_begin(hm_sort_desc(NULL, CDC_COLUMNS, cdc_types), CDC_OP, work_mem);
	if (reading->global_key != NULL)
		reading->halves =
			hm_key_sort_begin(reading->global_key, HALF_COLUMNS,
							  (Oid[]){INT8OID, JSONBOID, JSONBOID}, 1, false, work_mem);
	foreach (cell, reading->call->span.leaves)
	{
		MemoryContextSwitchTo(per_leaf);
		read_leaf(reading, lfirst(cell), &range);
		MemoryContextSwitchTo(reading->per_pass);
		MemoryContextReset(per_leaf);
	}
	if (reading->global_key != NULL)
		join_halves(reading);
	MemoryContextSwitchTo(caller);
}

static void *
begin(const HmHistoryCall *call, Relation leaf, const HmHistoryRange *range)
{
	Reading *reading = palloc0(sizeof(Reading));
	List *leaves = call->span.leaves;

	reading->call = call;
	reading->offset = hm_instant_offset();
	reading->slot = MakeSingleTupleTableSlot(
		hm_sort_desc(NULL, CDC_COLUMNS - CDC_NUMBER, &cdc_types[CDC_NUMBER]), &TTSOpsVirtual);
	reading->per_pass =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge pass", ALLOCSET_DEFAULT_SIZES);
	reading->per_change =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge change", ALLOCSET_DEFAULT_SIZES);
	reading->rest = *range;
	reading->pass_records = HM_FIRST_PASS_RECORDS;
	if (hm_leaves_share_key(leaves))
		reading->global_key = hm_table_get(linitial(leaves))->key;
	return reading;
}

static void
end_pass(void *arg)
{
	Reading *reading = arg;

	if (reading->sort != NULL)
		hm_sort_end(reading->sort);
	reading->sort = NULL;
	MemoryContextReset(reading->per_pass);
}

static TupleTableSlot *
next(void *arg)
{
	Reading *reading = arg;
	TupleTableSlot *slot = ExecClearTuple(reading->slot);
	TupleTableSlot *row;

	while (reading->sort == NULL || (row = hm_sort_next(reading->sort)) == NULL)
	{
		end_pass(reading);
		if (reading->rest.after >= reading->rest.until)
			return NULL;
		read_pass(reading);
	}
	for (int i = CDC_NUMBER; i < CDC_COLUMNS; i++)
	{
		slot->tts_values[i - CDC_NUMBER] = row->tts_values[i == CDC_NUMBER ? CDC_INSTANT : i];
		slot->tts_isnull[i - CDC_NUMBER] = row->tts_isnull[i];
	}
	return ExecStoreVirtualTuple(slot);
}

PG_FUNCTION_INFO_V1(hm_sql_cdc);

Datum
hm_sql_cdc(PG_FUNCTION_ARGS)
{
	return hm_materialize_history(&hm_cdc_function, fcinfo);
}

const HmHistoryFunction hm_cdc_function = {.name = "cdc",
										   .address = hm_sql_cdc,
										   .is_untyped = true,
										   .read_arguments = hm_read_since_and_until,
										   .begin = begin,
										   .next = next,
										   .end = end_pass};
