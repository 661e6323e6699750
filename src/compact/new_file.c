/*
 * new_file.c
 *	  Giving indexes new files when their table has one.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "utils/rel.h"

#include "compact/new_file.h"

#if PG_VERSION_NUM < 160000
#define rd_firstRelfilelocatorSubid rd_firstRelfilenodeSubid
#define rd_newRelfilelocatorSubid rd_newRelfilenodeSubid
#endif
#if PG_VERSION_NUM < 170000
#define reindex_index(statement, ...) reindex_index(__VA_ARGS__)
#endif

/* The subtransaction whose rollback would take the relation's file, or zero if none would. */
static SubTransactionId
file_made_in(Relation rel)
{
	return Max(rel->rd_createSubid,
			   Max(rel->rd_firstRelfilelocatorSubid, rel->rd_newRelfilelocatorSubid));
}

/* Whoever gave the table its new file still has AccessExclusiveLock on it. */
void
hm_indexes_follow_file(Relation rel)
{
	ListCell *cell;

	if (file_made_in(rel) == InvalidSubTransactionId)
		return;
	foreach (cell, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		bool is_older = index->rd_index->indisvalid && file_made_in(index) < file_made_in(rel);
		ReindexParams params = {0};

		index_close(index, NoLock);
		if (!is_older)
			continue;
		reindex_index(NULL, lfirst_oid(cell), true, rel->rd_rel->relpersistence, &params);
		CommandCounterIncrement();
	}
}
