/*
 * past_scan.c
 *	  Returning the past rows that differ from the base, and then the rest of the base.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "history/events.h"
#include "history/passes.h"
#include "history/past.h"
#include "history/past_scan.h"
#include "history/span.h"
#include "read/overlay.h"
#include "read/state_scan.h"
#include "read/stream.h"

/* A scan returns its rows in these phases. */
typedef enum Phase
{
	FROM_PASSES, /* the rows that the first later commits replaced */
	FROM_WALK,	 /* the others that differ from the base */
	FROM_HEAP,	 /* those of the base that the walk has not superseded */
	FROM_STATES, /* and the same of the states */
	ENDED		 /* after the walk, if the range names keys */
} Phase;

struct HmPastScan
{
	MemoryContext context;
	HmReader reader;
	HmHistoryRange range;
	HmRowStore *except;
	const bool *columns;
	TupleTableSlot *slot;
	Phase phase;

	/* Each phase's source is NULL before it, and freed at the next. */
	HmEvents *pass;
	int64 pass_records;
	HmInstant pass_until;
	HmInstant returned_until; /* keys that changed by then are done */

	HmPastWalk *walk;

	TableScanDesc base;
	HmOverlay *overlay; /* has no rows */
	BlockNumber block;
	const uint64 *superseded; /* in that block */

	HmStateScan *states;
	HmRowStore *other_keys; /* those whose state, if any, is not their past row, in key order */
};

HmPastScan *
hm_past_scan_begin(Relation rel, const HmHistoryRange *range, Snapshot snapshot, bool in_passes,
				   HmRowStore *except, const bool *columns)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge past", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmPastScan *scan = palloc0(sizeof(HmPastScan));

	Assert(!in_passes || except == NULL);
	scan->context = context;
	hm_open_history_reader(&scan->reader, rel, snapshot);
	scan->range = *range;
	scan->except = except;
	scan->columns = columns;
	scan->slot = table_slot_create(rel, NULL);
	scan->phase = in_passes && range->key == NULL ? FROM_PASSES : FROM_WALK;
	scan->pass_records = HM_FIRST_PASS_RECORDS;
	scan->overlay = hm_overlay_create();
	scan->block = InvalidBlockNumber;
	scan->other_keys = hm_row_store_create();
	MemoryContextSwitchTo(caller);
	return scan;
}

/* The next row that a commit of the current pass was the first to replace, or NULL */
static HeapTuple
next_of_pass(HmPastScan *scan)
{
	while (hm_events_next_key(scan->pass) != NULL)
	{
		const HmEvent *event;

		do
			event = hm_events_next(scan->pass);
		while (event != NULL && !event->changes_row);
		if (event != NULL && event->instant > scan->returned_until && event->before != NULL)
			return event->before;
	}
	return NULL;
}

/* This and the other next_from functions put a row of their phase in the slot, or end the phase. */
static bool
next_from_passes(HmPastScan *scan)
{
	HeapTuple row = NULL;

	while (scan->pass == NULL || (row = next_of_pass(scan)) == NULL)
	{
		HmHistoryRange later = {scan->range.until, HM_INSTANT_OWN};

		if (scan->pass != NULL)
			hm_events_end(scan->pass);
		scan->pass = NULL;
		scan->returned_until = scan->pass_until;
		if (!hm_narrow_to_pass(scan->reader.table->relid, &later, false, &scan->pass_records,
							   scan->reader.snapshot))
		{
			scan->phase = FROM_WALK;
			return false;
		}
		scan->pass = hm_events_begin(&scan->reader, &later, HM_STORED_CHANGES);
		scan->pass_until = later.until;
	}
	ExecForceStoreHeapTuple(row, scan->slot, false);
	return true;
}

static void
supersede_base(HmPastScan *scan, HmPastKey *past)
{
	if (past->base == NULL)
	{
		HeapTuple key = hm_key_tuple(scan->reader.table->key, past->key);

		hm_row_store_add(scan->other_keys, key);
		heap_freetuple(key);
	}
	else
		hm_overlay_supersede(scan->overlay, &past->base_root, &past->base->t_self);
}

/* If the range names keys, this returns the rows of them all, and the base is not scanned. */
static bool
next_from_walk(HmPastScan *scan)
{
	bool scans_base = scan->range.key == NULL;
	HmPastKey past;

	if (scan->walk == NULL)
		scan->walk = hm_past_walk_begin(&scan->reader, &scan->range, scan->except);
	while (hm_past_walk_next(scan->walk, &past))
	{
		if (scans_base && past.is_unchanged)
			continue;
		if (scans_base)
			supersede_base(scan, &past);
		if (past.row != NULL &&
			(past.changed_at == HM_INSTANT_NONE || past.changed_at > scan->returned_until))
		{
			ExecForceStoreHeapTuple(past.row, scan->slot, false);
			return true;
		}
	}
	hm_past_walk_end(scan->walk);
	scan->walk = NULL;
	scan->phase = !scans_base ? ENDED : hm_base_is_empty(&scan->reader) ? FROM_STATES : FROM_HEAP;
	return false;
}

static bool
is_superseded(HmPastScan *scan, ItemPointer tid)
{
	if (unlikely(ItemPointerGetBlockNumberNoCheck(tid) != scan->block))
	{
		scan->block = ItemPointerGetBlockNumberNoCheck(tid);
		scan->superseded = hm_overlay_page(scan->overlay, scan->block);
	}
	return hm_page_has(scan->superseded, ItemPointerGetOffsetNumberNoCheck(tid));
}

static bool
next_from_heap(HmPastScan *scan)
{
	if (unlikely(scan->base == NULL))
		scan->base = heap_beginscan(scan->reader.rel, scan->reader.snapshot, 0, NULL, NULL,
									SO_TYPE_SEQSCAN | SO_ALLOW_STRAT | SO_ALLOW_PAGEMODE);
	while (heap_getnextslot(scan->base, ForwardScanDirection, scan->slot))
		if (!is_superseded(scan, &scan->slot->tts_tid))
			return true;
	heap_endscan(scan->base);
	scan->base = NULL;
	scan->phase = FROM_STATES;
	return false;
}

TupleTableSlot *
hm_past_scan_next(HmPastScan *scan)
{
	if (scan->states == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scan->context);
		bool found = (scan->phase == FROM_PASSES && next_from_passes(scan)) ||
					 (scan->phase == FROM_WALK && next_from_walk(scan)) ||
					 (scan->phase == FROM_HEAP && next_from_heap(scan));

		if (scan->phase == FROM_STATES)
			scan->states = hm_state_scan_begin(&scan->reader, scan->columns, scan->other_keys);
		MemoryContextSwitchTo(caller);
		if (scan->states == NULL)
			return found ? scan->slot : NULL;
	}
	return hm_state_scan_next(scan->states);
}

void
hm_past_scan_end(HmPastScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	if (scan->pass != NULL)
		hm_events_end(scan->pass);
	if (scan->walk != NULL)
		hm_past_walk_end(scan->walk);
	if (scan->base != NULL)
		heap_endscan(scan->base);
	if (scan->states != NULL)
		hm_state_scan_end(scan->states);
	MemoryContextDelete(scan->context);
}
