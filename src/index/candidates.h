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
 * Returns how many, and sets '*candidates' to them in key order, in the current memory context.
 * Returns -1 if there are too many, or the index is not of plain columns.
 */
extern int64 hm_index_candidates(HmReader *reader, Relation index, ScanKey scan_keys,
								 int nscan_keys, HmIndexKeys *conditions, Datum **candidates);

#endif
