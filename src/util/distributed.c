/*
 * distributed.c
 *	  Reading pg_dist_partition and pg_dist_local_group.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_namespace.h"
#include "nodes/primnodes.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "util/distributed.h"

/* Has Citus a row for the table?  If so, and 'column' is not NULL, set it. */
static bool
look_up(Oid relid, AttrNumber *column)
{
	Oid catalog_id = get_relname_relid("pg_dist_partition", PG_CATALOG_NAMESPACE);
	Oid index;
	Relation catalog;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	if (!OidIsValid(catalog_id))
		return false;
	index = get_relname_relid("pg_dist_partition_logical_relid_index", PG_CATALOG_NAMESPACE);
	catalog = table_open(catalog_id, AccessShareLock);
	ScanKeyInit(&key, get_attnum(catalog_id, "logicalrelid"), BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, index, OidIsValid(index), NULL, 1, &key);
	row = systable_getnext(scan);
	if (row != NULL && column != NULL)
	{
		bool isnull;
		Datum var = heap_getattr(row, get_attnum(catalog_id, "partkey"), RelationGetDescr(catalog),
								 &isnull);

		if (!isnull)
			*column = castNode(Var, stringToNode(TextDatumGetCString(var)))->varattno;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return row != NULL;
}

bool
hm_is_distributed(Oid relid)
{
	return look_up(relid, NULL);
}

AttrNumber
hm_distribution_column(Oid relid)
{
	AttrNumber column = InvalidAttrNumber;

	(void) look_up(relid, &column);
	return column;
}

bool
hm_is_coordinator(void)
{
	Oid catalog_id = get_relname_relid("pg_dist_local_group", PG_CATALOG_NAMESPACE);
	bool is_coordinator;
	Relation catalog;
	SysScanDesc scan;
	HeapTuple row;
	bool isnull;

	if (!OidIsValid(catalog_id))
		return false;
	catalog = table_open(catalog_id, AccessShareLock);
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	row = systable_getnext(scan);
	is_coordinator =
		row != NULL && DatumGetInt32(heap_getattr(row, get_attnum(catalog_id, "groupid"),
												  RelationGetDescr(catalog), &isnull)) == 0;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return is_coordinator;
}
