/*
 * periods.c
 *	  Turning changes into periods.
 *
 * A change that leaves a row begins a period, and the key's next change ends it.  So the last
 * commits of a range alone give the periods that began in them, and passes start from that end.
 * The last pass has all changes.  A period from before the range is then the row that a key's first
 * change replaced or, for a key with no change, its row at the end of the range.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "history/changes.h"
#include "history/passes.h"
#include "history/past_scan.h"
#include "history/periods.h"
#include "table/cache.h"

struct HmPeriods
{
	MemoryContext context;
	Relation rel;
	HmHistoryRange range;
	Snapshot snapshot;
	bool earlier_too;
	TupleTableSlot *slot;

	HmChanges *changes; /* of the current pass; NULL after the last */
	HmInstant pass_after;
	HmInstant returned_after; /* periods that began after this are done */
	int64 pass_records;		  /* for the next one; 0 if this is the last */
	const HmChange *change;	  /* whose period is yet to be returned, or NULL */

	HmRowStore *changed_keys;
	HmPastScan *unchanged;
};

static void
begin_pass(HmPeriods *periods)
{
	HmHistoryRange range = periods->range;

	if (periods->pass_records > 0 &&
		!hm_narrow_to_pass(RelationGetRelid(periods->rel), &range, true, &periods->pass_records,
						   periods->snapshot))
		periods->pass_records = 0;
	periods->returned_after = periods->pass_after;
	periods->pass_after = range.after;
	periods->changes =
		hm_changes_begin(periods->rel, &range, periods->snapshot, periods->earlier_too);
}

/* Go on to the next pass or, after the last, to the keys that have not changed. */
static void
end_pass(HmPeriods *periods)
{
	hm_changes_end(periods->changes);
	periods->changes = NULL;
	if (periods->pass_records > 0)
		begin_pass(periods);
	else if (periods->earlier_too)
		periods->unchanged = hm_past_scan_begin(periods->rel, &periods->range, periods->snapshot,
												false, periods->changed_keys, NULL);
}

HmPeriods *
hm_periods_begin(Relation rel, const HmHistoryRange *range, Snapshot snapshot, bool earlier_too,
				 bool in_passes)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge periods", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmPeriods *periods = palloc0(sizeof(HmPeriods));

	periods->context = context;
	periods->rel = rel;
	periods->range = *range;
	periods->snapshot = snapshot;
	periods->earlier_too = earlier_too;
	periods->slot = MakeSingleTupleTableSlot(CreateTupleDescCopyConstr(RelationGetDescr(rel)),
											 &TTSOpsHeapTuple);
	periods->pass_after = range->until;
	periods->pass_records = in_passes && range->key == NULL ? HM_FIRST_PASS_RECORDS : 0;
	if (earlier_too)
		periods->changed_keys = hm_row_store_create();
	begin_pass(periods);
	MemoryContextSwitchTo(caller);
	return periods;
}

static void
note_changed_key(HmPeriods *periods, const Datum *key)
{
	HeapTuple tuple = hm_key_tuple(hm_table_get(periods->rel)->key, key);

	hm_row_store_add(periods->changed_keys, tuple);
	heap_freetuple(tuple);
}

static bool
set_period(HmPeriods *periods, HeapTuple row, HmInstant from, HmInstant to, HmPeriod *period)
{
	*period = (HmPeriod){ExecStoreHeapTuple(row, periods->slot, false), from, to};
	return true;
}

static bool
next_from_changes(HmPeriods *periods, HmPeriod *period)
{
	while (periods->changes != NULL)
	{
		const HmChange *change = periods->change;

		CHECK_FOR_INTERRUPTS();
		periods->change = NULL;
		if (change != NULL && change->after != NULL && change->instant <= periods->returned_after)
			return set_period(periods, change->after, change->instant, change->next_instant,
							  period);

		periods->change = change = hm_changes_next(periods->changes);
		if (change == NULL)
			end_pass(periods);
		else if (change->is_first && periods->earlier_too && periods->pass_records == 0)
		{
			note_changed_key(periods, change->key);
			if (change->before != NULL)
				return set_period(periods, change->before, periods->range.after, change->instant,
								  period);
		}
	}
	return false;
}

bool
hm_periods_next(HmPeriods *periods, HmPeriod *period)
{
	MemoryContext caller = MemoryContextSwitchTo(periods->context);
	bool found = next_from_changes(periods, period);

	if (!found && periods->unchanged != NULL)
	{
		*period = (HmPeriod){hm_past_scan_next(periods->unchanged), periods->range.after};
		found = period->row != NULL;
	}
	MemoryContextSwitchTo(caller);
	return found;
}

void
hm_periods_end(HmPeriods *periods)
{
	if (periods->changes != NULL)
		hm_changes_end(periods->changes);
	if (periods->unchanged != NULL)
		hm_past_scan_end(periods->unchanged);
	MemoryContextDelete(periods->context);
}
