/*
 * index_scan.c
 *	  Choosing, for each pass of an index scan, the least overlay that will do.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "nodes/tidbitmap.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "postgres/index_candidates.h"
#include "postgres/index_merge.h"
#include "postgres/index_scan.h"
#include "postgres/index_wrap.h"
#include "postgres/scan.h"
#include "postgres/seams.h"
#include "storage/virtual_tid.h"
#include "table/batch.h"
#include "table/probe.h"
#include "table/settle.h"

/*
 * An overlay for a few keys or a range is thrown away after its pass.  After this many, the inner
 * side of a join is better off with the whole table's.
 */
#define MAX_KEYS_LOOKED_UP 10000
#define MAX_RANGES_READ 8
#define MAX_SEARCHES 16

typedef struct HmIndexScan
{
	HmReader reader;
	MemoryContext context; /* the scan's own, which is its caller's */
	bool index_only;
	ScanKey keys; /* the index changes those in the descriptor */
	ScanKey distances;
	HmIndexer *indexer;
	int64 keys_looked_up;
	int ranges_read;
	int64 records_read;

	MemoryContext pass;
	HmIndexMerge *merge; /* NULL while the index has the whole answer */
} HmIndexScan;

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

static HmIndexScan *
begin_state(IndexScanDesc scan)
{
	MemoryContext context = GetMemoryChunkContext(scan);
	HmIndexScan *state;
	HmReader reader;
	MemoryContext caller = MemoryContextSwitchTo(context);
	bool merges;

	hm_batches_flush_for_read(RelationGetRelid(scan->heapRelation), scan->xs_snapshot);
	merges = hm_reader_open(&reader, scan->heapRelation, scan->xs_snapshot);
	MemoryContextSwitchTo(caller);
	if (!merges)
		return NULL;
	state = MemoryContextAllocZero(context, MAXALIGN(sizeof(HmIndexScan)) +
												(scan->numberOfKeys + scan->numberOfOrderBys) *
													sizeof(ScanKeyData));
	state->reader = reader;
	state->context = context;
	state->index_only = scan->xs_want_itup;
	state->keys = (ScanKey) ((char *) state + MAXALIGN(sizeof(HmIndexScan)));
	state->distances = state->keys + scan->numberOfKeys;
	state->pass = AllocSetContextCreate(context, "hudimerge index scan", ALLOCSET_DEFAULT_SIZES);
	((HmIndexFetch *) scan->xs_heapfetch)->merged = state;
	return state;
}

static HmIndexer *
indexer_of(HmIndexScan *state, IndexScanDesc scan)
{
	if (state->indexer == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(
			AllocSetContextCreate(state->context, "hudimerge indexer", ALLOCSET_SMALL_SIZES));

		state->indexer = hm_indexer_create(scan->indexRelation, state->reader.table->rule->desc);
		state->indexer->distances = state->distances;
		state->indexer->ndistances = scan->numberOfOrderBys;
		MemoryContextSwitchTo(caller);
	}
	return state->indexer;
}

static int
locate_key(const Datum *key, void *keys)
{
	return hm_index_keys_locate(keys, key, NULL);
}

static HmOverlay *
whole_overlay(HmIndexScan *state)
{
	HmOverlay *overlay = hm_overlay_of_table(&state->reader);

	state->records_read = overlay->records_read;
	return overlay;
}

/* Returns NULL if nothing that the pass can meet is pending. */
static HmOverlay *
overlay_for_primary_key(HmIndexScan *state, IndexScanDesc scan, HmIndexKeys **keys)
{
	HmReader *reader = &state->reader;
	bool have_whole = reader->view->overlay != NULL;
	HmOverlay *overlay;
	Datum *points;
	int64 npoints = have_whole
						? -1
						: hm_index_keys_points(scan->indexRelation, state->keys, scan->numberOfKeys,
											   reader->table->key,
											   MAX_KEYS_LOOKED_UP - state->keys_looked_up, &points);

	if (npoints >= 0)
	{
		state->keys_looked_up += npoints;
		overlay = hm_overlay_of_keys(reader, points, npoints);
		if (overlay == NULL)
			return NULL;
	}
	else if (hm_reader_is_empty(reader))
		return NULL;

	*keys = hm_index_keys_prepare(scan->indexRelation, state->keys, scan->numberOfKeys);
	if (npoints < 0)
	{
		if (have_whole || !hm_index_keys_have_bounds(*keys) ||
			++state->ranges_read > MAX_RANGES_READ)
			return whole_overlay(state);
		overlay = hm_overlay_of_range(reader, locate_key, *keys);
	}
	state->records_read += overlay->records_read;
	return overlay;
}

