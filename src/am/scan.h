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

#include "am/scan_method.h"

#define HM_SO_MERGED (1U << 30)

/*
 * The page that a bitmap is given so that the scan gets to the overlay: see scan_bitmap.c.  It is
 * the first, because the executor may prefetch it, and a made-up number would be past the file's
 * end.
 */
#define HM_OVERLAY_PAGE 0

static inline bool
hm_scan_is_merged(TableScanDesc scan)
{
	return (scan->rs_flags & HM_SO_MERGED) != 0;
}

/* Free a merging scan's own state, if it is one, and return heap's scan, still open. */
extern TableScanDesc hm_scan_unwrap(TableScanDesc desc);

/* How many positions come after the base */
extern int64 hm_scan_row_count(HmScan *scan);

/* Must this base row be skipped?  Not for a scan that uses a hashed delta. */
extern bool hm_scan_supersedes(HmScan *scan, ItemPointer tid);

/* Store the row at one of the positions after the base, from 0.  Returns false if it has none. */
extern bool hm_scan_store_row(HmScan *scan, int64 position, TupleTableSlot *slot);

/* For a query that has started and not yet run. */
extern void hm_prepare_bitmap_scans(QueryDesc *query);

#endif
