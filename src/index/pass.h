/*
 * pass.h
 *	  Choosing, for each pass of an index scan, the least overlay that will do.
 */
#ifndef HM_INDEX_PASS_H
#define HM_INDEX_PASS_H

#include "index/merge.h"
#include "index/sieve.h"

/* The merging state of one index scan.  A pass is the part of it from one amrescan to the next. */
typedef struct HmIndexScan
{
	HmReader reader;
	HmReadCounts counts;
	MemoryContext context;		 /* the scan's own, which is its caller's */
	const IndexAmRoutine *index; /* the index's unwrapped callbacks */
	bool index_only;
	ScanKey keys; /* our copy, as the index modifies those in the descriptor */
	ScanKey distances;
	HmIndexer *indexer;
	int64 keys_looked_up;
	int64 ranges_read;
	HmSearcher searcher; /* in the indexer's memory context, as is the next */
	HmLocalPart *local_part;
	int64 work_charged;
	HmOverlay *whole; /* the table's, once a pass has used it */

	/* For an index that is not a btree, in the indexer's memory context */
	HmSieve *sieve;
	HmIndexCondition condition;
	TupleTableSlot *slot;

	MemoryContext pass;
	bool is_sieved;		  /* the merge's entries have yet to go through the sieve */
	bool keys_are_locked; /* it has predicate locks on keys, and needs none on the index */
	HmIndexMerge *merge;  /* NULL while the index has the whole answer */
} HmIndexScan;

/*
 * Open a reader under the scan's snapshot, in the scan's memory context.  'index' has the index's
 * unwrapped callbacks.  Returns NULL if the base is all there is to read.  Raises an error if the
 * table's key has changed in a way that the snapshot cannot read.
 */
extern HmIndexScan *hm_index_scan_create(IndexScanDesc scan, const IndexAmRoutine *index);
extern void hm_index_scan_free(HmIndexScan *state);

/*
 * End the previous pass, if any, choose an overlay for these keys, and set state->merge.  Call it
 * before the index's own amrescan.  Raises an error if the pass needs a merge and the scan is
 * parallel, or is of an ordered index that is not a btree.
 */
extern void hm_index_pass_begin(HmIndexScan *state, IndexScanDesc scan, ScanKey keys, int nkeys,
								ScanKey distances, int ndistances);

/* Stands in for amgettuple. */
extern bool hm_index_pass_next(HmIndexScan *state, IndexScanDesc scan, ScanDirection direction);

#endif
