/*
 * scan_method.h
 *	  The state of a table scan that merges, and the two methods by which it can.
 */
#ifndef HM_SCAN_METHOD_H
#define HM_SCAN_METHOD_H

#include "access/heapam.h"

#include "read/hashed_delta.h"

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
	bool keep_hashed; /* the scan was rescanned, so keep the hash table for the next pass */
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
	int pages_unbuffered; /* pages to go before looking again for the next one in a buffer */

	/* The overlay's rows come after the base. */
	bool past_base;
	bool started;
	int64 position;
	int64 limit; /* the end of the stretch that a parallel or sample scan is on */
	BlockNumber sample_page;
	ItemPointerData min_tid;
	ItemPointerData max_tid;
} HmScan;

/* For a sequential scan that starts forward: set 'method'. */
extern void hm_scan_choose_method(HmScan *scan);

/* These read the delta at their first call, and keep the result with the scan. */
extern HmOverlay *hm_scan_overlay(HmScan *scan);
extern HmHashedDelta *hm_scan_hashed(HmScan *scan);

#endif
