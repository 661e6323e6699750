/*
 * side_table.c
 *	  Rows of the side tables.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/relscan.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "storage/leaves.h"
#include "storage/side_table.h"
#include "util/invalidation.h"

/* Columns of "delta" and "blocks", from 0, as delta_row.h and old_run.c have them */
#define DELTA_TAG 1
#define BLOCKS_STORE 2

static const struct
{
	const char *heap;
	int first_column; /* of those in the index, from 0 */
	int ncolumns;
} side_tables[HM_NUM_SIDE_TABLES] = {
	[HM_GENERATIONS] = {"generations", 0, 1},
	[HM_DELTA] = {"delta", 0, 2},
	[HM_BLOCKS] = {"blocks", 0, 2},
	[HM_COMMITS] = {"commits", 0, 3},
	[HM_MARKS] = {"marks", 0, 2},
	[HM_UNLOGGED_MARKS] = {"unlogged_marks", 0, 2},
	[HM_HISTORY] = {"history", 0, 3},
	[HM_HISTORY_LOG] = {"moments", 0, 3},
	[HM_HISTORY_LOG_BY_XID] = {"moments", 3, 1},
	[HM_FLOORS] = {"floors", 0, 2},
	[HM_UNLOGGED_FLOORS] = {"unlogged_floors", 0, 2},
	[HM_HISTORY_BY_KEY] = {"history", 3, 1},
	[HM_REJECTIONS] = {"rejections", 0, 2},
};

static Oid heap_oids[HM_NUM_SIDE_TABLES];
static Oid index_oids[HM_NUM_SIDE_TABLES]; /* for scans; invalid until one needs it */
static bool oids_valid = false;
static HmSideWriteCallback write_callback;
static uint64 invalidations = 0;

/* Relcache callback.  It also counts invalidations, so that others can tell that one came. */
static void
forget_oids(Datum arg, Oid relid)
{
	for (int i = 0; i < HM_NUM_SIDE_TABLES; i++)
		if (!OidIsValid(relid) || relid == heap_oids[i] || relid == index_oids[i])
		{
			oids_valid = false;
			index_oids[i] = InvalidOid;
			invalidations++;
		}
}

void
hm_side_tables_init(HmSideWriteCallback on_write)
{
	write_callback = on_write;
	hm_on_relcache_invalidation(forget_oids);
}

const char *
hm_side_name(HmSideTable side_table)
{
	return side_tables[side_table].heap;
}

/*
 * The extension's schema, or InvalidOid.  It is found through the access method, because a schema
 * can be renamed and its name taken.
 */
static Oid
extension_schema(void)
{
	HeapTuple am = SearchSysCache1(AMNAME, CStringGetDatum("hudimerge"));
	Oid schema;

	if (!HeapTupleIsValid(am))
		return InvalidOid;
	schema = get_func_namespace(((Form_pg_am) GETSTRUCT(am))->amhandler);
	ReleaseSysCache(am);
	return schema;
}

bool
hm_side_tables_exist(void)
{
	Oid schema;

	if (oids_valid)
		return true;
	schema = extension_schema();
	for (int i = 0; i < HM_NUM_SIDE_TABLES; i++)
	{
		heap_oids[i] = get_relname_relid(side_tables[i].heap, schema);
		if (!OidIsValid(heap_oids[i]) && i < HM_FLOORS)
			return false;
	}
	oids_valid = true;
	return true;
}

bool
hm_side_exists(HmSideTable side_table)
{
	if (!hm_side_tables_exist())
		return false;

	/* That index was added by the same update as the floors. */
	if (side_table == HM_HISTORY_BY_KEY)
		side_table = HM_FLOORS;

	/* No invalidation tells us that the update has created the table, so look for it again. */
	if (!OidIsValid(heap_oids[side_table]))
		heap_oids[side_table] = get_relname_relid(side_tables[side_table].heap, extension_schema());
	return OidIsValid(heap_oids[side_table]);
}

void
hm_side_require(HmSideTable side_table, const char *feature)
{
	if (!hm_side_exists(side_table))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("%s needs version 1.1 of extension \"hudimerge\"", feature),
						errhint("Run ALTER EXTENSION hudimerge UPDATE.")));
}

static Relation
open_side_table(HmSideTable side_table, LOCKMODE mode)
{
	if (!hm_side_exists(side_table))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("a relation of extension \"hudimerge\" is missing")));
	return table_open(heap_oids[side_table], mode);
}

