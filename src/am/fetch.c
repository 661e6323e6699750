/*
 * fetch.c
 *	  The callbacks that fetch or test a row by its TID.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "am/callbacks.h"
#include "am/fetch.h"
#include "read/merged.h"
#include "read/overlay.h"
#include "read/serializable.h"
#include "statement/current_of.h"
#include "storage/virtual_tid.h"
#include "table/cache.h"
#include "table/commands.h"
#include "write/follow.h"
#include "write/key_lock.h"
#include "write/settle.h"
#include "write/shortcut.h"
#include "write/spool.h"

/* It lasts as long as the slot's memory context. */
typedef struct SlotCounts
{
	const TupleTableSlot *slot;
	HmReadCounts counts;
	dlist_node node;
	MemoryContextCallback on_free;
} SlotCounts;

static dlist_head counted_slots = DLIST_STATIC_INIT(counted_slots);

static HmReadCounts *
find_counts(const TupleTableSlot *slot)
{
	dlist_iter iter;

	dlist_foreach (iter, &counted_slots)
		if (dlist_container(SlotCounts, node, iter.cur)->slot == slot)
			return &dlist_container(SlotCounts, node, iter.cur)->counts;
	return NULL;
}

const HmReadCounts *
hm_fetch_counts(const TupleTableSlot *slot)
{
	return find_counts(slot);
}

static void
forget_counts(void *counted)
{
	dlist_delete(&((SlotCounts *) counted)->node);
}

/* Have the reader add its work to the slot's counts, which EXPLAIN shows for a TID scan. */
static void
count_for_slot(HmReader *reader, const TupleTableSlot *slot)
{
	HmReadCounts *counts = find_counts(slot);

	if (counts == NULL)
	{
		SlotCounts *counted = MemoryContextAlloc(slot->tts_mcxt, sizeof(SlotCounts));

		*counted = (SlotCounts){.slot = slot, .on_free = {.func = forget_counts, .arg = counted}};
		MemoryContextRegisterResetCallback(slot->tts_mcxt, &counted->on_free);
		dlist_push_head(&counted_slots, &counted->node);
		counts = &counted->counts;
	}
	hm_reader_count(reader, counts, slot->tts_mcxt);
}

static bool
is_mvcc(Snapshot snapshot)
{
	return snapshot->snapshot_type == SNAPSHOT_MVCC;
}

/*
 * Return the merged row that the key of 'version' has under 'snapshot', or NULL if it has none.
 * 'version' itself is returned if no reader can be opened, or if it is a base version and the delta
 * is empty.  Unless 'slot' is NULL, the work is added to its counts.
 */
static HeapTuple
row_of_key(Relation rel, HeapTuple version, Snapshot snapshot, const TupleTableSlot *slot)
{
	Datum key[INDEX_MAX_KEYS];
	HmReader reader;

	if (!hm_reader_open(&reader, rel, snapshot))
		return version;
	if (hm_tid_is_virtual(&version->t_self) || !hm_reader_is_empty(&reader))
	{
		if (slot != NULL)
			count_for_slot(&reader, slot);
		hm_key_extract(reader.table->key, version, key);
		version = hm_merged_row(&reader, key);
	}
	hm_reader_close(&reader);
	return version;
}

/* The merged row of the key whose record 'tid' names, or NULL if either does not exist. */
static HeapTuple
row_of_virtual_tid(Relation rel, ItemPointer tid, Snapshot snapshot, const TupleTableSlot *slot)
{
	HmTable *table = hm_table_get(rel);
	HeapTuple record = hm_table_has_key(table) ? hm_record_at(table, tid) : NULL;
	HeapTuple row;

	if (record == NULL)
		return NULL;
	record->t_self = *tid;
	row = row_of_key(rel, record, snapshot, slot);
	return row != record ? row : NULL;
}

/*
 * Does 'tid' still name 'row', which is its key's merged row?  A virtual TID stays good for a row
 * that this transaction has locked, even though locking may have folded the row, and compaction may
 * have moved its records.
 */
static bool
is_still_at(Relation rel, HeapTuple row, ItemPointer tid)
{
	const HmTable *table = hm_table_get(rel);
	Datum key[INDEX_MAX_KEYS];

	if (ItemPointerEquals(&row->t_self, tid))
		return true;
	if (!hm_tid_is_virtual(tid))
		return false;
	if (hm_own_command(row) != InvalidCommandId)
		return !hm_tid_is_virtual(&row->t_self) && hm_is_fold_command(hm_own_command(row));
	hm_key_extract(table->key, row, key);
	return hm_holds_key_lock(table, key);
}

