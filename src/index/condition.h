/*
 * condition.h
 *	  What a scan asks of one index, or an AND or OR of such, applied to rows and records.
 */
#ifndef HM_INDEX_CONDITION_H
#define HM_INDEX_CONDITION_H

#include "index/candidates.h"

typedef struct HmIndexCondition
{
	/* For an AND or OR */
	List *children;
	bool is_or;

	/* For a leaf */
	HmIndexer *indexer;
	ScanKey scan_keys;
	int nscan_keys;
	HmIndexKeys *keys;
	int64 searches;			 /* of this index by the scan */
	HmLocalPart *local_part; /* from the second on, in the indexer's memory context */
} HmIndexCondition;

/* Give a leaf its scan keys for a pass, in the current memory context.  They must last as long. */
extern void hm_condition_set_keys(HmIndexCondition *leaf, ScanKey keys, int nkeys);

/* Does a row meet it, the predicates of its indexes included? */
extern bool hm_condition_holds(const HmIndexCondition *condition, HeapTuple row);

/* Could a pending record be the reason that its key's row meets it? */
extern bool hm_condition_wants(const HmIndexCondition *condition, const HmTable *table,
							   HmEntry *record);

/* Can it be evaluated on every record that is pending under the reader's snapshot? */
extern bool hm_condition_is_safe(const HmIndexCondition *condition, const HmReader *reader);

/*
 * Leaves that are btrees, and that between them match every row that meets the condition.  With
 * 'mixes', they match every record that it wants.  NIL if another kind of index is needed.
 */
extern List *hm_condition_btrees(HmIndexCondition *condition, bool mixes);

/*
 * Find the positions of a whole table's overlay whose rows may meet it, in the current memory
 * context, and return their number.  Returns -1 if btrees cannot tell, or they are too many.
 */
extern int64 hm_condition_search(HmIndexCondition *condition, const HmTable *table,
								 HmOverlay *whole, int64 **positions);

#endif
