/*
 * size.c
 *	  hudimerge.table_size()
 */
#include "postgres.h"

#include "access/table.h"
#include "funcapi.h"
#include "utils/fmgrprotos.h"
#include "utils/snapmgr.h"

#include "api/named_table.h"
#include "api/result_row.h"
#include "citus/forward.h"
#include "read/contents.h"
#include "storage/space.h"
#include "table/cache.h"

enum
{
	SIZE_TOTAL,
	SIZE_BASE,
	SIZE_DELTA,
	SIZE_MARKS,
	SIZE_HISTORY,
	SIZE_COLUMNS
};

static void
add_sizes(int64 *bytes, Relation rel)
{
	bytes[SIZE_BASE] += DatumGetInt64(
		DirectFunctionCall1(pg_total_relation_size, ObjectIdGetDatum(RelationGetRelid(rel))));
	if (!hm_table_has_key(hm_table_get(rel)))
		return;

	/* The delta's runs are in the table's own file. */
	bytes[SIZE_BASE] -= hm_space_in_runs(hm_table_get(rel)->store, false) * BLCKSZ;
	bytes[SIZE_DELTA] += hm_delta_size(rel, GetActiveSnapshot());
	bytes[SIZE_MARKS] += hm_marks_size(rel, GetActiveSnapshot());
	bytes[SIZE_HISTORY] += hm_history_size(rel, GetActiveSnapshot());
}

PG_FUNCTION_INFO_V1(hm_sql_table_size);

/* The bytes of the base, delta, marks and history; NULL if the user may not read it all. */
Datum
hm_sql_table_size(PG_FUNCTION_ARGS)
{
	int64 bytes[SIZE_COLUMNS] = {0};
	Datum values[SIZE_COLUMNS];
	bool isnull[SIZE_COLUMNS] = {0};
	Relation rel = hm_open_named_table(PG_GETARG_OID(0), AccessShareLock);
	List *leaves;
	ListCell *cell;

	if (!hm_may_read_whole_table(RelationGetRelid(rel)))
	{
		table_close(rel, AccessShareLock);
		PG_RETURN_NULL();
	}
	if (hm_is_sharded(RelationGetRelid(rel)))
		return hm_forward(fcinfo, rel);
	leaves = hm_open_leaves(rel, AccessShareLock);
	foreach (cell, leaves)
		add_sizes(bytes, lfirst(cell));
	hm_close_leaves(leaves);
	table_close(rel, NoLock);

	bytes[SIZE_TOTAL] =
		bytes[SIZE_BASE] + bytes[SIZE_DELTA] + bytes[SIZE_MARKS] + bytes[SIZE_HISTORY];
	for (int i = 0; i < SIZE_COLUMNS; i++)
		values[i] = Int64GetDatum(bytes[i]);
	return hm_result_row(fcinfo, values, isnull);
}