bool
hm_is_side_table(Oid relid)
{
	for (HmSideTable i = 0; i < HM_NUM_SIDE_TABLES; i++)
		if (hm_side_exists(i) && heap_oids[i] == relid)
			return true;
	return false;
}

void
hm_report_foreign_index(Oid relid)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("relation \"%s\" of extension \"hudimerge\" can have only plain indexes",
						   get_rel_name(relid)),
					errdetail("They must be non-unique btrees on columns, with no predicate.")));
}

/* Can the index be maintained without the executor: a non-unique, whole-table btree on columns? */
static bool
is_plain(Relation index)
{
	return index->rd_rel->relam == BTREE_AM_OID && !index->rd_index->indisunique &&
		   heap_attisnull(index->rd_indextuple, Anum_pg_index_indexprs, NULL) &&
		   heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL);
}

/* Is the index valid, plain, and on exactly the columns that scans use, in ascending order? */
static bool
serves_scans(HmSideTable side_table, Relation index)
{
	if (!index->rd_index->indisvalid ||
		index->rd_index->indnkeyatts != side_tables[side_table].ncolumns || !is_plain(index))
		return false;
	for (int i = 0; i < side_tables[side_table].ncolumns; i++)
		if (index->rd_index->indkey.values[i] != side_tables[side_table].first_column + i + 1 ||
			index->rd_indoption[i] != 0)
			return false;
	return true;
}

/*
 * Lock and open the index that scans use.  The caller has locked 'rel'.
 *
 * The index is recognized by its columns, because REINDEX CONCURRENTLY changes its OID.  On a
 * standby the lock on 'rel' does not keep an index from being dropped, so a search that fails is
 * repeated if an invalidation arrived meanwhile.
 */
static Relation
open_scan_index(HmSideTable side_table, Relation rel)
{
	Relation index = NULL;
	uint64 began_at;

	if (OidIsValid(index_oids[side_table]))
	{
		/* Taking the lock processes invalidations, which may clear the cached OID. */
		LockRelationOid(index_oids[side_table], AccessShareLock);
		if (OidIsValid(index_oids[side_table]))
			return index_open(index_oids[side_table], NoLock);
	}
	do
	{
		List *indexes;
		ListCell *cell;

		began_at = invalidations;
		indexes = RelationGetIndexList(rel);
		foreach (cell, indexes)
		{
			index = try_relation_open(lfirst_oid(cell), AccessShareLock);
			if (index != NULL && serves_scans(side_table, index))
				break;
			if (index != NULL)
				index_close(index, AccessShareLock);
			index = NULL;
		}
		list_free(indexes);
		if (index == NULL)
			AcceptInvalidationMessages();
	} while (index == NULL && began_at != invalidations);

	if (index == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("relation \"%s\" of extension \"hudimerge\" has no valid index",
							   RelationGetRelationName(rel))));
	index_oids[side_table] = began_at == invalidations ? RelationGetRelid(index) : InvalidOid;
	return index;
}

Relation
hm_side_open(HmSideTable side_table, LOCKMODE mode, Relation *index)
{
	Relation rel = open_side_table(side_table, mode);

	*index = open_scan_index(side_table, rel);
	return rel;
}

Relation
hm_side_open_heap(HmSideTable side_table)
{
	return open_side_table(side_table, AccessShareLock);
}

uint64
hm_side_hold_tids(void)
{
	table_close(open_side_table(HM_DELTA, AccessShareLock), NoLock);
	table_close(open_side_table(HM_BLOCKS, AccessShareLock), NoLock);
	return invalidations;
}

bool
hm_side_may_have(HmSideTable side_table, int64 first_column)
{
	Relation index;
	Relation rel = hm_side_open(side_table, AccessShareLock, &index);
	bool result = hm_leaves_may_have(rel, index, Int64GetDatum(first_column));

	index_close(index, AccessShareLock);
	table_close(rel, NoLock);
	return result;
}

