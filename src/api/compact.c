/*
 * compact.c
 *	  hudimerge.compact() and hudimerge.merge_runs()
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "tcop/utility.h"

#include "api/named_table.h"
#include "citus/forward.h"
#include "compact/compact.h"
#include "history/clean.h"
#include "table/cache.h"

PG_FUNCTION_INFO_V1(hm_sql_compact);
PG_FUNCTION_INFO_V1(hm_sql_merge_runs);

/* Compact each leaf and drop its expired history.  Returns the number of records folded. */
Datum
hm_sql_compact(PG_FUNCTION_ARGS)
{
	Relation rel;
	List *leaves;
	int64 folded = 0;
	ListCell *cell;

	PreventCommandIfReadOnly("compact()");
	rel = hm_open_owned_table(PG_GETARG_OID(0), RowExclusiveLock);
	if (hm_is_sharded(RelationGetRelid(rel)))
		return hm_forward(fcinfo, rel);
	leaves = hm_open_leaves(rel, RowExclusiveLock);
	foreach (cell, leaves)
	{
		if (hm_table_has_key(hm_table_get(lfirst(cell))))
			folded += hm_compact(lfirst(cell));
		hm_clean_history(lfirst(cell), PG_INT64_MAX);
	}
	hm_close_leaves(leaves);
	table_close(rel, NoLock);
	PG_RETURN_INT64(folded);
}

Datum
hm_sql_merge_runs(PG_FUNCTION_ARGS)
{
	Relation rel;
	List *leaves;
	ListCell *cell;

	PreventCommandIfReadOnly("merge_runs()");
	rel = hm_open_owned_table(PG_GETARG_OID(0), RowExclusiveLock);
	if (hm_is_sharded(RelationGetRelid(rel)))
		return hm_forward(fcinfo, rel);
	leaves = hm_open_leaves(rel, RowExclusiveLock);
	foreach (cell, leaves)
	{
		Relation leaf = lfirst(cell);

		if (hm_table_has_key(hm_table_get(leaf)) && RelationIsPermanent(leaf))
			hm_merge_while_due(leaf);
	}
	hm_close_leaves(leaves);
	table_close(rel, NoLock);
	PG_RETURN_VOID();
}
