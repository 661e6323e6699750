/*
 * search.h
 *	  An overlay that grows along a scan of a secondary btree.
 *
 * Whatever values a merged row has in an index, its base row or one of its records has too; where
 * merging could make up others, the table merges on write.  So a key is merged when the scan comes
 * to its base row or to one of its records, and its row is added if it belongs just there.
 */
#ifndef HM_INDEX_SEARCH_H
#define HM_INDEX_SEARCH_H

#include "index/sieve.h"

/* What the passes of one scan share */
typedef struct HmSearcher
{
	HmReader *reader;
	HmIndexer *indexer;
	MemoryContext context;
	TupleTableSlot *slot;
	HmSieve *sieve;
	int64 rows_met;		  /* of the base */
	int64 rows_looked_up; /* of those, in the delta */
	HmOverlay *screen;	  /* every superseded row, once looking them up has cost as much */
} HmSearcher;

typedef struct HmSearch HmSearch;

/* 'rows' is from hm_index_rows_to_grow(), with its direction set.  The search needs no ending. */
extern HmSearch *hm_search_begin(HmSearcher *searcher, HmIndexRows *rows, HmIndexKeys *keys,
								 const HmLocalPart *local_part);

/*
 * Take the next candidate, if there is one before these index values, or at all if they are NULL.
 * Returns whether there was.  It may add a row.
 */
extern bool hm_search_step(HmSearch *search, const Datum *limit, const bool *limit_isnull);

/*
 * Make the overlay cover the key of the entry that the index has just returned, in the direction of
 * growth.  It may add rows, none of them beyond that entry.
 */
extern void hm_search_cover_entry(HmSearch *search, IndexScanDesc scan);

#endif
