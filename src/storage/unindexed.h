/*
 * unindexed.h
 *	  Rows of the side tables that are missing from an index, and so are never read.
 *
 * Release 1.0 leaves such rows when it writes during a REINDEX CONCURRENTLY of those relations.
 */
#ifndef HM_UNINDEXED_H
#define HM_UNINDEXED_H

#include "storage/side_table.h"

typedef struct HmUnindexed
{
	Oid relid; /* of the table that the row belongs to */
	HmSideTable side_table;
	ItemPointerData tid;
} HmUnindexed;

/*
 * List, as HmUnindexed, the rows of these tables that 'snapshot' sees but an index lacks.  It reads
 * every side table whole, however small the given tables are.
 */
extern List *hm_find_unindexed(List *relids, Snapshot snapshot);

/*
 * Insert the missing index entry.  The caller has kept others out of the table since before
 * hm_find_unindexed(), so that nobody else has added it.
 */
extern void hm_index_again(const HmUnindexed *row);

#endif