/* 'range' is NULL, or the lowest and highest value of the column after the equal ones. */
static void
begin_scan(HmSideScan *scan, HmSideTable side_table, Snapshot snapshot, int nequal,
		   const int64 *equal, const int64 *range)
{
	AttrNumber column = side_tables[side_table].first_column + 1;
	ScanKeyData keys[4];
	int nkeys;

	Assert(nequal + (range != NULL ? 1 : 0) <= side_tables[side_table].ncolumns);
	Assert(nequal + (range != NULL ? 2 : 0) <= lengthof(keys));
	for (nkeys = 0; nkeys < nequal; nkeys++)
		ScanKeyInit(&keys[nkeys], column++, BTEqualStrategyNumber, F_INT8EQ,
					Int64GetDatum(equal[nkeys]));
	if (range != NULL)
	{
		ScanKeyInit(&keys[nkeys++], column, BTGreaterEqualStrategyNumber, F_INT8GE,
					Int64GetDatum(range[0]));
		ScanKeyInit(&keys[nkeys++], column, BTLessEqualStrategyNumber, F_INT8LE,
					Int64GetDatum(range[1]));
	}
	scan->side_table = side_table;
	scan->rel = hm_side_open(side_table, AccessShareLock, &scan->index);

	/*
	 * Predicate locks here would make transactions on unrelated keys and tables conflict, and are
	 * not needed: see read/serializable.h.  A scan takes none unless its snapshot is an MVCC one.
	 * Reading history does take them, as nothing else orders that read among the writes.
	 */
	scan->filter = NULL;
	if (IsolationIsSerializable() && IsMVCCSnapshot(snapshot) && side_table < HM_HISTORY)
	{
		scan->filter = snapshot;
		InitNonVacuumableSnapshot(scan->not_yet_dead, GlobalVisTestFor(scan->rel));
		snapshot = &scan->not_yet_dead;
	}
	scan->scan = systable_beginscan_ordered(scan->rel, scan->index, snapshot, nkeys, keys);
	scan->row = NULL;
}

void
hm_side_scan(HmSideScan *scan, HmSideTable side_table, Snapshot snapshot, int nequal,
			 const int64 *equal)
{
	begin_scan(scan, side_table, snapshot, nequal, equal, NULL);
}

void
hm_side_scan_range(HmSideScan *scan, HmSideTable side_table, Snapshot snapshot, int nequal,
				   const int64 *equal, int64 low, int64 high)
{
	begin_scan(scan, side_table, snapshot, nequal, equal, (int64[]){low, high});
}

void
hm_side_rescan_range(HmSideScan *scan, int64 low, int64 high)
{
	IndexScanDesc index_scan = scan->scan->iscan;
	int nkeys = index_scan->numberOfKeys;
	ScanKeyData keys[4];

	memcpy(keys, index_scan->keyData, nkeys * sizeof(ScanKeyData));
	keys[nkeys - 2].sk_argument = Int64GetDatum(low);
	keys[nkeys - 1].sk_argument = Int64GetDatum(high);
	index_rescan(index_scan, keys, nkeys, NULL, 0);
}

/* Split the current row into the scan's 'values' and 'isnull'.  Returns false if there is none. */
static bool
deform_row(HmSideScan *scan)
{
	if (scan->row == NULL)
		return false;
	if (RelationGetDescr(scan->rel)->natts > HM_MAX_SIDE_COLUMNS)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("relation \"%s\" of extension \"hudimerge\" was altered",
							   RelationGetRelationName(scan->rel))));
	heap_deform_tuple(scan->row, RelationGetDescr(scan->rel), scan->values, scan->isnull);
	return true;
}

static bool
step(HmSideScan *scan, ScanDirection direction)
{
	do
		scan->row = systable_getnext_ordered(scan->scan, direction);
	while (scan->row != NULL && scan->filter != NULL &&
		   !table_tuple_satisfies_snapshot(scan->rel, scan->scan->slot, scan->filter));
	return deform_row(scan);
}

bool
hm_side_next(HmSideScan *scan)
{
	return step(scan, ForwardScanDirection);
}

bool
hm_side_previous(HmSideScan *scan)
{
	return step(scan, BackwardScanDirection);
}

bool
hm_side_fetch(HmSideScan *scan, HmSideTable side_table, Snapshot snapshot, ItemPointer tid)
{
	HeapTupleData row = {.t_self = *tid};
	Buffer buffer;

	scan->side_table = side_table;
	scan->rel = open_side_table(side_table, AccessShareLock);
	scan->scan = NULL;
	scan->row = NULL;
	if (ItemPointerIsValid(tid) &&
		ItemPointerGetBlockNumber(tid) < RelationGetNumberOfBlocks(scan->rel) &&
		heap_fetch(scan->rel, snapshot, &row, &buffer, false))
	{
		scan->row = heap_copytuple(&row);
		ReleaseBuffer(buffer);
	}
	return deform_row(scan);
}

void
hm_side_end(HmSideScan *scan)
{
	if (scan->scan != NULL)
	{
		systable_endscan_ordered(scan->scan);
		index_close(scan->index, AccessShareLock);
	}
	else if (scan->row != NULL)
		heap_freetuple(scan->row);
	table_close(scan->rel, NoLock);
}

