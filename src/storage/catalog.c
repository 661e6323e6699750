/*
 * catalog.c
 *	  Rows of the shared relations.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "storage/catalog.h"
#include "storage/leaves.h"

static const struct
{
	const char *heap;
	const char *index;
	int first_column; /* of those in the index, from 0 */
} catalogs[HM_NUM_CATALOGS] = {
	[HM_GENERATIONS] = {"generations", "generations_index"},
	[HM_DELTA] = {"delta", "delta_index"},
	[HM_BLOCKS] = {"blocks", "blocks_index"},
	[HM_COMMITS] = {"commits", "commits_index"},
	[HM_MARKS] = {"marks", "marks_index"},
	[HM_UNLOGGED_MARKS] = {"unlogged_marks", "unlogged_marks_index"},
	[HM_HISTORY] = {"history", "history_index"},
	[HM_MOMENTS] = {"moments", "moments_index"},
	[HM_MOMENTS_BY_XID] = {"moments", "moments_xid_index", 3},
};

static Oid heap_oids[HM_NUM_CATALOGS];
static Oid index_oids[HM_NUM_CATALOGS];
static bool oids_valid = false;
static uint64 invalidations = 0;

static void
forget_oids(Datum arg, Oid relid)
{
	for (int i = 0; i < HM_NUM_CATALOGS; i++)
		if (!OidIsValid(relid) || relid == heap_oids[i] || relid == index_oids[i])
		{
			oids_valid = false;
			invalidations++;
		}
}

void
hm_catalog_init(void)
{
	CacheRegisterRelcacheCallback(forget_oids, (Datum) 0);
}

/* Found through the access method, because a schema can be renamed and its name taken. */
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
hm_catalog_exists(void)
{
	Oid schema;

	if (oids_valid)
		return true;
	schema = extension_schema();
	for (int i = 0; i < HM_NUM_CATALOGS; i++)
	{
		heap_oids[i] = get_relname_relid(catalogs[i].heap, schema);
		index_oids[i] = get_relname_relid(catalogs[i].index, schema);
		if (!OidIsValid(heap_oids[i]) || !OidIsValid(index_oids[i]))
			return false;
	}
	oids_valid = true;
	return true;
}

static Relation
open_catalog(HmCatalog catalog, LOCKMODE mode)
{
	if (!hm_catalog_exists())
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("a relation of extension \"hudimerge\" is missing")));
	return table_open(heap_oids[catalog], mode);
}

uint64
hm_catalog_hold_tids(void)
{
	table_close(open_catalog(HM_DELTA, AccessShareLock), NoLock);
	table_close(open_catalog(HM_BLOCKS, AccessShareLock), NoLock);
	return invalidations;
}

bool
hm_catalog_may_have(HmCatalog catalog, int64 first_column)
{
	Relation rel = open_catalog(catalog, AccessShareLock);
	Relation index = index_open(index_oids[catalog], AccessShareLock);
	bool result = hm_leaves_may_have(rel, index, Int64GetDatum(first_column));

	index_close(index, AccessShareLock);
	table_close(rel, NoLock);
	return result;
}

/* 'range' is NULL, or the lowest and highest value of the column after the equal ones. */
static void
begin_scan(HmCatalogScan *scan, HmCatalog catalog, Snapshot snapshot, int nequal,
		   const int64 *equal, const int64 *range)
{
	AttrNumber column = catalogs[catalog].first_column + 1;
	ScanKeyData keys[4];
	int nkeys;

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
	scan->rel = open_catalog(catalog, AccessShareLock);
	scan->index = index_open(index_oids[catalog], AccessShareLock);
	scan->scan = systable_beginscan_ordered(scan->rel, scan->index, snapshot, nkeys, keys);
	scan->row = NULL;
}

void
hm_catalog_scan(HmCatalogScan *scan, HmCatalog catalog, Snapshot snapshot, int nequal,
				const int64 *equal)
{
	begin_scan(scan, catalog, snapshot, nequal, equal, NULL);
}

void
hm_catalog_scan_range(HmCatalogScan *scan, HmCatalog catalog, Snapshot snapshot, int nequal,
					  const int64 *equal, int64 low, int64 high)
{
	begin_scan(scan, catalog, snapshot, nequal, equal, (int64[]){low, high});
}

