/*
 * planner.h
 *	  What ANALYZE and VACUUM share with the planner's estimate.
 */
#ifndef HM_PLANNER_H
#define HM_PLANNER_H

#include "storage/block.h"
#include "utils/relcache.h"

/* How many of the 'blocks' of the table's main fork are the heap's own */
extern BlockNumber hm_heap_pages(Relation rel, BlockNumber blocks);

/* How many tuples of this length, header included, heap puts on a page of the table */
extern double hm_rows_per_page(Relation rel, double length);

#endif