/* The work of fetch_row(), in a memory context that the caller then deletes. */
static bool
fetch_into(Relation rel, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot)
{
	HeapTuple row;

	if (!hm_tid_is_virtual(tid))
	{
		if (!hm_heap()->tuple_fetch_row_version(rel, tid, snapshot, slot))
			return false;
		hm_note_read_of_row(rel, snapshot, slot);
		row = row_of_key(rel, ExecFetchSlotHeapTuple(slot, false, NULL), snapshot, slot);
		return row != NULL && is_still_at(rel, row, tid);
	}

	/* Without a snapshot of its own, the caller wants what the running statement was given. */
	if (is_mvcc(snapshot))
		row = row_of_virtual_tid(rel, tid, snapshot, slot);
	else
	{
		Snapshot active = ActiveSnapshotSet() ? GetActiveSnapshot() : NULL;

		row = hm_shortcut_row_at(rel, tid, active);
		if (row == NULL)
			row = hm_row_at(rel, tid, active);
	}
	if (row == NULL || (is_mvcc(snapshot) && !is_still_at(rel, row, tid)))
		return false;
	row->t_self = *tid;
	hm_store_row(slot, row, RelationGetRelid(rel));
	return true;
}

/*
 * tuple_fetch_row_version.  Under an MVCC snapshot, a base version that pending records supersede
 * is not found.
 */
static bool
fetch_row(Relation rel, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot)
{
	MemoryContext work;
	MemoryContext caller;
	bool found;

	if (!hm_tid_is_virtual(tid) && !is_mvcc(snapshot))
		return hm_heap()->tuple_fetch_row_version(rel, tid, snapshot, slot);
	work = AllocSetContextCreate(CurrentMemoryContext, "hudimerge row", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(work);
	found = fetch_into(rel, tid, snapshot, slot);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
	return found;
}

static bool
tid_is_valid(TableScanDesc scan, ItemPointer tid)
{
	return hm_tid_is_virtual(tid) || hm_heap()->tuple_tid_valid(scan, tid);
}

/*
 * A virtual TID leads to a key, but an UPDATE may have given the cursor's row another.  Then
 * replace it by that of a version from which heap's chain leads to the row.
 */
static void
follow_cursor_row(TableScanDesc scan, ItemPointer tid)
{
	HmTable *table = hm_table_get(scan->rs_rd);
	Snapshot snapshot = hm_table_has_key(table) ? hm_snapshot_of_cursor(scan) : NULL;
	HeapTuple record = snapshot != NULL ? hm_record_at(table, tid) : NULL;
	Datum key[INDEX_MAX_KEYS];
	ItemPointerData last;

	if (record == NULL)
		return;
	hm_key_extract(table->key, record, key);
	if (hm_row_has_left_key(scan->rs_rd, table, key, snapshot, &last))
		*tid = last;
}

/* For WHERE CURRENT OF: replace 'tid' by the TID of its key's row under the scan's snapshot. */
static void
get_latest_tid(TableScanDesc scan, ItemPointer tid)
{
	Relation rel = scan->rs_rd;
	HeapTuple row;

	if (hm_tid_is_virtual(tid))
		follow_cursor_row(scan, tid);
	if (!hm_tid_is_virtual(tid))
		heap_get_latest_tid(scan, tid);
	if (!hm_table_has_key(hm_table_get(rel)))
		return;

	if (hm_tid_is_virtual(tid))
		row = row_of_virtual_tid(rel, tid, scan->rs_snapshot, NULL);
	else if ((row = hm_row_at(rel, tid, NULL)) != NULL)
		row = row_of_key(rel, row, scan->rs_snapshot, NULL);
	if (row != NULL)
		*tid = row->t_self;
}

/* Test a base version's visibility.  Heap's callback needs its buffer, which a copy lacks. */
static bool
version_satisfies(Relation rel, TupleTableSlot *slot, Snapshot snapshot)
{
	HeapTupleData version = {.t_self = slot->tts_tid};
	Buffer buffer;

	if (BufferIsValid(((BufferHeapTupleTableSlot *) slot)->buffer))
		return hm_heap()->tuple_satisfies_snapshot(rel, slot, snapshot);
	if (!heap_fetch(rel, snapshot, &version, &buffer, false))
		return false;
	ReleaseBuffer(buffer);
	return true;
}

/*
 * tuple_satisfies_snapshot.  A foreign key's trigger calls this with SnapshotSelf to ask whether a
 * row still needs its check.  For a record, the spool has the answer.
 */
static bool
satisfies_snapshot(Relation rel, TupleTableSlot *slot, Snapshot snapshot)
{
	ItemPointer tid = &slot->tts_tid;

	if (hm_tid_is_virtual(tid) && !hm_tid_is_sent(tid))
		return true; /* it was merged under the snapshot in use */
	if (!hm_tid_is_virtual(tid) && version_satisfies(rel, slot, snapshot))
		return true;
	return snapshot->snapshot_type == SNAPSHOT_SELF && hm_table_has_key(hm_table_get(rel)) &&
		   hm_spool_still_counts(hm_table_get(rel), tid);
}

void
hm_install_fetch_callbacks(TableAmRoutine *routine)
{
	routine->tuple_fetch_row_version = fetch_row;
	routine->tuple_tid_valid = tid_is_valid;
	routine->tuple_get_latest_tid = get_latest_tid;
	routine->tuple_satisfies_snapshot = satisfies_snapshot;
}
