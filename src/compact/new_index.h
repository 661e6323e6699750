/*
 * new_index.h
 *	  What the rows outside the heap need when an index is built, which covers only the heap's.
 */
#ifndef HM_NEW_INDEX_H
#define HM_NEW_INDEX_H

#include "utils/relcache.h"

/*
 * Fold the keys whose records or state may not stay outside the heap with the indexes that the
 * table now has.  Reads under the latest snapshot, and raises whatever error the fold does.
 */
extern void hm_fold_what_cannot_wait(Relation rel);

/*
 * Write those bottom runs again that lack a part, and return whether there were any.  It may wait
 * for the compaction lock.
 */
extern bool hm_write_missing_parts(Relation rel);

#endif
