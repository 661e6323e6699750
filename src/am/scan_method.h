/*
 * scan_method.h
 *	  The state of a table scan that merges, and the methods by which it can.
 */
#ifndef HM_SCAN_METHOD_H
#define HM_SCAN_METHOD_H

#include "access/heapam.h"

#include "read/hashed_delta.h"
#include "read/numbered_rows.h"
#include "read/stream.h"

typedef enum HmScanMethod
{
	HM_SCAN_UNDECIDED,
	HM_SCAN_OVERLAY,

	/* Only for a sequential scan that starts forward */
	HM_SCAN_HASHED,
	HM_SCAN_STREAMED /* the same rows as with an overlay, which are made as they are returned */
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
	HmNumberedRows *numbered; /* if set, it has the overlay, and the bottom runs follow that */
	HmHashedDelta *hashed;
	uint32 *met;	  /* what it knew when it was freed, should the scan turn back */
	bool is_repeated; /* so what a pass has made is kept for the next */
	bool has_rest;	  /* this process returns the hashed keys that are not in the base */
	bool base_is_empty;
	HmOverlay *superseded;
	HmRowStream *stream;
	List *ranges;				 /* of a parallel one */
	dsm_segment *pool;			 /* see scan_parallel.c */
	struct HmBitmapScan *bitmap; /* see bitmap_pass.c */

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
extern HmOverlay *hm_scan_superseded(HmScan *scan); /* by any method but the hashed one */

#endif
