/*
 * past.c
 *	  Undoing events, and scanning the result.
 *
 * A key's stored events all come before its pending records.  So at any instant it has either later
 * events to undo or earlier records to merge, never both.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "history/events.h"
#include "history/past.h"
#include "history/span.h"
#include "read/overlay.h"

/* Set the row and the marks to what the first later event that changed each had replaced. */
static void
undo_events(HmEvents *events, HmPastKey *past)
{
	const HmEvent *event;
	bool has_other_row = false;

	while (!(has_other_row && past->has_other_marks) && (event = hm_events_next(events)) != NULL)
	{
		if (event->changes_row && !has_other_row)
			past->row = heap_copytuple(event->before);
		if (event->changes_marks && !past->has_other_marks)
			past->marks = hm_copy_marks(event->marks_before);
		has_other_row |= event->changes_row;
		past->has_other_marks |= event->changes_marks;
	}
}

/* The next key with a pending record up to the instant, with its later records cut off. */
static HmGroup *
next_earlier_group(HmCursor *cursor, HmInstant instant)
{
	HmGroup *group;

	while ((group = hm_cursor_next(cursor)) != NULL)
	{
		while (group->nrecords > 0 && group->records[group->nrecords - 1].arrival.instant > instant)
			group->nrecords--;
		if (group->nrecords > 0)
			break;
	}
	return group;
}

void
hm_visit_past(HmReader *reader, HmInstant instant, void (*visit)(const HmPastKey *past, void *arg),
			  void *arg)
{
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	HmEvents *events =
		hm_events_begin(reader, &(HmHistoryRange){instant, HM_INSTANT_OWN}, HM_STORED_CHANGES);
	HmCursor *cursor = hm_cursor_begin(reader, &(HmCursorOptions){0});
	const Datum *undone = hm_events_next_key(events);
	HmGroup *group = next_earlier_group(cursor, instant);
	HmKeyReader keys;

	hm_key_reader_begin(&keys, reader, true);
	while (undone != NULL || group != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);
		bool undo = group == NULL ||
					(undone != NULL && hm_key_compare(reader->table->key, undone, group->key) <= 0);
		HmPastKey past = {.key = undo ? undone : group->key};

		past.row = past.base = hm_probe_first(&keys.probe, past.key);
		past.base_root = keys.probe.root;
		if (undo)
			undo_events(events, &past);
		else
		{
			HmKeyState state;

			hm_merge_group(reader, group, past.base, keys.may_have_marks, false, &state);
			past.row = state.row;
		}
		visit(&past, arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);

		if (undo)
			undone = hm_events_next_key(events);
		else
			group = next_earlier_group(cursor, instant);
	}
	hm_key_reader_end(&keys);
	hm_cursor_end(cursor);
	hm_events_end(events);
	MemoryContextDelete(per_key);
}

struct HmPastScan
{
	MemoryContext context;
	HmOverlay *overlay;
	TupleTableSlot *slot;

	TableScanDesc base; /* NULL once it has run out */
	BlockNumber block;
	const uint64 *superseded; /* in that block */
	int64 position;			  /* in the overlay's rows */
};

/* Hide the key's base row, and add its past row, unless they are one and the same. */
static void
add_to_overlay(const HmPastKey *past, void *arg)
{
	HmOverlay *overlay = arg;
	ItemPointerData root = past->base_root;

	if (past->row == past->base)
		return;
	if (past->base != NULL)
		hm_overlay_supersede(overlay, &root, &past->base->t_self);
	if (past->row != NULL)
		hm_row_store_add(overlay->rows, past->row);
}

HmPastScan *
hm_past_scan_begin(Relation rel, HmInstant instant, Snapshot snapshot)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge past", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmPastScan *scan = palloc0(sizeof(HmPastScan));
	HmReader reader;

	scan->context = context;
	scan->overlay = hm_overlay_create();
	hm_open_history_reader(&reader, rel, snapshot);
	hm_visit_past(&reader, instant, add_to_overlay, scan->overlay);
	hm_reader_close(&reader);

	scan->slot = table_slot_create(rel, NULL);
	scan->base = heap_beginscan(rel, snapshot, 0, NULL, NULL,
								SO_TYPE_SEQSCAN | SO_ALLOW_STRAT | SO_ALLOW_PAGEMODE);
	scan->block = InvalidBlockNumber;
	MemoryContextSwitchTo(caller);
	return scan;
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

/* Return the base rows that are not superseded, and then the overlay's. */
TupleTableSlot *
hm_past_scan_next(HmPastScan *scan)
{
	HeapTupleData row;

	if (scan->base != NULL)
	{
		while (heap_getnextslot(scan->base, ForwardScanDirection, scan->slot))
			if (!is_superseded(scan, &scan->slot->tts_tid))
				return scan->slot;
		heap_endscan(scan->base);
		scan->base = NULL;
	}
	if (scan->position == hm_row_store_count(scan->overlay->rows))
		return NULL;
	CHECK_FOR_INTERRUPTS();
	hm_row_store_get(scan->overlay->rows, scan->position++, &row);
	ExecForceStoreHeapTuple(&row, scan->slot, false);
	return scan->slot;
}

void
hm_past_scan_end(HmPastScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	if (scan->base != NULL)
		heap_endscan(scan->base);
	MemoryContextDelete(scan->context);
}
