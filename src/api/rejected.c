/*
 * rejected.c
 *	  hudimerge.rejected() and hudimerge.clear_rejected()
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/named_table.h"
#include "storage/rejected.h"

/* The lock is on a sub-object of the table's row type, which PostgreSQL itself never locks. */
#define CLEARING_LOCK 1

static void
add_to_result(const HmRejection *rejection, void *arg)
{
	ReturnSetInfo *result = arg;
	Datum values[] = {TimestampTzGetDatum(rejection->at), rejection->record, rejection->sqlstate,
					  rejection->message};
	bool isnull[lengthof(values)] = {0};

	tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
}

PG_FUNCTION_INFO_V1(hm_sql_rejected);

Datum
hm_sql_rejected(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_owned_target(PG_GETARG_OID(0), AccessShareLock);

	InitMaterializedSRF(fcinfo, 0);
	hm_visit_rejected(RelationGetRelid(rel), GetActiveSnapshot(), add_to_result,
					  fcinfo->resultinfo);
	relation_close(rel, NoLock);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(hm_sql_clear_rejected);

/*
 * Calls take turns, under a lock that lets writers go on.  Above READ COMMITTED only what the
 * transaction's snapshot sees is deleted, so a record that rejected() did not show is not lost.
 */
Datum
hm_sql_clear_rejected(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_owned_target(PG_GETARG_OID(0), AccessShareLock);
	Snapshot snapshot;
	int64 count;

	if (!rel->rd_islocaltemp)
		PreventCommandIfReadOnly("clear_rejected()");
	LockDatabaseObject(TypeRelationId, rel->rd_rel->reltype, CLEARING_LOCK, ExclusiveLock);
	snapshot = hm_snapshot_with_own_writes(GetTransactionSnapshot());
	count = hm_clear_rejected(RelationGetRelid(rel), snapshot);
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
	relation_close(rel, NoLock);
	PG_RETURN_INT64(count);
}
