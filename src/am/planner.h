/*
 * planner.h
 *	  What ANALYZE and VACUUM share with the planner's estimate.
 */
#ifndef HM_PLANNER_H
#define HM_PLANNER_H

#include "utils/relcache.h"

/* How many tuples of this length, header included, heap puts on a page of the table */
extern double hm_rows_per_page(Relation rel, double length);

#endif