static bool
deform_row(HmCatalogScan *scan)
{
	if (scan->row == NULL)
		return false;
	if (RelationGetDescr(scan->rel)->natts > HM_MAX_CATALOG_COLUMNS)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("relation \"%s\" of extension \"hudimerge\" was altered",
							   RelationGetRelationName(scan->rel))));
	heap_deform_tuple(scan->row, RelationGetDescr(scan->rel), scan->values, scan->isnull);
	return true;
}

bool
hm_catalog_next(HmCatalogScan *scan)
{
	scan->row = systable_getnext_ordered(scan->scan, ForwardScanDirection);
	return deform_row(scan);
}

bool
hm_catalog_previous(HmCatalogScan *scan)
{
	scan->row = systable_getnext_ordered(scan->scan, BackwardScanDirection);
	return deform_row(scan);
}

bool
hm_catalog_fetch(HmCatalogScan *scan, HmCatalog catalog, Snapshot snapshot, ItemPointer tid)
{
	HeapTupleData row = {.t_self = *tid};
	Buffer buffer;

	scan->rel = open_catalog(catalog, AccessShareLock);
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
hm_catalog_end(HmCatalogScan *scan)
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

static bool none_null[HM_MAX_CATALOG_COLUMNS];

static void
index_row(HmCatalog catalog, Relation rel, Datum *values, ItemPointer tid)
{
	Relation index = index_open(index_oids[catalog], RowExclusiveLock);

	index_insert(index, values + catalogs[catalog].first_column, none_null, tid, rel,
				 UNIQUE_CHECK_NO, false, NULL);
	index_close(index, NoLock);
}

ItemPointerData
hm_catalog_insert(HmCatalog catalog, Datum *values, bool *isnull, CommandId cid)
{
	Relation rel = open_catalog(catalog, RowExclusiveLock);
	HeapTuple row = heap_form_tuple(RelationGetDescr(rel), values, isnull ? isnull : none_null);
	ItemPointerData tid;

	/* These rows mean nothing in another database, so logical decoding is not given them. */
	heap_insert(rel, row, cid, HEAP_INSERT_NO_LOGICAL, NULL);
	tid = row->t_self;
	index_row(catalog, rel, values, &tid);
	if (catalog == HM_MOMENTS)
		index_row(HM_MOMENTS_BY_XID, rel, values, &tid);

	heap_freetuple(row);
	table_close(rel, NoLock);
	return tid;
}

CommandId
hm_own_command(HeapTuple tuple)
{
	if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
		return InvalidCommandId;
	return HeapTupleHeaderGetCmin(tuple->t_data);
}

bool
hm_committed_since(HeapTuple tuple, Snapshot snapshot)
{
	TransactionId xmin = HeapTupleHeaderGetXmin(tuple->t_data);

	return !TransactionIdIsCurrentTransactionId(xmin) && XidInMVCCSnapshot(xmin, snapshot);
}

CommandId
hm_command_above(CommandId cid)
{
	while (GetCurrentCommandId(true) <= cid)
		CommandCounterIncrement();
	return GetCurrentCommandId(true);
}

void
hm_age_toast_of(HeapTuple version)
{
	if (HeapTupleHasExternal(version) && hm_own_command(version) != InvalidCommandId)
		CommandCounterIncrement();
}

void
hm_report_concurrent_update(void)
{
	ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access due to concurrent update")));
}

CommandId
hm_catalog_delete(HmCatalogScan *scan, CommandId cid)
{
	CommandId written_by = hm_own_command(scan->row);
	Relation rel = table_open(RelationGetRelid(scan->rel), RowExclusiveLock);
	TM_FailureData failure;

	if (written_by != InvalidCommandId && written_by >= cid)
		cid = hm_command_above(written_by);
	hm_age_toast_of(scan->row);
	if (heap_delete(rel, &scan->row->t_self, cid, InvalidSnapshot, true, &failure, false) != TM_Ok)
		hm_report_concurrent_update();
	table_close(rel, NoLock);
	return cid;
}

void
hm_catalog_delete_all(HmCatalogScan *scan, CommandId cid)
{
	while (hm_catalog_next(scan))
		hm_catalog_delete(scan, cid);
	hm_catalog_end(scan);
}

Snapshot
hm_snapshot_with_own_writes(Snapshot snapshot)
{
	PushCopiedSnapshot(snapshot);
	snapshot = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	snapshot->curcid = InvalidCommandId; /* the greatest command id */
	return snapshot;
}

Snapshot
hm_latest_snapshot(void)
{
	return hm_snapshot_with_own_writes(GetLatestSnapshot());
}
