/*
 * repair.c
 *	  hudimerge.repair()
 */
#include "postgres.h"

#include "access/table.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "api/named_table.h"
#include "citus/forward.h"
#include "compact/repair.h"
#include "storage/unindexed.h"
#include "table/cache.h"

static void
put_row(Oid relid, const char *key, const char *action, void *arg)
{
	ReturnSetInfo *result = arg;

	tuplestore_putvalues(result->setResult, result->setDesc,
						 (Datum[]){ObjectIdGetDatum(relid),
								   key != NULL ? CStringGetTextDatum(key) : (Datum) 0,
								   CStringGetTextDatum(action)},
						 (bool[]){false, key == NULL, false});
}

PG_FUNCTION_INFO_V1(hm_sql_repair);

/* Repair each leaf under AccessExclusiveLock, and return a row for each thing that was done. */
Datum
hm_sql_repair(PG_FUNCTION_ARGS)
{
	List *relids = NIL;
	Snapshot snapshot;
	List *unindexed;
	List *leaves;
	Relation rel;
	ListCell *cell;

	PreventCommandIfReadOnly("repair()");
	rel = hm_open_owned_table(PG_GETARG_OID(0), AccessExclusiveLock);
	if (hm_is_sharded(RelationGetRelid(rel)))
		return hm_forward(fcinfo, rel);
	InitMaterializedSRF(fcinfo, 0);
	leaves = hm_open_leaves(rel, AccessExclusiveLock);
	foreach (cell, leaves)
		relids = lappend_oid(relids, RelationGetRelid((Relation) lfirst(cell)));

	snapshot = hm_latest_snapshot();
	unindexed = hm_find_unindexed(relids, snapshot);
	UnregisterSnapshot(snapshot);
	foreach (cell, leaves)
		if (hm_table_has_key(hm_table_get(lfirst(cell))))
			hm_repair(lfirst(cell), unindexed, put_row, fcinfo->resultinfo);
	hm_close_leaves(leaves);
	table_close(rel, NoLock);
	return (Datum) 0;
}
