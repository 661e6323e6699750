/*
 * index_wrap.c
 *	  Replacing index callbacks, and index insertions.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/xact.h"
#include "nodes/execnodes.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "am/index_scan.h"
#include "am/index_wrap.h"
#include "am/wrapped_index.h"
#include "read/serializable.h"
#include "storage/side_table.h"
#include "storage/virtual_tid.h"
#include "table/cache.h"
#include "table/key_index.h"
#include "table/xact.h"
#include "util/relation.h"
#include "write/claim.h"
#include "write/settle.h"

/*
 * Insert the entry into every ready copy of the primary key; REINDEX CONCURRENTLY makes a second.
 * Others may search any copy, so all must have it before the caller releases the key's insertion
 * lock.  Returns false on a possible conflict under UNIQUE_CHECK_PARTIAL.
 */
static bool
enter_key(Relation rel, const HmTable *table, Datum *values, bool *isnull, ItemPointer tid,
		  IndexUniqueCheck check)
{
	bool unique = true;
	ListCell *cell;

	foreach (cell, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		/* btinsert() has no use for the IndexInfo. */
		if (index->rd_index->indisready && hm_index_is_key(table, index))
			unique &= btinsert(index, values, isnull, tid, rel, check, false, NULL);
		index_close(index, NoLock);
	}
	return unique;
}

/*
 * Index a row to which MERGE, ON CONFLICT or UPDATE has given a new key.  The key's pending records
 * are folded first, so that the btree's own uniqueness check gives the right answer.  May wait for
 * the key's writers, and raise a unique violation.  Returns what aminsert does.
 */
static bool
insert_new_key(Relation rel, Datum *key, bool *isnull, ItemPointer tid, IndexUniqueCheck check)
{
	HeapTuple row = hm_row_at(rel, tid, NULL);
	CommandId cid = hm_own_command(row);
	bool speculative = HeapTupleHeaderIsSpeculative(row->t_data);
	bool is_arbiter = speculative && check == UNIQUE_CHECK_PARTIAL;
	HmTable *table = hm_table_get(rel);
	HmClaim claim;
	bool unique;

	/* The key was settled when the statement looked for a conflict on it. */
	if (!is_arbiter)
		hm_settle_key(rel, key, cid);
	hm_claim_begin(&claim, rel, table);
	hm_claim_for_insertion(&claim, key, !is_arbiter);
	/*
	 * As on a heap, one who read that the key was free gets a serialization failure, not a
	 * duplicate.
	 */
	hm_note_write_of_key(rel, table, key);
	unique = enter_key(rel, table, key, isnull, tid, check);
	hm_claim_end(&claim);
	hm_table_xact(table->relid)->in_hand = (HmRowInHand){.version = *tid, .entered = true};

	/* A speculative insertion can still fail on another index. */
	if (!speculative)
		hm_forget_past(rel, key, NULL, row, cid);
	return unique;
}

/* Will the executor check an exclusion constraint right after inserting this entry? */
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

/*
 * aminsert.  Skips records, treats new keys in the primary key specially, and passes any other
 * entry to the index's own aminsert.
 */
static bool
insert_entry(Relation index, Datum *values, bool *isnull, ItemPointer tid, Relation rel,
			 IndexUniqueCheck check, bool unchanged, IndexInfo *info)
{
	/* A record gets its index entries when it is folded. */
	if (hm_tid_is_virtual(tid))
	{
		if (will_check_exclusion(info, isnull))
			hm_table_xact(RelationGetRelid(rel))->in_hand.checked_index = index;
		return true;
	}

	if ((check == UNIQUE_CHECK_YES || check == UNIQUE_CHECK_PARTIAL) && hm_is_table(rel) &&
		hm_index_is_key(hm_table_get(rel), index))
	{
		HmRowInHand *in_hand = &hm_table_xact(RelationGetRelid(rel))->in_hand;
		MemoryContext work;
		MemoryContext caller;
		bool unique;

		if (ItemPointerIsValid(&in_hand->version) && ItemPointerEquals(&in_hand->version, tid))
			return in_hand->entered ||
				   btinsert(index, values, isnull, tid, rel, check, unchanged, info);

		work = AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
		caller = MemoryContextSwitchTo(work);
		unique = insert_new_key(rel, values, isnull, tid, check);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(work);
		return unique;
	}
	return hm_index_routine(index)->aminsert(index, values, isnull, tid, rel, check, unchanged,
											 info);
}

/* Give an index's relcache entry a copy of its routine with our callbacks, unless it has one. */
static void
wrap(Oid relid)
{
	Relation index = RelationIdGetRelation(relid);
	HmWrappedRoutine *wrapped;

	if (index == NULL)
		return;
	if (index->rd_indam->aminsert != insert_entry)
	{
		wrapped = MemoryContextAlloc(index->rd_indexcxt, sizeof(HmWrappedRoutine));
		wrapped->own = wrapped->routine = *index->rd_indam;
		wrapped->routine.aminsert = insert_entry;
		hm_install_index_scan(&wrapped->routine);
		index->rd_indam = &wrapped->routine;
	}
	RelationClose(index);
}

void
hm_wrap_indexes(Relation table)
{
	/* The lock on the table keeps an index that the relcache lists from going away. */
	List *indexes = RelationGetIndexList(table);
	ListCell *cell;

	foreach (cell, indexes)
		wrap(lfirst_oid(cell));
	list_free(indexes);
}

void
hm_wrap_indexes_to_write(Relation table)
{
	ListCell *cell;

	hm_wrap_indexes(table);

	/* The statement may have opened one before a concurrent drop took it off the list. */
	foreach (cell, hm_table_get(table)->dying_indexes)
		if (hm_holds_relation_lock(lfirst_oid(cell), RowExclusiveLock))
			wrap(lfirst_oid(cell));
}
