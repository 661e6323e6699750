/*
 * scan.h
 *	  Table scans: sequential, parallel, TID range, bitmap and sample.
 *
 * With nothing pending, a scan is heap's own descriptor.  Otherwise it is an HmScan around one.
 */
#ifndef HM_SCAN_H
#define HM_SCAN_H

#include "access/heapam.h"
#include "executor/execdesc.h"

#include "read/hashed_delta.h"

#define HM_SO_MERGED (1U << 30)

/* See scan_bitmap.c.  A page that may not exist could not be prefetched. */
#define HM_OVERLAY_PAGE 0

typedef enum HmScanMethod
{
	HM_SCAN_UNDECIDED,
	HM_SCAN_OVERLAY,
	HM_SCAN_HASHED /* only for a sequential scan that starts forward */
} HmScanMethod;

typedef struct HmScan
{
	TableScanDescData desc;
	TableScanDesc base;
	HmReader reader;
	HmReadCounts counts;

	/* Chosen at the first fetch.  What it needs is made on demand. */
	HmScanMethod method;
	HmOverlay *overlay;
	HmHashedDelta *hashed;
	bool keep_hashed; /* after a pass, as there has been more than one */
	MemoryContext rest_context;
	HmRowStore *rest;  /* the rows of the hashed keys that are not in the base */
	dsm_segment *pool; /* see scan_parallel.c */

	/* The rows of this page that are superseded or, with a hashed delta, may be */
	BlockNumber block;
	uint64 flagged[HM_PAGE_WORDS];

	/* With a hashed delta: what is left to prefetch of the next page, and how much for each row */
	const char *ahead;
	int lines_left;
	int lines_per_row;
	int pages_unbuffered; /* for which not to look */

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

extern void hm_scan_choose_method(HmScan *scan);
extern HmHashedDelta *hm_scan_hashed(HmScan *scan);

/* How many rows come after the base */
extern int64 hm_scan_row_count(HmScan *scan);
extern bool hm_scan_supersedes(HmScan *scan, ItemPointer tid);
extern void hm_scan_store_row(HmScan *scan, int64 position, TupleTableSlot *slot);

/* For a query that has started and not yet run. */
extern void hm_insist_on_bitmap_fetches(QueryDesc *query);

extern void hm_install_bitmap_callbacks(TableAmRoutine *routine);
extern void hm_install_sample_callbacks(TableAmRoutine *routine);

#endif