/* Returns NULL if nothing that the pass can meet is pending. */
static HmOverlay *
overlay_for_btree(HmIndexScan *state, IndexScanDesc scan, HmIndexKeys *keys)
{
	HmView *view = state->reader.view;
	HmOverlay *overlay;
	Datum *candidates;
	int64 count = -1;

	if (view->overlay == NULL && scan->numberOfKeys > 0 && view->searches++ < MAX_SEARCHES)
		count = hm_index_candidates(&state->reader, scan->indexRelation, state->keys,
									scan->numberOfKeys, keys, &candidates);
	if (count < 0)
		return whole_overlay(state);
	overlay = hm_overlay_of_keys(&state->reader, candidates, count);
	state->records_read += overlay != NULL ? overlay->records_read : 0;
	return overlay;
}

static HmIndexMerge *
begin_pass(HmIndexScan *state, IndexScanDesc scan)
{
	Relation index = scan->indexRelation;
	HmIndexKeys *keys = NULL;
	HmIndexRows *rows;

	if (RelationGetRelid(index) == state->reader.table->key_index)
	{
		HmOverlay *overlay = overlay_for_primary_key(state, scan, &keys);

		if (overlay == NULL)
			return NULL;
		rows = hm_index_rows_of_key(overlay, state->reader.table->key);
	}
	else if (hm_reader_is_empty(&state->reader))
		return NULL;
	else if (scan->numberOfOrderBys > 0)
		rows = hm_index_rows_by_distance(whole_overlay(state), indexer_of(state, scan));
	else if (index->rd_rel->relam != BTREE_AM_OID)
		rows = hm_index_rows(whole_overlay(state), indexer_of(state, scan));
	else
	{
		HmOverlay *overlay;

		keys = hm_index_keys_prepare(index, state->keys, scan->numberOfKeys);
		overlay = overlay_for_btree(state, scan, keys);
		if (overlay == NULL)
			return NULL;
		rows = hm_index_rows(overlay, indexer_of(state, scan));
	}

	/* These are planned only for tables that merge on write, which an old snapshot may predate. */
	if (scan->parallel_scan != NULL || (keys == NULL && index->rd_indam->amcanorder))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("this scan of index \"%s\" cannot merge pending records",
							   RelationGetRelationName(index)),
						errhint("Compact the table, or retry the transaction.")));

	/* The merge compares with the index's own values. */
	if (keys != NULL)
		scan->xs_want_itup = true;
	return hm_index_merge_begin(scan, rows, keys,
								state->index_only ? indexer_of(state, scan) : state->indexer,
								state->index_only);
}

static void
end_pass(HmIndexScan *state)
{
	if (state->merge != NULL)
		hm_index_merge_end(state->merge);
	state->merge = NULL;
	MemoryContextReset(state->pass);
}

/* ON CONFLICT and logical replication look for a key's row like this, and then lock it. */
static void
prepare_dirty_scan(IndexScanDesc scan, ScanKey keys)
{
	HmTable *table = hm_table_get(scan->heapRelation);
	MemoryContext work;
	MemoryContext caller;
	Datum *key;

	if (RelationGetRelid(scan->indexRelation) != table->key_index || keys == NULL)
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
			state = begin_state(scan);
	}
	if (state != NULL)
	{
		MemoryContext caller;

		end_pass(state);
		if (keys != NULL && nkeys > 0)
			memcpy(state->keys, keys, nkeys * sizeof(ScanKeyData));
		if (distances != NULL && ndistances > 0)
			memcpy(state->distances, distances, ndistances * sizeof(ScanKeyData));
		caller = MemoryContextSwitchTo(state->pass);
		state->merge = begin_pass(state, scan);
		MemoryContextSwitchTo(caller);
	}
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

int64
hm_index_scan_records_read(IndexScanDesc scan)
{
	return scan != NULL && state_of(scan) != NULL ? state_of(scan)->records_read : 0;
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
	{
		end_pass(state);
		hm_reader_close(&state->reader);
		MemoryContextDelete(state->pass);
		if (state->indexer != NULL)
			MemoryContextDelete(GetMemoryChunkContext(state->indexer));
		pfree(state);
	}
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
