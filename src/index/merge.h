/*
 * merge.h
 *	  Merging an index's own entries with an overlay's rows, in either direction.
 */
#ifndef HM_INDEX_MERGE_H
#define HM_INDEX_MERGE_H

#include "access/amapi.h"

#include "index/keys.h"
#include "index/rows.h"

typedef struct HmIndexMerge HmIndexMerge;

/*
 * For one pass of a scan, in the current memory context.  'index' has the index's own callbacks.
 * 'keys' is NULL unless the index is a btree, and 'indexer' may be NULL unless the scan has
 * distances or is index-only.
 */
extern HmIndexMerge *hm_index_merge_begin(IndexScanDesc scan, const IndexAmRoutine *index,
										  HmIndexRows *rows, HmIndexKeys *keys, HmIndexer *indexer,
										  bool index_only);

/* For a primary key and an empty overlay: fill that in as far as the scan gets. */
extern void hm_index_merge_grow_from(HmIndexMerge *merge, HmReader *reader);

/* As amgettuple, ammarkpos and amrestrpos. */
extern bool hm_index_merge_next(HmIndexMerge *merge, ScanDirection direction);
extern void hm_index_merge_mark(HmIndexMerge *merge);
extern void hm_index_merge_restore(HmIndexMerge *merge);

/* The row behind the virtual TID that was just returned. */
extern void hm_index_merge_fetch(HmIndexMerge *merge, TupleTableSlot *slot);

/* Leaves the scan's output fields as the index itself last set them. */
extern void hm_index_merge_end(HmIndexMerge *merge);

#endif
