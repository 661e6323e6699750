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

/* Those of some tables.  It reads all of the side tables, however small the tables are. */
extern List *hm_find_unindexed(List *relids, Snapshot snapshot);

/* Give one its entry.  The caller has had the table to itself since before it looked. */
extern void hm_index_again(const HmUnindexed *row);

#endif
