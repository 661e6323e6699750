/*
 * candidates.h
 *	  The keys that a selective scan of a secondary btree can meet.
 *
 * Whatever value a merged row has in an index, its base row or one of its records has too; where
 * merging could make up another, the table merges on write.  So the scan needs an overlay for the
 * keys of matching base rows and records only.  Finding those reads the loose entries and the
 * blocks that no digest rules out, and neither sorts nor merges them.
 */
#ifndef HM_INDEX_CANDIDATES_H
#define HM_INDEX_CANDIDATES_H

#include "index/keys.h"
#include "read/reader.h"

/*
 * Find the keys whose base row or whose records match the scan, under the reader's snapshot.
 * 'conditions' is 'scan_keys' as prepared by hm_index_keys_prepare().  The caller has the index
 * open.
 *
 * Returns their number and sets '*candidates' to them, sorted and distinct, in the current memory
 * context.  Returns -1 if the scan needs the whole table's overlay instead: there are too many, the
 * index has expressions or a predicate, or the table merges on write.
 */
extern int64 hm_index_candidates(HmReader *reader, Relation index, ScanKey scan_keys,
								 int nscan_keys, HmIndexKeys *conditions, Datum **candidates);

#endif
