/*
 * index_fetch.c
 *	  The callbacks by which an index scan fetches the row that an entry points to.
 */
#include "postgres.h"

#include "am/callbacks.h"
#include "am/index_wrap.h"
#include "index/pass.h"
#include "read/overlay.h"
#include "read/probe.h"
#include "statement/insertion.h"
#include "storage/virtual_tid.h"

/* index_fetch_begin.  The scan's index is open by now, so this is the time to wrap it. */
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
	if (((HmIndexFetch *) fetch)->conflict != NULL)
		heap_freetuple(((HmIndexFetch *) fetch)->conflict);
	hm_heap()->index_fetch_end(fetch);
}

/*
 * index_fetch_tuple.  Returns the conflicting row that prepare_dirty_scan() found, if any.
 * Otherwise a virtual TID stands for the merged row that the scan is on, and heap fetches any
 * other.
 */
static bool
fetch_tuple(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot,
			bool *call_again, bool *all_dead)
{
	HmIndexScan *state = ((HmIndexFetch *) fetch)->merged;
	HeapTuple conflict = ((HmIndexFetch *) fetch)->conflict;

	if (conflict != NULL)
	{
		/* A dirty snapshot says whom to wait for, which has been done. */
		snapshot->xmin = snapshot->xmax = InvalidTransactionId;
		snapshot->speculativeToken = 0;
		hm_store_row(slot, conflict, RelationGetRelid(fetch->rel));
		*call_again = false;
		return true;
	}
	if (!hm_tid_is_virtual(tid))
		return hm_heap()->index_fetch_tuple(fetch, tid, snapshot, slot, call_again, all_dead);
	*call_again = false;
	if (state == NULL || state->merge == NULL)
		return false;
	hm_index_merge_fetch(state->merge, slot);
	return true;
}

/*
 * The only callback between the opening of a bitmap scan's indexes and the making of its bitmap,
 * and the only one before COPY buffers a partition's rows.
 */
static const TupleTableSlotOps *
slot_callbacks(Relation rel)
{
#if PG_VERSION_NUM < 180000
	hm_wrap_indexes(rel);
#endif
	if (rel->rd_rel->relispartition)
		hm_keep_copy_in_order(rel);
	return hm_heap()->slot_callbacks(rel);
}

void
hm_install_index_callbacks(TableAmRoutine *routine)
{
	routine->slot_callbacks = slot_callbacks;
	routine->index_fetch_begin = begin_fetch;
	routine->index_fetch_end = end_fetch;
	routine->index_fetch_tuple = fetch_tuple;
}
