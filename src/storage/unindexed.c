/*
 * unindexed.c
 *	  Comparing the side tables with their indexes.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "storage/unindexed.h"
#include "util/tid_set.h"

/*
 * Does an index scan for the row's own values find it?  The other rows that the scan finds go into
 * 'met', so that a value shared by many rows is not looked up for each.
 */
static bool
is_indexed(HmSideTable side_table, Relation index, HeapTuple row, const Datum *values,
		   Snapshot snapshot, HmTidSet *met)
{
	int64 equal[INDEX_MAX_KEYS];
	int ncolumns = IndexRelationGetNumberOfKeyAttributes(index);
	bool found = false;
	HmSideScan scan;

	if (hm_page_has(hm_tid_set_page(met, ItemPointerGetBlockNumber(&row->t_self)),
					ItemPointerGetOffsetNumber(&row->t_self)))
		return true;
	for (int i = 0; i < ncolumns; i++)
		equal[i] = DatumGetInt64(values[index->rd_index->indkey.values[i] - 1]);
	hm_side_scan(&scan, side_table, snapshot, ncolumns, equal);
	while (hm_side_next(&scan))
		if (ItemPointerEquals(&scan.row->t_self, &row->t_self))
			found = true;
		else
			hm_tid_set_add(met, &scan.row->t_self);
	hm_side_end(&scan);
	return found;
}

/* Append one index's missing rows to 'found'.  'relids' is sorted. */
static List *
search_side_table(HmSideTable side_table, const Oid *relids, int nrelids, Snapshot snapshot,
				  List *found)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge unindexed", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmTidSet *met = hm_tid_set_create();
	Relation index;
	Relation rel = hm_side_open(side_table, AccessShareLock, &index);
	TableScanDesc scan = table_beginscan_strat(rel, snapshot, 0, NULL, true, false);
	HeapTuple row;

	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Datum values[HM_MAX_SIDE_COLUMNS];
		HmUnindexed *missing;
		bool isnull;
		Oid relid;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < Min(RelationGetDescr(rel)->natts, HM_MAX_SIDE_COLUMNS); i++)
			values[i] = heap_getattr(row, i + 1, RelationGetDescr(rel), &isnull);
		relid = hm_side_owner(side_table, values);
		if (bsearch(&relid, relids, nrelids, sizeof(Oid), oid_cmp) == NULL ||
			is_indexed(side_table, index, row, values, snapshot, met))
			continue;
		MemoryContextSwitchTo(caller);
		missing = palloc(sizeof(HmUnindexed));
		*missing = (HmUnindexed){relid, side_table, row->t_self};
		found = lappend(found, missing);
		MemoryContextSwitchTo(context);
	}
	table_endscan(scan);
	index_close(index, AccessShareLock);
	table_close(rel, NoLock);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return found;
}

List *
hm_find_unindexed(List *relids, Snapshot snapshot)
{
	Oid *sorted = palloc(list_length(relids) * sizeof(Oid));
	List *found = NIL;
	ListCell *cell;

	foreach (cell, relids)
		sorted[foreach_current_index(cell)] = lfirst_oid(cell);
	qsort(sorted, list_length(relids), sizeof(Oid), oid_cmp);
	for (HmSideTable side_table = 0; side_table < HM_NUM_SIDE_TABLES; side_table++)
	{
		bool unlogged = side_table == HM_UNLOGGED_MARKS || side_table == HM_UNLOGGED_FLOORS;

		if (hm_side_exists(side_table) && !(unlogged && RecoveryInProgress()))
			found = search_side_table(side_table, sorted, list_length(relids), snapshot, found);
	}
	return found;
}

void
hm_index_again(const HmUnindexed *row)
{
	ItemPointerData tid = row->tid;
	Relation index;
	Relation rel = hm_side_open(row->side_table, RowExclusiveLock, &index);
	HmSideScan scan;

	if (hm_side_fetch(&scan, row->side_table, SnapshotSelf, &tid))
	{
		Datum values[INDEX_MAX_KEYS];
		bool isnull[INDEX_MAX_KEYS];

		hm_side_index_values(index, scan.values, scan.isnull, values, isnull);
		index_insert(index, values, isnull, &tid, rel, UNIQUE_CHECK_NO, false, NULL);
	}
	hm_side_end(&scan);
	index_close(index, AccessShareLock);
	table_close(rel, NoLock);
}
