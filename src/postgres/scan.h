/*
 * scan.h
 *	  Table scans: sequential, parallel, TID range, bitmap and sample.
 *
 * With nothing pending, a scan is heap's own descriptor.  Otherwise it is an HmScan around one.
 */
#ifndef HM_SCAN_H
#define HM_SCAN_H

#include "access/heapam.h"

#include "table/hashed_delta.h"

#define HM_SO_MERGED (1U << 30)

/* See scan_bitmap.c.  A page that may not exist could not be prefetched. */
#define HM_OVERLAY_PAGE 0

typedef struct HmScan
{
	TableScanDescData desc;
	TableScanDesc base;
	HmReader reader;

	/* One of these is made at the first fetch.  Only a serial forward scan can have the second. */
	HmOverlay *overlay;
	HmHashedDelta *hashed;

	/* The rows of this page that are superseded or, with a hashed delta, may be */
	BlockNumber block;
	const uint64 *flagged;

	/* The overlay's rows come after the base. */
	bool past_base;
	bool started;
	int64 position;
	int64 limit; /* the end of the stretch that a parallel or sample scan is on */
	BlockNumber sample_page;
	ItemPointerData min_tid;
	ItemPointerData max_tid;
} HmScan;

static inline bool
hm_scan_is_merged(TableScanDesc scan)
{
	return (scan->rs_flags & HM_SO_MERGED) != 0;
}

/* Give up the merging, and return heap's own scan. */
extern TableScanDesc hm_scan_unwrap(TableScanDesc desc);

/* How many rows come after the base */
extern int64 hm_scan_row_count(HmScan *scan);
extern bool hm_scan_supersedes(HmScan *scan, ItemPointer tid);
extern void hm_scan_store_row(HmScan *scan, int64 position, TupleTableSlot *slot);

extern void hm_install_bitmap_callbacks(TableAmRoutine *routine);
extern void hm_install_sample_callbacks(TableAmRoutine *routine);

#endif
