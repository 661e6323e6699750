/*
 * missing.c
 *	  Keeping a stored value missing, or not missing, when the way to tell changes.
 *
 * A row has no mark for a column that is as missing as it looks.  A new default changes how it
 * looks under ignore_defaults, and so does a new name under missing_column.  The record is the same
 * as it was, so its marks have to make up the difference.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "ddl/ddl.h"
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
			ddl->judged_before = lappend(ddl->judged_before, table);
		relation_close(rel, NoLock);
	}
}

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

/* The column has come to look the opposite of how it did. */
static List *
make_up_for_looks(List *marks, AttrNumber attnum, bool looks_missing_now)
{
	HmMark *mark;
	ListCell *cell;

	foreach (cell, marks)
	{
		mark = lfirst(cell);
		if (mark->kind == HM_MARK_TOMBSTONE || mark->attnum != attnum)
			continue;

		/* A version holds whatever the looks.  The other kinds said that they were false. */
		return mark->kind == HM_MARK_VERSION ? marks : list_delete_cell(marks, cell);
	}

	mark = palloc0(sizeof(HmMark));
	mark->kind = looks_missing_now ? HM_MARK_PRESENT : HM_MARK_MISSING;
	mark->attnum = attnum;
	return lappend(marks, mark);
}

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
			marks = make_up_for_looks(marks, attnum, bms_is_member(attnum, does));
	hm_marks_set(now->store, key, marks, GetCurrentCommandId(true));
}

/* Can both read the same tuples, and do they mean the same by missing? */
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

static void
correct_rows(Relation rel, const HmTable *before, const HmTable *now)
{
	MemoryContext per_row =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge row", ALLOCSET_DEFAULT_SIZES);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);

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

	foreach (cell, ddl->judged_before)
	{
		const HmTable *before = lfirst(cell);
		const HmTable *now;
		Relation rel;

		if (!hm_uses_access_method(before->relid))
			continue;
		rel = relation_open(before->relid, NoLock);

		/* A domain's default is no part of the table's own definition. */
		hm_table_invalidate(rel);
		now = hm_table_get(rel);
		if (hm_table_has_key(now) && are_comparable(before->rule, now->rule))
			correct_rows(rel, before, now);
		relation_close(rel, NoLock);
	}
}
