/*
 * scan_method.c
 *	  Choosing between an overlay and a hashed delta, and making the one that was chosen.
 */
#include "postgres.h"

#include "am/scan_method.h"

HmOverlay *
hm_scan_overlay(HmScan *scan)
{
	if (unlikely(scan->overlay == NULL))
	{
		scan->overlay = hm_overlay_of_table(&scan->reader);
		hm_read_counts_add(&scan->counts, &scan->overlay->counts);
	}
	return scan->overlay;
}

void
hm_scan_choose_method(HmScan *scan)
{
	TableScanDesc base = scan->base;
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(scan));

	/* An overlay that this process has is of no use to the other participants. */
	if ((base->rs_flags & SO_TYPE_SEQSCAN) && (base->rs_flags & SO_ALLOW_PAGEMODE) &&
		base->rs_nkeys == 0 &&
		(scan->reader.manifest->overlay == NULL || base->rs_parallel != NULL))
		scan->hashed = hm_hashed_delta_create(&scan->reader, ((HeapScanDesc) base)->rs_nblocks);
	scan->method = scan->hashed != NULL ? HM_SCAN_HASHED : HM_SCAN_OVERLAY;
	MemoryContextSwitchTo(caller);
}

HmHashedDelta *
hm_scan_hashed(HmScan *scan)
{
	if (unlikely(scan->hashed == NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(scan));

		scan->hashed = hm_hashed_delta_recreate(&scan->reader);
		MemoryContextSwitchTo(caller);
	}
	return scan->hashed;
}
