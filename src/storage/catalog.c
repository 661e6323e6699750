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

static const char *const names[HM_NUM_CATALOGS] = {
	[HM_GENERATIONS] = "generations", [HM_DELTA] = "delta", [HM_BLOCKS] = "blocks",
	[HM_COMMITS] = "commits",		  [HM_MARKS] = "marks", [HM_UNLOGGED_MARKS] = "unlogged_marks",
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
		char index_name[NAMEDATALEN];

		snprintf(index_name, sizeof(index_name), "%s_index", names[i]);
		heap_oids[i] = get_relname_relid(names[i], schema);
		index_oids[i] = get_relname_relid(index_name, schema);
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

static void
begin_scan(HmCatalogScan *scan, HmCatalog catalog, Snapshot snapshot, int nkeys, ScanKey keys)
{
	scan->rel = open_catalog(catalog, AccessShareLock);
	scan->scan = systable_beginscan(scan->rel, index_oids[catalog], true, snapshot, nkeys, keys);
	scan->row = NULL;
}

void
hm_catalog_scan(HmCatalogScan *scan, HmCatalog catalog, Snapshot snapshot, int nequal,
				const int64 *equal)
{
	ScanKeyData keys[3];

	Assert(nequal <= lengthof(keys));
	for (int i = 0; i < nequal; i++)
		ScanKeyInit(&keys[i], i + 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(equal[i]));
	begin_scan(scan, catalog, snapshot, nequal, keys);
}

void
hm_catalog_scan_range(HmCatalogScan *scan, HmCatalog catalog, Snapshot snapshot, int64 first,
					  int64 low, int64 high)
{
	ScanKeyData keys[3];

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(first));
	ScanKeyInit(&keys[1], 2, BTGreaterEqualStrategyNumber, F_INT8GE, Int64GetDatum(low));
	ScanKeyInit(&keys[2], 2, BTLessEqualStrategyNumber, F_INT8LE, Int64GetDatum(high));
	begin_scan(scan, catalog, snapshot, lengthof(keys), keys);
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
	scan->row = systable_getnext(scan->scan);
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
		systable_endscan(scan->scan);
	else if (scan->row != NULL)
		heap_freetuple(scan->row);
	table_close(scan->rel, NoLock);
}

ItemPointerData
hm_catalog_insert(HmCatalog catalog, Datum *values, bool *isnull, CommandId cid)
{
	bool none_null[HM_MAX_CATALOG_COLUMNS] = {0};
	Relation rel = open_catalog(catalog, RowExclusiveLock);
	Relation index = index_open(index_oids[catalog], RowExclusiveLock);
	HeapTuple row = heap_form_tuple(RelationGetDescr(rel), values, isnull ? isnull : none_null);
	ItemPointerData tid;

	/* These rows mean nothing in another database, so logical decoding is not given them. */
	heap_insert(rel, row, cid, HEAP_INSERT_NO_LOGICAL, NULL);
	tid = row->t_self;
	index_insert(index, values, none_null, &tid, rel, UNIQUE_CHECK_NO, false, NULL);

	heap_freetuple(row);
	index_close(index, NoLock);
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
