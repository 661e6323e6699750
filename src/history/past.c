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
#include "read/stream.h"
#include "storage/state.h"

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
		while (hm_group_count(group) > 0 &&
			   group->records[group->nrecords - 1].arrival.instant > instant)
			group->nrecords--;
		if (hm_group_count(group) > 0)
			break;
	}
	return group;
}

/* Set the key's base row, and take that for its past one.  'group' is NULL if it is not at hand. */
static void
find_base(HmKeyReader *keys, HmGroup *group, HmPastKey *past)
{
	past->base = hm_probe_first(&keys->probe, past->key);
	past->base_root = keys->probe.root;
	if (past->base == NULL && group == NULL)
		hm_reader_lookup(keys->reader, past->key, group = palloc(sizeof(HmGroup)));
	past->is_in_state = past->base == NULL && hm_group_has_state(group);
	if (past->is_in_state)
		past->base = hm_state_row(&group->records[0]);
	past->row = past->base;
}

void
hm_visit_past(HmReader *reader, HmInstant instant, void (*visit)(const HmPastKey *past, void *arg),
			  void *arg)
{
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	HmEvents *events =
		hm_events_begin(reader, &(HmHistoryRange){instant, HM_INSTANT_OWN}, HM_STORED_CHANGES);
	HmCursor *cursor = hm_cursor_begin(reader, &(HmCursorOptions){.bottom = HM_BOTTOM_BENEATH});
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

		find_base(&keys, undo ? NULL : group, &past);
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

	HmReader reader;
	HmStateRows *states;	/* NULL once they have run out */
	HmRowStore *other_keys; /* those whose state is not their past row, in key order */
	int64 next_other_key;

	TableScanDesc base; /* NULL once it has run out */
	BlockNumber block;
	const uint64 *superseded; /* in that block */
	int64 position;			  /* in the overlay's rows */
};

/* Hide the key's base row, and add its past row, unless they are one and the same. */
static void
add_to_overlay(const HmPastKey *past, void *arg)
{
	HmPastScan *scan = arg;
	HmOverlay *overlay = scan->overlay;
	ItemPointerData root = past->base_root;

	if (past->row == past->base)
		return;
	if (past->base != NULL && past->is_in_state)
		hm_row_store_add(scan->other_keys, hm_key_tuple(scan->reader.table->key, past->key));
	else if (past->base != NULL)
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

	scan->context = context;
	scan->overlay = hm_overlay_create();
	scan->other_keys = hm_row_store_create();
	hm_open_history_reader(&scan->reader, rel, snapshot);
	hm_visit_past(&scan->reader, instant, add_to_overlay, scan);

	scan->slot = table_slot_create(rel, NULL);
	scan->states = hm_state_rows_begin(&scan->reader);
	if (!hm_base_is_empty(&scan->reader))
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

/* Both come in key order, and each of the other keys has a state with a row. */
static bool
has_other_row(HmPastScan *scan, HeapTuple row)
{
	HmKey *definition = scan->reader.table->key;
	Datum key[INDEX_MAX_KEYS];
	Datum other[INDEX_MAX_KEYS];
	HeapTupleData other_tuple;

	if (scan->next_other_key == hm_row_store_count(scan->other_keys))
		return false;
	hm_row_store_get(scan->other_keys, scan->next_other_key, &other_tuple);
	hm_key_extract(definition, &other_tuple, other);
	hm_key_extract(definition, row, key);
	if (hm_key_compare(definition, key, other) != 0)
		return false;
	scan->next_other_key++;
	return true;
}

/* Return the rows of the heap and of states that are not superseded, and then the overlay's. */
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
	while (scan->states != NULL)
	{
		if (!hm_state_rows_next(scan->states, &row))
		{
			hm_state_rows_end(scan->states);
			scan->states = NULL;
		}
		else if (!has_other_row(scan, &row))
		{
			ExecForceStoreHeapTuple(&row, scan->slot, false);
			return scan->slot;
		}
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
	if (scan->states != NULL)
		hm_state_rows_end(scan->states);
	MemoryContextDelete(scan->context);
}
