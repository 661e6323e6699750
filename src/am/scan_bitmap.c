/*
 * scan_bitmap.c
 *	  Bitmap scans.
 *
 * A bitmap cannot hold virtual TIDs.  So the scan returns merged rows apart from it, and has the
 * executor check them against the index conditions.  bitmap_pass.c chooses them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/nodeFuncs.h"
#include "nodes/tidbitmap.h"
#include "storage/bufmgr.h"

#include "am/bitmap_pass.h"
#include "am/callbacks.h"
#include "read/serializable.h"

static inline bool
note_read(TableScanDesc desc, TupleTableSlot *slot)
{
	/* Heap returns a row of NULLs where it has not fetched one. */
	if (IsolationIsSerializable() && ItemPointerIsValid(&slot->tts_tid))
		hm_note_read_of_row(desc->rs_rd, desc->rs_snapshot, slot);
	return true;
}

#if PG_VERSION_NUM >= 180000

/* The planner makes no parallel bitmap scan here, for want of a way to pick one participant. */
static bool
next_row(TableScanDesc desc, TupleTableSlot *slot, bool *recheck, uint64 *lossy_pages,
		 uint64 *exact_pages)
{
	HmScan *scan = (HmScan *) desc;
	bool found;

	if (!hm_scan_is_merged(desc))
		return hm_heap()->scan_bitmap_next_tuple(desc, slot, recheck, lossy_pages, exact_pages);
	if (desc->st.rs_tbmiterator.shared)
		elog(ERROR, "parallel bitmap scan of a table with pending records");

	if (!scan->started)
		hm_bitmap_begin_pass(scan, slot);
	while (!scan->past_base)
	{
		scan->base->st.rs_tbmiterator = desc->st.rs_tbmiterator;
		found =
			hm_heap()->scan_bitmap_next_tuple(scan->base, slot, recheck, lossy_pages, exact_pages);
		if (found && hm_bitmap_keeps_row(scan, slot, *recheck))
			return true;
		scan->past_base = !found;
	}
	*recheck = true;
	return hm_bitmap_next_merged_row(scan, slot);
}

static bool
next_tuple(TableScanDesc desc, TupleTableSlot *slot, bool *recheck, uint64 *lossy_pages,
		   uint64 *exact_pages)
{
	return next_row(desc, slot, recheck, lossy_pages, exact_pages) && note_read(desc, slot);
}

void
hm_install_bitmap_callbacks(TableAmRoutine *routine)
{
	routine->scan_bitmap_next_tuple = next_tuple;
}

#else

/*
 * The executor drives the scan by pages.  While records are pending, every index adds
 * HM_OVERLAY_PAGE to its bitmap as a lossy page, which survives any AND and OR and goes to one
 * participant.  The overlay's rows are returned as if they were on it.
 */
static bool
next_block(TableScanDesc desc, TBMIterateResult *page)
{
	HmScan *scan = (HmScan *) desc;

	/* Under SERIALIZABLE, heap would read the page without looking whether it exists. */
	bool exists = page->blockno != HM_OVERLAY_PAGE ||
				  RelationGetNumberOfBlocks(desc->rs_rd) > HM_OVERLAY_PAGE;

	if (!hm_scan_is_merged(desc))
		return exists && hm_heap()->scan_bitmap_next_block(desc, page);
	scan->past_base = !exists || !hm_heap()->scan_bitmap_next_block(scan->base, page);
	return !scan->past_base || page->blockno == HM_OVERLAY_PAGE;
}

static bool
next_row(TableScanDesc desc, TBMIterateResult *page, TupleTableSlot *slot)
{
	HmScan *scan = (HmScan *) desc;

	if (!hm_scan_is_merged(desc))
		return hm_heap()->scan_bitmap_next_tuple(desc, page, slot);

	if (!scan->started)
		hm_bitmap_begin_pass(scan, slot);
	while (!scan->past_base)
	{
		scan->past_base = !hm_heap()->scan_bitmap_next_tuple(scan->base, page, slot);
		if (!scan->past_base && hm_bitmap_keeps_row(scan, slot, page->recheck))
			return true;
	}
	Assert(page->blockno != HM_OVERLAY_PAGE || page->recheck);
	return page->blockno == HM_OVERLAY_PAGE && hm_bitmap_next_merged_row(scan, slot);
}

static bool
next_tuple(TableScanDesc desc, TBMIterateResult *page, TupleTableSlot *slot)
{
	return next_row(desc, page, slot) && note_read(desc, slot);
}

void
hm_install_bitmap_callbacks(TableAmRoutine *routine)
{
	routine->scan_bitmap_next_block = next_block;
	routine->scan_bitmap_next_tuple = next_tuple;
}

#endif

/*
 * Plan walker.  Where a query needs no column, older minor releases count the bitmap's entries on
 * an all-visible page without asking us for the rows, and so count the superseded ones.  From 17 on
 * it is the scan that decides this, and begin_scan() tells it not to.
 */
static bool
prepare_node(PlanState *state, void *unused)
{
	BitmapHeapScanState *node = (BitmapHeapScanState *) state;

	if (IsA(state, BitmapHeapScanState) && hm_is_table(node->ss.ss_currentRelation))
	{
		hm_bitmap_note_node(node);
#if PG_VERSION_NUM < 170000
		if (hm_scan_is_merged(node->ss.ss_currentScanDesc))
			node->can_skip_fetch = false;
#endif
	}
	return planstate_tree_walker(state, prepare_node, NULL);
}

void
hm_prepare_bitmap_scans(QueryDesc *query)
{
	for (Index i = 0; i < query->estate->es_range_table_size; i++)
		if (query->estate->es_relations[i] != NULL && hm_is_table(query->estate->es_relations[i]))
		{
			prepare_node(query->planstate, NULL);
			return;
		}
}