bool
hm_side_any(HmSideScan *scan)
{
	bool found = hm_side_next(scan);

	hm_side_end(scan);
	return found;
}

Oid
hm_side_owner(HmSideTable side_table, const Datum *values)
{
	uint64 id = (uint64) DatumGetInt64(values[side_table == HM_BLOCKS ? BLOCKS_STORE : 0]);
	bool is_store_id =
		side_table == HM_DELTA || side_table == HM_BLOCKS || side_table == HM_COMMITS;

	return (Oid) (is_store_id ? id >> 32 : id);
}

void
hm_side_report_directory_change(Oid relid, CommandId cid)
{
	write_callback(relid, cid, true);
}

/*
 * Tell the callback of a row of the delta or the marks.  Tables with unlogged marks have no delta,
 * and so nothing cached.
 */
static void
report_write(HmSideTable side_table, const Datum *values, CommandId cid)
{
	int64 tag = side_table == HM_DELTA ? DatumGetInt64(values[DELTA_TAG]) : -1;

	if (tag >= 0 || side_table == HM_MARKS)
		write_callback(hm_side_owner(side_table, values), cid, tag >= 0 && tag < HM_LOOSE_TAG);
}

static bool none_null[HM_MAX_SIDE_COLUMNS];

Relation
hm_side_open_to_write(HmSideTable side_table, List **indexes)
{
	Relation rel = open_side_table(side_table, RowExclusiveLock);
	List *relids = RelationGetIndexList(rel);
	ListCell *cell;

	*indexes = NIL;
	foreach (cell, relids)
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		if (!index->rd_index->indisready)
			index_close(index, NoLock);
		else if (is_plain(index))
			*indexes = lappend(*indexes, index);
		else
			hm_report_foreign_index(RelationGetRelid(rel));
	}
	list_free(relids);
	return rel;
}

void
hm_side_index_values(Relation index, const Datum *values, const bool *isnull, Datum *index_values,
					 bool *index_isnull)
{
	for (int i = 0; i < IndexRelationGetNumberOfAttributes(index); i++)
	{
		index_values[i] = values[index->rd_index->indkey.values[i] - 1];
		index_isnull[i] = isnull[index->rd_index->indkey.values[i] - 1];
	}
}

ItemPointerData
hm_side_insert(HmSideTable side_table, Datum *values, bool *isnull, CommandId cid)
{
	List *indexes;
	Relation rel = hm_side_open_to_write(side_table, &indexes);
	ItemPointerData tid;
	HeapTuple row;
	ListCell *cell;

	isnull = isnull != NULL ? isnull : none_null;
	row = heap_form_tuple(RelationGetDescr(rel), values, isnull);

	/* These rows mean nothing in another database, so logical decoding is not given them. */
	heap_insert(rel, row, cid, HEAP_INSERT_NO_LOGICAL, NULL);
	report_write(side_table, values, cid);
	tid = row->t_self;
	foreach (cell, indexes)
	{
		Datum index_values[INDEX_MAX_KEYS];
		bool index_isnull[INDEX_MAX_KEYS];

		hm_side_index_values(lfirst(cell), values, isnull, index_values, index_isnull);
		index_insert(lfirst(cell), index_values, index_isnull, &tid, rel, UNIQUE_CHECK_NO, false,
					 NULL);
		index_close(lfirst(cell), NoLock);
	}
	list_free(indexes);
	heap_freetuple(row);
	table_close(rel, NoLock);
	return tid;
}

CommandId
hm_side_delete(HmSideScan *scan, CommandId cid)
{
	CommandId written_by = hm_own_command(scan->row);
	Relation rel = table_open(RelationGetRelid(scan->rel), RowExclusiveLock);
	TM_FailureData failure;

	Assert(scan->row != NULL);
	if (written_by != InvalidCommandId && written_by >= cid)
		cid = hm_command_above(written_by);
	report_write(scan->side_table, scan->values, cid);
	hm_age_toast_of(scan->row);
	if (heap_delete(rel, &scan->row->t_self, cid, InvalidSnapshot, true, &failure, false) != TM_Ok)
		hm_report_concurrent_update();
	table_close(rel, NoLock);
	return cid;
}

void
hm_side_delete_all(HmSideScan *scan, CommandId cid)
{
	while (hm_side_next(scan))
		hm_side_delete(scan, cid);
	hm_side_end(scan);
}
