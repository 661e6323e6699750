/*
 * index_scan.h
 *	  Index and index-only scans, of any kind of index.
 *
 * The wrapped index returns its own entries less the superseded ones, merged in order with the
 * overlay's rows that it would have had.  So any plan that is right for a heap is right here.
 */
#ifndef HM_INDEX_SCAN_H
#define HM_INDEX_SCAN_H

#include "access/amapi.h"

/* Replace the scan callbacks in a copy of an index's routine. */
extern void hm_install_index_scan(IndexAmRoutine *routine);

/* For EXPLAIN ANALYZE.  NULL if the scan has not begun, or does not merge. */
extern const struct HmReadCounts *hm_index_scan_counts(IndexScanDesc scan);

#endif
