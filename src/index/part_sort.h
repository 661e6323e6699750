/*
 * part_sort.h
 *	  Sorting the index tuples of one part.
 *
 * Every record is sorted for each index a few times, and comparing text under a collation is most
 * of the cost.  So the tuples are first sorted by a guess: the bytes or the bits of their first
 * column.  One comparison for each then shows whether that is the index's order.  If it is not, or
 * memory runs out, a tuplesort takes over.
 */
#ifndef HM_PART_SORT_H
#define HM_PART_SORT_H

#include "access/itup.h"
#include "utils/relcache.h"

/* The memory for a tuple of one short column */
#define HM_PART_SORT_BYTES 56

typedef struct HmPartSort HmPartSort;

/* It lives in the current memory context, and serves one part after another. */
extern HmPartSort *hm_part_sort_create(Relation rel, Relation index, int memory_kb);

/* Places must ascend.  Equal tuples stay in that order. */
extern void hm_part_sort_put(HmPartSort *sort, Datum *values, bool *isnull, ItemPointer place);

/* The next tuple in order, which lasts until the next call; or NULL. */
extern IndexTuple hm_part_sort_next(HmPartSort *sort);
extern void hm_part_sort_reset(HmPartSort *sort);

#endif
