/*
 * index_wrap.c
 *	  Replacing index callbacks, and index insertions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/execnodes.h"
#include "utils/memutils.h"

#include "postgres/index_scan.h"
#include "postgres/index_wrap.h"
#include "storage/catalog.h"
#include "storage/virtual_tid.h"
#include "write/claim.h"
#include "write/settle.h"

typedef struct WrappedRoutine
{
	IndexAmRoutine routine; /* what the relcache entry points to */
	IndexAmRoutine own;
} WrappedRoutine;

static Oid same_key_relid = InvalidOid;
static ItemPointerData same_key_tid;

const IndexAmRoutine *
hm_index_routine(Relation index)
{
	return &((WrappedRoutine *) index->rd_indam)->own;
}

void
hm_note_same_key(Oid relid, ItemPointer tid)
{
	same_key_relid = relid;
	same_key_tid = *tid;
}

/*
 * MERGE, ON CONFLICT or an UPDATE is giving a row a key as it would on a heap.  Once the key is
 * settled, the index's own check is right.
 */
static bool
insert_new_key(Relation index, Datum *key, bool *isnull, ItemPointer tid, Relation rel,
			   IndexUniqueCheck check, IndexInfo *info)
{
	HeapTuple row = hm_row_at(rel, tid, NULL);
	CommandId cid = hm_own_command(row);
	bool speculative = check == UNIQUE_CHECK_PARTIAL;
	HmTable *table = hm_table_get(rel);
	HmClaim claim;
	bool unique;

	/* A speculative insertion was settled when it looked for a conflict. */
	if (!speculative)
		hm_settle_key(rel, key, cid);
	hm_claim_begin(&claim, rel, table);
	hm_claim_for_insertion(&claim, key, !speculative);
	unique = hm_index_routine(index)->aminsert(index, key, isnull, tid, rel, check, false, info);
	hm_claim_end(&claim);

	/* A speculative one can still fail on another index. */
	if (!speculative)
		hm_forget_past(table, key, NULL, row, cid);
	return unique;
}

/* The executor does so right after the insertion. */
static bool
will_check_exclusion(const IndexInfo *info, const bool *isnull)
{
	if (info == NULL || info->ii_ExclusionOps == NULL)
		return false;
	for (int i = 0; i < info->ii_NumIndexKeyAttrs; i++)
		if (isnull[i])
			return false;
	return true;
}

static bool
insert_entry(Relation index, Datum *values, bool *isnull, ItemPointer tid, Relation rel,
			 IndexUniqueCheck check, bool unchanged, IndexInfo *info)
{
	/* A record gets its index entries when it is folded. */
	hm_skip_exclusion_check(hm_tid_is_virtual(tid) && will_check_exclusion(info, isnull) ? index
																						 : NULL);
	if (hm_tid_is_virtual(tid))
		return true;

	if (index->rd_index->indisprimary &&
		(check == UNIQUE_CHECK_YES || check == UNIQUE_CHECK_PARTIAL) && hm_is_table(rel) &&
		hm_table_has_key(hm_table_get(rel)) &&
		!(same_key_relid == RelationGetRelid(rel) && ItemPointerEquals(&same_key_tid, tid)))
	{
		MemoryContext work =
			AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(work);
		bool unique = insert_new_key(index, values, isnull, tid, rel, check, info);

		MemoryContextSwitchTo(caller);
		MemoryContextDelete(work);
		return unique;
	}
	return hm_index_routine(index)->aminsert(index, values, isnull, tid, rel, check, unchanged,
											 info);
}

static void
wrap(Relation index)
{
	WrappedRoutine *wrapped = MemoryContextAlloc(index->rd_indexcxt, sizeof(WrappedRoutine));

	wrapped->own = wrapped->routine = *index->rd_indam;
	wrapped->routine.aminsert = insert_entry;
	hm_install_index_scan(&wrapped->routine);
	index->rd_indam = &wrapped->routine;
}

void
hm_wrap_indexes(Relation table)
{
	List *indexes = RelationGetIndexList(table);
	ListCell *cell;

	foreach (cell, indexes)
	{
		/* The lock on the table keeps an index that we can see from going away. */
		Relation index = RelationIdGetRelation(lfirst_oid(cell));

		if (index == NULL)
			continue;
		if (index->rd_indam->aminsert != insert_entry)
			wrap(index);
		RelationClose(index);
	}
	list_free(indexes);
}
