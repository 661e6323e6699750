/*
 * scan_method.c
 *	  Choosing how a table scan merges, and making what that needs.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "am/scan_method.h"
#include "util/budget.h"

HmOverlay *
hm_scan_overlay(HmScan *scan)
{
	if (likely(scan->overlay != NULL))
		return scan->overlay;
	if (scan->reader.manifest->nbottom > 0 &&
		(scan->desc.rs_flags & (SO_TYPE_SAMPLESCAN | SO_TYPE_TIDRANGESCAN)))
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(scan));

		scan->numbered = hm_numbered_rows_create(&scan->reader);
		MemoryContextSwitchTo(caller);
	}
	scan->overlay =
		scan->numbered != NULL ? scan->numbered->overlay : hm_overlay_of_table(&scan->reader);
	hm_read_counts_add(&scan->counts, &scan->overlay->counts);
	return scan->overlay;
}

HmOverlay *
hm_scan_superseded(HmScan *scan)
{
	if (scan->method != HM_SCAN_STREAMED)
		return hm_scan_overlay(scan);
	if (unlikely(scan->superseded == NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(
			GetMemoryChunkContext(scan), "hudimerge superseded", ALLOCSET_SMALL_SIZES));

		scan->superseded = hm_overlay_of_superseded(&scan->reader);
		MemoryContextSwitchTo(caller);
	}
	return scan->superseded;
}

/* Would an overlay's rows stay in memory? */
static bool
overlay_fits(HmReader *reader)
{
	Size room = (Size) work_mem * 1024 / 2;
	HmBacklog backlog;

	hm_manifests_make_room();
	return reader->manifest->nbottom == 0 &&
		   hm_reader_measure(reader, (int64) (room / sizeof(HeapTupleHeaderData)), &backlog) &&
		   hm_shares_total() + backlog.bytes + backlog.entries * sizeof(HeapTupleData) <= room;
}

static HmScanMethod
choose_method(HmScan *scan)
{
	TableScanDesc base = scan->base;
	HmReader *reader = &scan->reader;
	bool fits;

	/* An overlay that this process has is of no use to the other participants. */
	if (!(base->rs_flags & SO_TYPE_SEQSCAN) ||
		(reader->manifest->overlay != NULL && base->rs_parallel == NULL))
		return HM_SCAN_OVERLAY;
	fits = overlay_fits(reader);
	scan->base_is_empty = !fits && hm_base_is_empty(reader);
	if (!scan->base_is_empty && reader->manifest->nbottom == 0 &&
		(base->rs_flags & SO_ALLOW_PAGEMODE) && base->rs_nkeys == 0)
		scan->hashed = hm_hashed_delta_create(reader, ((HeapScanDesc) base)->rs_nblocks);
	if (scan->hashed != NULL)
		return HM_SCAN_HASHED;
	return fits ? HM_SCAN_OVERLAY : HM_SCAN_STREAMED;
}

void
hm_scan_choose_method(HmScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(scan));

	scan->method = choose_method(scan);
	MemoryContextSwitchTo(caller);
}

HmHashedDelta *
hm_scan_hashed(HmScan *scan)
{
	if (unlikely(scan->hashed == NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(scan));

		scan->hashed = hm_hashed_delta_recreate(&scan->reader);
		if (scan->met != NULL)
			hm_hashed_delta_restore_met(scan->hashed, scan->met);
		scan->is_repeated |= scan->met != NULL;
		scan->met = NULL;
		MemoryContextSwitchTo(caller);
	}
	return scan->hashed;
}
