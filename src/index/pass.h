/*
 * pass.h
 *	  Choosing, for each pass of an index scan, the least overlay that will do.
 */
#ifndef HM_INDEX_PASS_H
#define HM_INDEX_PASS_H

#include "index/merge.h"

typedef struct HmIndexScan
{
	HmReader reader;
	HmReadCounts counts;
	MemoryContext context;		 /* the scan's own, which is its caller's */
	const IndexAmRoutine *index; /* its own callbacks */
	bool index_only;
	ScanKey keys; /* the index changes those in the descriptor */
	ScanKey distances;
	HmIndexer *indexer;
	int64 keys_looked_up;
	int64 ranges_read;
	HmOverlay *whole; /* the table's, once a pass has used it */

	MemoryContext pass;
	bool keys_are_locked; /* it has predicate locks on keys, and needs none on the index */
	HmIndexMerge *merge;  /* NULL while the index has the whole answer */
} HmIndexScan;

/* NULL if the base is all there is to read. */
extern HmIndexScan *hm_index_scan_create(IndexScanDesc scan, const IndexAmRoutine *index);
extern void hm_index_scan_free(HmIndexScan *state);

/* Ends the pass before, if any, and sets 'merge'.  Call it before the index's own amrescan. */
extern void hm_index_pass_begin(HmIndexScan *state, IndexScanDesc scan, ScanKey keys, int nkeys,
								ScanKey distances, int ndistances);

#endif
