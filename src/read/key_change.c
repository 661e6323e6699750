/*
 * key_change.c
 *	  Noticing that a key's hashing or order has changed.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "read/key_change.h"
#include "storage/delta.h"
#include "storage/payload.h"

/*
 * Was the table's first payload in this side table stored under another hashing of the key?  All of
 * a table's payloads have the same hashing, so one is enough to tell.
 */
static bool
first_is_hashed_otherwise(const HmStore *store, HmSideTable side_table, Snapshot snapshot)
{
	bool in_delta = side_table == HM_DELTA;
	HmSideScan scan;
	bool otherwise = false;

	hm_side_scan(&scan, side_table, snapshot, 1, (int64[]){in_delta ? store->id : store->relid});
	if (hm_side_next(&scan))
		otherwise = hm_payload_is_hashed_otherwise(hm_side_payload(&scan), store,
												   in_delta ? store->rule_stamp : store->key_stamp);
	hm_side_end(&scan);
	return otherwise;
}

bool
hm_is_hashed_otherwise(HmTable *table, Snapshot snapshot)
{
	const HmStore *store = table->store;

	if (table->hashing_is_checked || !hm_key_hashing_can_change(table->key))
		return false;
	if (first_is_hashed_otherwise(store, store->logged ? HM_MARKS : HM_UNLOGGED_MARKS, snapshot) ||
		first_is_hashed_otherwise(store, HM_DELTA, snapshot) ||
		first_is_hashed_otherwise(store, HM_HISTORY, snapshot))
		return true;
	table->hashing_is_checked = true;
	return false;
}

void
hm_check_key_is_unchanged(HmTable *table, Snapshot snapshot)
{
	TransactionId changed_by = table->key_changed_by;

	if (TransactionIdIsValid(changed_by))
	{
		if (TransactionIdPrecedes(changed_by, TransactionXmin))
			table->key_changed_by = InvalidTransactionId; /* every snapshot from now on sees it */
		else if (!TransactionIdIsCurrentTransactionId(changed_by) &&
				 XidInMVCCSnapshot(changed_by, snapshot))
			hm_report_changed_definition(table->relid);
	}
	if (hm_is_hashed_otherwise(table, snapshot))
		hm_report_other_hashing(table->relid);
}

/*
 * Compare the collation version recorded in a row of pg_database or pg_collation with the one that
 * the library now reports.  Returns false if none is recorded.
 */
static bool
version_differs(int cache, Oid object, AttrNumber column, PGFunction actual_version)
{
	HeapTuple tuple = SearchSysCacheCopy1(cache, ObjectIdGetDatum(object));
	LOCAL_FCINFO(call, 1);
	bool isnull = true;
	Datum recorded = tuple != NULL ? SysCacheGetAttr(cache, tuple, column, &isnull) : (Datum) 0;
	Datum actual;

	if (isnull)
		return false;
	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){ObjectIdGetDatum(object), false};
	actual = actual_version(call);
	return call->isnull || strcmp(TextDatumGetCString(recorded), TextDatumGetCString(actual)) != 0;
}

bool
hm_key_collation_is_outdated(const HmKey *key)
{
	for (int i = 0; i < key->ncolumns; i++)
	{
		Oid collation = key->columns[i].order.ssup_collation;

		if (collation == DEFAULT_COLLATION_OID
				? version_differs(DATABASEOID, MyDatabaseId, Anum_pg_database_datcollversion,
								  pg_database_collation_actual_version)
				: version_differs(COLLOID, collation, Anum_pg_collation_collversion,
								  pg_collation_actual_version))
			return true;
	}
	return false;
}
