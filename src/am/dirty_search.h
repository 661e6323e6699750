/*
 * dirty_search.h
 *	  Searches for a row by its values, under a dirty snapshot.
 *
 * Logical replication makes these if a table has neither a primary key nor a replica identity
 * index, as one with a merge_key need not.  Such a snapshot reads the heap alone, so the keys that
 * the search could meet are settled first.  Row mode then keeps them in the heap.
 */
#ifndef HM_DIRTY_SEARCH_H
#define HM_DIRTY_SEARCH_H

#include "access/genam.h"

/*
 * Call before such a search of an index.  One for a whole value of a unique index is left to the
 * caller.  May wait for the writers of the rows.
 */
extern void hm_settle_matches(IndexScanDesc scan, ScanKey keys);

#endif
