/*
 * keep_missing.c
 *	  Keeping the missing columns of stored rows the same when a default or a name changes.
 *
 * Whether a stored column is missing is normally read from the row itself, and a mark is stored
 * only where that would give the wrong answer.  A new default changes the answer under
 * ignore_defaults, and so does a new column name under missing_column.  The records that made the
 * row have not changed, so marks are added or removed to compensate.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "ddl/ddl.h"
#include "ddl/fold.h"
#include "ddl/keep_missing.h"
#include "ddl/tables.h"
#include "storage/marks.h"
#include "table/cache.h"

void
hm_remember_missing(HmDdl *ddl, List *relids, bool renaming)
{
	ListCell *cell;

	foreach (cell, relids)
	{
		Relation rel;
		HmTable *table;

		if (!hm_uses_access_method(lfirst_oid(cell)))
			continue;
		rel = relation_open(lfirst_oid(cell), NoLock);
		table = RELATION_IS_OTHER_TEMP(rel) ? NULL : hm_table_get(rel);
		if (table != NULL && hm_table_has_key(table) && hm_merger_keeps_versions(table->merger) &&
			(renaming ? table->rule->missing_column != InvalidAttrNumber
					  : table->rule->partial_update == HM_PARTIAL_IGNORE_DEFAULTS))
		{
			hm_fold_tables(list_make1_oid(table->relid), HM_INTO_HEAP);
			ddl->missing_before = lappend(ddl->missing_before, table);
		}
		relation_close(rel, NoLock);
	}
}

/* The columns that count as missing under this definition, judging by the row alone. */
static Bitmapset *
looks_missing(const HmTable *table, HeapTuple row)
{
	List *marks = hm_marks_of_whole_row(table->merger, row);
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach (cell, marks)
		columns = bms_add_member(columns, ((HmMark *) lfirst(cell))->attnum);
	return columns;
}

/* Adjust a key's marks for a column of which the row alone now says the opposite of before. */
static List *
compensate_mark(List *marks, AttrNumber attnum, bool looks_missing_now)
{
	HmMark *mark;
	ListCell *cell;

	foreach (cell, marks)
	{
		mark = lfirst(cell);
		if (mark->kind == HM_MARK_TOMBSTONE || mark->attnum != attnum)
			continue;

		/*
		 * A version mark is valid whatever the row says.  The other kinds were there to contradict
		 * the row, which now gives the right answer by itself.
		 */
		return mark->kind == HM_MARK_VERSION ? marks : list_delete_cell(marks, cell);
	}

	mark = palloc0(sizeof(HmMark));
	mark->kind = looks_missing_now ? HM_MARK_PRESENT : HM_MARK_MISSING;
	mark->attnum = attnum;
	return lappend(marks, mark);
}

/* Rewrite a row's marks if the two definitions disagree on which of its columns are missing. */
static void
correct_row(const HmTable *before, const HmTable *now, HeapTuple row)
{
	Bitmapset *did = looks_missing(before, row);
	Bitmapset *does = looks_missing(now, row);
	Datum key[INDEX_MAX_KEYS] = {0};
	List *marks;

	if (bms_equal(did, does))
		return;
	hm_key_extract(now->key, row, key);
	marks = hm_marks_get(now->store, key, SnapshotSelf);
	for (AttrNumber attnum = 1; attnum <= before->rule->desc->natts; attnum++)
		if (bms_is_member(attnum, did) != bms_is_member(attnum, does) &&
			!TupleDescAttr(now->rule->desc, attnum - 1)->attisdropped)
			marks = compensate_mark(marks, attnum, bms_is_member(attnum, does));
	hm_marks_set(now->store, key, marks, GetCurrentCommandId(true));
}

/* Can both rules read the same tuples, and do they tell a missing column in the same way? */
static bool
are_comparable(const HmRule *before, const HmRule *now)
{
	if (before->partial_update != now->partial_update ||
		before->missing_column != now->missing_column || before->mode != now->mode)
		return false;
	for (int i = 0; i < before->desc->natts; i++)
		if (!TupleDescAttr(now->desc, i)->attisdropped &&
			TupleDescAttr(now->desc, i)->atttypid != TupleDescAttr(before->desc, i)->atttypid)
			return false;
	return true;
}

/* Correct every row, under the latest snapshot.  The caller's lock keeps writers out. */
static void
correct_rows(Relation rel, const HmTable *before, const HmTable *now)
{
	MemoryContext per_row =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge row", ALLOCSET_DEFAULT_SIZES);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);

	Assert(before->relid == now->relid);

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(per_row);

		CHECK_FOR_INTERRUPTS();
		correct_row(before, now, ExecCopySlotHeapTuple(slot));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_row);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	UnregisterSnapshot(snapshot);
	MemoryContextDelete(per_row);
}

void
hm_keep_missing(HmDdl *ddl)
{
	ListCell *cell;

	foreach (cell, ddl->missing_before)
	{
		const HmTable *before = lfirst(cell);
		const HmTable *now;
		Relation rel;

		if (!hm_uses_access_method(before->relid))
			continue;
		rel = relation_open(before->relid, NoLock);

		/* A change to a domain's default does not invalidate the table, so do it here. */
		hm_table_invalidate(rel);
		now = hm_table_get(rel);
		if (hm_table_has_key(now) && are_comparable(before->rule, now->rule))
			correct_rows(rel, before, now);
		relation_close(rel, NoLock);
	}
}
