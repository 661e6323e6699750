/*
 * unindexed.h
 *	  Rows of the shared relations that are missing from an index, and so are never read.
 *
 * Release 1.0 leaves such rows when it writes during a REINDEX CONCURRENTLY of those relations.
 */
#ifndef HM_UNINDEXED_H
#define HM_UNINDEXED_H

#include "storage/catalog.h"

typedef struct HmUnindexed
{
	Oid relid; /* of the table that the row belongs to */
	HmCatalog catalog;
	ItemPointerData tid;
} HmUnindexed;

/* Those of some tables.  It reads all of the shared relations, however small the tables are. */
extern List *hm_find_unindexed(List *relids, Snapshot snapshot);

/* Give one its entry.  The caller has had the table to itself since before it looked. */
extern void hm_index_again(const HmUnindexed *row);

#endif
