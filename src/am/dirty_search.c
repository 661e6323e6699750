/*
 * dirty_search.c
 *	  Settling the keys that a search under a dirty snapshot could meet.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "am/callbacks.h"
#include "am/dirty_search.h"
#include "compat.h"
#include "read/cursor.h"
#include "read/probe.h"
#include "storage/side_table.h"
#include "table/cache.h"
#include "write/fold.h"
#include "write/settle.h"

static TableAmRoutine inner;

/* Could the table have anything outside its heap?  If it defers, this enters row mode. */
static bool
may_need_settling(Relation rel)
{
	return hm_table_defers(hm_table_get(rel)) && hm_may_be_pending(rel, false);
}

static CommandId
searching_command(void)
{
	return ActiveSnapshotSet() ? GetActiveSnapshot()->curcid : GetCurrentCommandId(true);
}

static MemoryContext
create_context(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "hudimerge search", ALLOCSET_DEFAULT_SIZES);
}

static void
settle_in(MemoryContext per_key, Relation rel, const Datum *key)
{
	MemoryContext caller = MemoryContextSwitchTo(per_key);

	hm_settle_key(rel, key, searching_command());
	MemoryContextSwitchTo(caller);
	MemoryContextReset(per_key);
}

/* Append copies of the rows that an index scan finds, and end it. */
static List *
append_matches(List *rows, IndexScanDesc scan, ScanKey keys)
{
	TupleTableSlot *slot = table_slot_create(scan->heapRelation, NULL);

	index_rescan(scan, keys, scan->numberOfKeys, NULL, 0);
	while (index_getnext_slot(scan, ForwardScanDirection, slot))
		rows = lappend(rows, ExecCopySlotHeapTuple(slot));
	ExecDropSingleTupleTableSlot(slot);
	index_endscan(scan);
	return rows;
}

static bool
names_unique_value(IndexScanDesc scan)
{
	return scan->indexRelation->rd_index->indisunique &&
		   scan->numberOfKeys >= IndexRelationGetNumberOfKeyAttributes(scan->indexRelation);
}

/* A heap row that pending records have replaced is settled too, or it would be found for ever. */
void
hm_settle_matches(IndexScanDesc scan, ScanKey keys)
{
	Relation rel = scan->heapRelation;
	Relation index = scan->indexRelation;
	MemoryContext caller;
	MemoryContext per_key;
	Snapshot latest;
	List *rows;
	ListCell *cell;

	if (keys == NULL || names_unique_value(scan) || !may_need_settling(rel))
		return;
	caller = MemoryContextSwitchTo(create_context());
	per_key = create_context();
	latest = hm_latest_snapshot();
	rows = append_matches(NIL, hm_index_beginscan(rel, index, latest, scan->numberOfKeys), keys);
	rows = append_matches(rows, hm_base_index_scan(rel, index, latest, scan->numberOfKeys), keys);
	UnregisterSnapshot(latest);
	foreach (cell, rows)
	{
		Datum key[INDEX_MAX_KEYS];

		hm_key_extract(hm_table_get(rel)->key, lfirst(cell), key);
		settle_in(per_key, rel, key);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* A sequential scan is not told what it is to find. */
static void
settle_all(Relation rel)
{
	MemoryContext caller = MemoryContextSwitchTo(create_context());
	MemoryContext per_key = create_context();
	HmReader reader;

	if (hm_reader_open_latest(&reader, rel))
	{
		HmCursor *cursor = hm_cursor_begin(&reader, &(HmCursorOptions){.may_overflow = true});
		HmGroup *group;

		while ((group = hm_cursor_next(cursor)) != NULL)
			if (group->nrecords > 0 || group->overflowed)
				settle_in(per_key, rel, group->key);
		hm_cursor_end(cursor);
		hm_reader_close_latest(&reader);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

static TableScanDesc
begin_scan(Relation rel, Snapshot snapshot, int nkeys, ScanKey keys, ParallelTableScanDesc parallel,
		   uint32 flags)
{
	if (snapshot != NULL && snapshot->snapshot_type == SNAPSHOT_DIRTY &&
		(flags & SO_TYPE_SEQSCAN) && may_need_settling(rel))
		settle_all(rel);
	return inner.scan_begin(rel, snapshot, nkeys, keys, parallel, flags);
}

void
hm_install_dirty_search_callbacks(TableAmRoutine *routine)
{
	inner = *routine;
	routine->scan_begin = begin_scan;
}
