/*
 * merge.h
 *	  Merging an index's own entries with an overlay's rows, in either direction.
 */
#ifndef HM_INDEX_MERGE_H
#define HM_INDEX_MERGE_H

#include "access/amapi.h"

#include "index/search.h"

typedef struct HmIndexMerge HmIndexMerge;

/*
 * For one pass of a scan, in the current memory context.  'index' has the index's own callbacks.
 * 'keys' is NULL unless the index is a btree, and 'indexer' may be NULL unless the scan has
 * distances or is index-only.
 */
extern HmIndexMerge *hm_index_merge_begin(IndexScanDesc scan, const IndexAmRoutine *index,
										  HmIndexRows *rows, HmIndexKeys *keys, HmIndexer *indexer,
										  bool index_only);

/*
 * For a scan of the primary key that was begun with an empty overlay: fill the overlay from
 * 'reader' as the scan advances.  Call it before the first fetch.
 */
extern void hm_index_merge_grow_from(HmIndexMerge *merge, HmReader *reader);

/* The same for a secondary btree, begun with hm_index_rows_to_grow(). */
extern void hm_index_merge_search_with(HmIndexMerge *merge, HmSearcher *searcher,
									   const HmLocalPart *local_part);

/*
 * These stand in for amgettuple, ammarkpos and amrestrpos.  A merged row is returned under its
 * virtual TID.  Fetching may grow the overlay, and so raise what building an overlay can.
 */
extern bool hm_index_merge_next(HmIndexMerge *merge, ScanDirection direction);
extern void hm_index_merge_mark(HmIndexMerge *merge);
extern void hm_index_merge_restore(HmIndexMerge *merge);

/* Have the entry just returned stand for a merged row, which must last until the next fetch. */
extern void hm_index_merge_replace(HmIndexMerge *merge, HeapTuple row);

/* Store in 'slot' the merged row whose virtual TID hm_index_merge_next() has just returned. */
extern void hm_index_merge_fetch(HmIndexMerge *merge, TupleTableSlot *slot);

/* Leaves the scan's output fields as the index itself last set them. */
extern void hm_index_merge_end(HmIndexMerge *merge);

#endif
