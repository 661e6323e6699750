/*
 * index_scan.c
 *	  The callbacks of an index scan: the index's own, and the table's for fetching.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "nodes/tidbitmap.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index/pass.h"
#include "postgres/index_scan.h"
#include "postgres/index_wrap.h"
#include "postgres/scan.h"
#include "postgres/seams.h"
#include "read/probe.h"
#include "storage/virtual_tid.h"
#include "table/key_index.h"
#include "write/batch.h"
#include "write/settle.h"

/* Set for the pass of an exclusion check that has nothing to find */
static Relation skipped_index = NULL;
static IndexScanDesc skipped_scan = NULL;

void
hm_skip_exclusion_check(Relation index)
{
	skipped_index = index;
}

static HmIndexScan *
state_of(IndexScanDesc scan)
{
	return scan->xs_heapfetch != NULL && scan->xs_heapfetch->rel->rd_tableam == &hm_routine
			   ? ((HmIndexFetch *) scan->xs_heapfetch)->merged
			   : NULL;
}

static HmIndexMerge *
merge_of(IndexScanDesc scan)
{
	HmIndexScan *state = state_of(scan);

	return state != NULL ? state->merge : NULL;
}

/* ON CONFLICT and logical replication look for a key's row like this, and then lock it. */
static void
prepare_dirty_scan(IndexScanDesc scan, ScanKey keys)
{
	HmTable *table = hm_table_get(scan->heapRelation);
	MemoryContext work;
	MemoryContext caller;
	Datum *key;

	if (keys == NULL || !hm_index_is_on_key(table, scan->indexRelation))
		return;
	work = AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(work);
	if (hm_index_keys_points(scan->indexRelation, keys, scan->numberOfKeys, table->key, 1, &key) ==
		1)
		hm_settle_key(scan->heapRelation, key,
					  ActiveSnapshotSet() ? GetActiveSnapshot()->curcid
										  : GetCurrentCommandId(true));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
}

static void
rescan(IndexScanDesc scan, ScanKey keys, int nkeys, ScanKey distances, int ndistances)
{
	HmIndexScan *state = state_of(scan);

	skipped_scan =
		skipped_index == scan->indexRelation && scan->xs_snapshot->snapshot_type == SNAPSHOT_DIRTY
			? scan
			: NULL;
	skipped_index = NULL;

	if (state == NULL && scan->xs_heapfetch != NULL && hm_is_table(scan->heapRelation) &&
		!((HmIndexFetch *) scan->xs_heapfetch)->base_only)
	{
		if (scan->xs_snapshot->snapshot_type == SNAPSHOT_DIRTY)
			prepare_dirty_scan(scan, keys);
		else
			state = ((HmIndexFetch *) scan->xs_heapfetch)->merged =
				hm_index_scan_create(scan, hm_index_routine(scan->indexRelation));
	}
	if (state != NULL)
		hm_index_pass_begin(state, scan, keys, nkeys, distances, ndistances);
	hm_index_routine(scan->indexRelation)->amrescan(scan, keys, nkeys, distances, ndistances);
}

static bool
next_entry(IndexScanDesc scan, ScanDirection direction)
{
	HmIndexMerge *merge = merge_of(scan);

	if (merge != NULL)
		return hm_index_merge_next(merge, direction);
	return scan != skipped_scan &&
		   hm_index_routine(scan->indexRelation)->amgettuple(scan, direction);
}

static void
mark_position(IndexScanDesc scan)
{
	if (merge_of(scan) != NULL)
		hm_index_merge_mark(merge_of(scan));
	else
		hm_index_routine(scan->indexRelation)->ammarkpos(scan);
}

static void
restore_position(IndexScanDesc scan)
{
	if (merge_of(scan) != NULL)
		hm_index_merge_restore(merge_of(scan));
	else
		hm_index_routine(scan->indexRelation)->amrestrpos(scan);
}

#if PG_VERSION_NUM < 180000
static int64
fill_bitmap(IndexScanDesc scan, TIDBitmap *bitmap)
{
	Relation rel = table_open(scan->indexRelation->rd_index->indrelid, NoLock);
	int64 count = hm_index_routine(scan->indexRelation)->amgetbitmap(scan, bitmap);
	HmReader reader;

	hm_batches_flush_for_read(RelationGetRelid(rel), scan->xs_snapshot);
	if (hm_is_table(rel) && hm_reader_open(&reader, rel, scan->xs_snapshot))
	{
		if (!hm_reader_is_empty(&reader))
			tbm_add_page(bitmap, HM_OVERLAY_PAGE);
		hm_reader_close(&reader);
	}
	table_close(rel, NoLock);
	return count;
}
#endif

void
hm_install_index_scan(IndexAmRoutine *routine)
{
	routine->amrescan = rescan;
	if (routine->amgettuple != NULL)
		routine->amgettuple = next_entry;
	if (routine->ammarkpos != NULL)
	{
		routine->ammarkpos = mark_position;
		routine->amrestrpos = restore_position;
	}
#if PG_VERSION_NUM < 180000
	if (routine->amgetbitmap != NULL)
		routine->amgetbitmap = fill_bitmap;
#endif
}

const HmReadCounts *
hm_index_scan_counts(IndexScanDesc scan)
{
	return scan != NULL && state_of(scan) != NULL ? &state_of(scan)->counts : NULL;
}

static IndexFetchTableData *
begin_fetch(Relation rel)
{
	HmIndexFetch *fetch = palloc0(sizeof(HmIndexFetch));

	hm_wrap_indexes(rel);
	fetch->heap.xs_base.rel = rel;
	fetch->heap.xs_cbuf = InvalidBuffer;
	return &fetch->heap.xs_base;
}

static void
end_fetch(IndexFetchTableData *fetch)
{
	HmIndexScan *state = ((HmIndexFetch *) fetch)->merged;

	if (state != NULL)
		hm_index_scan_free(state);
	hm_heap()->index_fetch_end(fetch);
}

static bool
fetch_tuple(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot,
			bool *call_again, bool *all_dead)
{
	HmIndexScan *state = ((HmIndexFetch *) fetch)->merged;

	if (!hm_tid_is_virtual(tid))
		return hm_heap()->index_fetch_tuple(fetch, tid, snapshot, slot, call_again, all_dead);
	*call_again = false;
	if (state == NULL || state->merge == NULL)
		return false;
	hm_index_merge_fetch(state->merge, slot);
	return true;
}

#if PG_VERSION_NUM < 180000
/* The only callback between the opening of a bitmap scan's indexes and the making of its bitmap */
static const TupleTableSlotOps *
slot_callbacks(Relation rel)
{
	hm_wrap_indexes(rel);
	return hm_heap()->slot_callbacks(rel);
}
#endif

void
hm_install_index_callbacks(TableAmRoutine *routine)
{
#if PG_VERSION_NUM < 180000
	routine->slot_callbacks = slot_callbacks;
#endif
	routine->index_fetch_begin = begin_fetch;
	routine->index_fetch_end = end_fetch;
	routine->index_fetch_tuple = fetch_tuple;
}
