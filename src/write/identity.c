/*
 * identity.c
 *	  Searching for ids among the merged rows and the heap's.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/tableam.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "read/probe.h"
#include "storage/columns.h"
#include "storage/side_table.h"
#include "table/cache.h"
#include "table/locks.h"
#include "table/xact.h"
#include "write/identity.h"
#include "write/settle.h"

static Form_pg_attribute
id_column(Relation rel)
{
	return TupleDescAttr(RelationGetDescr(rel), hm_table_get(rel)->identity_column - 1);
}

static Datum
id_of(Relation rel, Form_pg_attribute column, HeapTuple row)
{
	bool isnull;

	return heap_getattr(row, column->attnum, RelationGetDescr(rel), &isnull);
}

/*
 * Copies of the nearest merged row and the nearest heap row whose id compares so with this one.
 * They differ if records are pending: a heap row keeps its id in the index until it is
 * folded.
 */
static List *
first_rows(Relation rel, StrategyNumber strategy, Datum id)
{
	Relation index = index_open(hm_table_get(rel)->identity_index, AccessShareLock);
	Oid type = index->rd_opcintype[0];
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	Snapshot snapshot = hm_latest_snapshot();
	ScanDirection direction =
		strategy == BTLessEqualStrategyNumber ? BackwardScanDirection : ForwardScanDirection;
	List *rows = NIL;
	ScanKeyData key;

	ScanKeyInit(
		&key, 1, strategy,
		get_opcode(get_opfamily_member(index->rd_opfamily[0], type, type, (int16) strategy)), id);
	for (int merges = 1; merges >= 0; merges--)
	{
		IndexScanDesc scan = merges ? hm_index_beginscan(rel, index, snapshot, 1)
									: hm_base_index_scan(rel, index, snapshot, 1);

		index_rescan(scan, &key, 1, NULL, 0);
		if (index_getnext_slot(scan, direction, slot))
			rows = lappend(rows, ExecCopySlotHeapTuple(slot));
		ExecClearTuple(slot);
		index_endscan(scan);
	}
	UnregisterSnapshot(snapshot);
	ExecDropSingleTupleTableSlot(slot);
	index_close(index, NoLock);
	return rows;
}

/* The nearest id that a row has, from this one on, or else the end of the range */
static int64
next_taken_id(Relation rel, Datum id, bool descending)
{
	Form_pg_attribute column = id_column(rel);
	int64 nearest = descending ? PG_INT64_MIN : PG_INT64_MAX;
	ListCell *cell;

	foreach (
		cell,
		first_rows(rel, descending ? BTLessEqualStrategyNumber : BTGreaterEqualStrategyNumber, id))
	{
		int64 taken = hm_integer_of_datum(id_of(rel, column, lfirst(cell)), column->attlen);

		nearest = descending ? Max(nearest, taken) : Min(nearest, taken);
	}
	return nearest;
}

/*
 * One search finds the next id that is taken, and so answers for all of a command's ids on the way
 * there.  The command's second id shows whether the sequence counts down.
 */
bool
hm_generated_id_is_free(Relation rel, HeapTuple record, CommandId cid)
{
	HmFreeIds *ids = &hm_table_xact(RelationGetRelid(rel))->free_ids;
	Form_pg_attribute column = id_column(rel);
	Datum value = id_of(rel, column, record);
	int64 id = hm_integer_of_datum(value, column->attlen);
	bool has_last = ids->is_known && ids->cid == cid;

	if (!has_last || id <= Min(ids->last, ids->taken) || id >= Max(ids->last, ids->taken))
	{
		ids->is_known = false;
		if (!hm_try_to_defer_ids(RelationGetRelid(rel)))
			return false;
		hm_xact_flush(RelationGetRelid(rel));
		ids->taken = next_taken_id(rel, value, has_last && id < ids->last);
		ids->cid = cid;
		ids->is_known = true;
	}
	ids->last = id;
	return id != ids->taken;
}

void
hm_settle_id(Relation rel, Datum id, CommandId cid)
{
	HmTable *table = hm_table_get(rel);
	ListCell *cell;

	hm_xact_flush(table->relid);
	hm_enter_row_mode(hm_table_xact(table->relid), false);
	foreach (cell, first_rows(rel, BTEqualStrategyNumber, id))
	{
		Datum key[INDEX_MAX_KEYS];

		hm_key_extract(table->key, lfirst(cell), key);
		hm_settle_key(rel, key, cid);
	}
}

void
hm_make_way_for_id(Relation rel, HeapTuple row, bool is_generated, CommandId cid)
{
	if (!is_generated)
	{
		hm_wait_for_deferred_ids(RelationGetRelid(rel));
		hm_table_xact(RelationGetRelid(rel))->free_ids.is_known = false;
	}
	hm_settle_id(rel, id_of(rel, id_column(rel), row), cid);
}

bool
hm_have_same_id(Relation rel, HeapTuple a, HeapTuple b)
{
	Form_pg_attribute column = id_column(rel);

	return hm_integer_of_datum(id_of(rel, column, a), column->attlen) ==
		   hm_integer_of_datum(id_of(rel, column, b), column->attlen);
}

bool
hm_takes_another_id(Relation rel, HeapTuple old, HeapTuple row)
{
	return OidIsValid(hm_table_get(rel)->identity_index) && row != NULL &&
		   (old == NULL || !hm_have_same_id(rel, old, row));
}
