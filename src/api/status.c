/*
 * status.c
 *	  The functions behind the view hudimerge.tables.
 *
 * They tell about a table's contents, so they return NULL to whoever may not read all of it.  A
 * partitioned table is reported as the sum of its partitions.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xlog.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/named_table.h"
#include "api/result_row.h"
#include "citus/forward.h"
#include "compact/backlog.h"
#include "read/contents.h"
#include "read/reader.h"
#include "rule/rule.h"
#include "storage/commits.h"
#include "storage/marks.h"
#include "table/cache.h"
#include "table/counters.h"
#include "util/distributed.h"

enum
{
	STATUS_BECAUSE,
	STATUS_PENDING_RECORDS,
	STATUS_PENDING_BYTES,
	STATUS_LAST_COMPACTION,
	STATUS_LAST_ERROR,
	STATUS_OLDEST_PENDING_AGE,
	STATUS_RECEIVED,
	STATUS_VERDICTS, /* one for each */
	STATUS_COLUMNS = STATUS_VERDICTS + HM_NUM_VERDICTS
};

typedef struct Status
{
	const char *because;
	int64 records;
	int64 bytes;
	TimestampTz compacted_at;
	char *error;
	TimestampTz oldest;
	HmCounters counters;
	bool counted;
} Status;

/*
 * Open a table's leaves.  NIL if it has none, is another session's temporary table, or was dropped
 * after the view listed it.
 */
static List *
open_leaves(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	List *leaves = NIL;

	if (rel == NULL)
		return NIL;
	if (!hm_is_distributed(relid) &&
		(hm_is_table(rel) || rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE) &&
		!RELATION_IS_OTHER_TEMP(rel))
		leaves = hm_open_leaves(rel, AccessShareLock);
	relation_close(rel, NoLock);
	return leaves;
}

/* The table, if it is distributed and the user may ask its shards; else NULL. */
static Relation
open_if_sharded(Oid relid)
{
	return hm_is_sharded(relid) && hm_may_read_whole_table(relid)
			   ? try_relation_open(relid, AccessShareLock)
			   : NULL;
}

static void
add_status(Status *status, Relation rel)
{
	const HmTable *table = hm_table_get(rel);
	HmPending pending;
	TimestampTz at;

	pending = hm_count_pending(rel, GetActiveSnapshot());
	status->records += pending.records;
	status->bytes += pending.bytes;
	status->oldest = Min(status->oldest, pending.oldest);
	status->counted &= hm_counters_read(table->relid, &status->counters);
	at = hm_commits_compaction(table->store, GetActiveSnapshot()).at;
	status->compacted_at = Max(status->compacted_at, at);
	if (status->error == NULL)
		status->error = hm_commits_failure(table->store, GetActiveSnapshot()).message;
}

static Datum
age_of(TimestampTz time)
{
	return DirectFunctionCall2(timestamp_mi, TimestampTzGetDatum(GetCurrentTimestamp()),
							   TimestampTzGetDatum(time));
}

PG_FUNCTION_INFO_V1(hm_sql_table_status);

Datum
hm_sql_table_status(PG_FUNCTION_ARGS)
{
	Relation sharded = open_if_sharded(PG_GETARG_OID(0));
	bool readable = hm_may_read_whole_table(PG_GETARG_OID(0));
	List *leaves = open_leaves(PG_GETARG_OID(0));
	Datum values[STATUS_COLUMNS];
	bool isnull[STATUS_COLUMNS];
	Status status = {.oldest = DT_NOEND, .counted = readable};
	ListCell *cell;

	if (sharded != NULL)
		return hm_forward(fcinfo, sharded);
	foreach (cell, leaves)
	{
		const HmTable *table = hm_table_get(lfirst(cell));

		if (!hm_table_has_key(table))
			continue;
		if (status.because == NULL && table->rule->table_type == HM_MERGE_ON_READ)
			status.because = table->merges_on_write_because;
		if (readable)
			add_status(&status, lfirst(cell));
	}
	hm_close_leaves(leaves);

	isnull[STATUS_BECAUSE] = status.because == NULL;
	values[STATUS_BECAUSE] =
		status.because != NULL ? CStringGetTextDatum(status.because) : (Datum) 0;
	isnull[STATUS_PENDING_RECORDS] = isnull[STATUS_PENDING_BYTES] = !readable;
	values[STATUS_PENDING_RECORDS] = Int64GetDatum(status.records);
	values[STATUS_PENDING_BYTES] = Int64GetDatum(status.bytes);
	isnull[STATUS_LAST_COMPACTION] = status.compacted_at == 0;
	values[STATUS_LAST_COMPACTION] = TimestampTzGetDatum(status.compacted_at);
	isnull[STATUS_LAST_ERROR] = status.error == NULL;
	values[STATUS_LAST_ERROR] =
		status.error != NULL ? CStringGetTextDatum(status.error) : (Datum) 0;
	isnull[STATUS_OLDEST_PENDING_AGE] = status.records == 0;
	values[STATUS_OLDEST_PENDING_AGE] = status.records > 0 ? age_of(status.oldest) : (Datum) 0;
	for (int i = STATUS_RECEIVED; i < STATUS_COLUMNS; i++)
		isnull[i] = !status.counted;
	values[STATUS_RECEIVED] = Int64GetDatum(status.counters.received);
	for (int verdict = 0; verdict < HM_NUM_VERDICTS; verdict++)
		values[STATUS_VERDICTS + verdict] = Int64GetDatum(status.counters.judged[verdict]);

	return hm_result_row(fcinfo, values, isnull);
}

enum
{
	LEVELS_RUNS,
	LEVELS_LEVELS,
	LEVELS_BYTES,
	LEVELS_AMPLIFICATION,
	LEVELS_SLOWED,
	LEVELS_SORTED_ROWS,
	LEVELS_SORTED_BYTES,
	LEVELS_COLUMNS
};

typedef struct Levels
{
	int64 runs;
	Bitmapset *levels;
	int64 bytes;
	int64 sorted_rows;
	int64 sorted_bytes;
} Levels;

static void
add_levels(Levels *sum, Relation rel)
{
	HmReader reader;

	if (!hm_reader_open(&reader, rel, GetActiveSnapshot()))
		return;
	sum->runs += reader.manifest->nruns;
	for (int i = 0; i < reader.manifest->nruns; i++)
	{
		sum->levels = bms_add_member(sum->levels, reader.manifest->runs[i]->level);
		sum->bytes += reader.manifest->runs[i]->nbytes;
	}
	sum->sorted_rows += reader.manifest->bottom_rows;
	for (int i = 0; i < reader.manifest->nbottom; i++)
		sum->sorted_bytes += reader.manifest->bottom[i]->nbytes;
	hm_reader_close(&reader);
}

PG_FUNCTION_INFO_V1(hm_sql_table_levels);

Datum
hm_sql_table_levels(PG_FUNCTION_ARGS)
{
	Relation sharded = open_if_sharded(PG_GETARG_OID(0));
	Datum values[LEVELS_COLUMNS];
	bool isnull[LEVELS_COLUMNS] = {0};
	Interval *slowed = palloc0(sizeof(Interval));
	HmCounters counters = {0};
	const int64 *work = counters.work;
	bool counted = true;
	Levels sum = {0};
	List *leaves;
	ListCell *cell;

	if (sharded != NULL)
		return hm_forward(fcinfo, sharded);
	if (!hm_may_read_whole_table(PG_GETARG_OID(0)))
		PG_RETURN_NULL();
	leaves = open_leaves(PG_GETARG_OID(0));
	foreach (cell, leaves)
	{
		add_levels(&sum, lfirst(cell));
		counted &= hm_counters_read(RelationGetRelid((Relation) lfirst(cell)), &counters);
	}
	hm_close_leaves(leaves);

	values[LEVELS_RUNS] = Int64GetDatum(sum.runs);
	values[LEVELS_LEVELS] = Int32GetDatum(bms_num_members(sum.levels));
	values[LEVELS_BYTES] = Int64GetDatum(sum.bytes);
	values[LEVELS_SORTED_ROWS] = Int64GetDatum(sum.sorted_rows);
	values[LEVELS_SORTED_BYTES] = Int64GetDatum(sum.sorted_bytes);
	isnull[LEVELS_AMPLIFICATION] = !counted || work[HM_BYTES_SENT] == 0;
	values[LEVELS_AMPLIFICATION] =
		Float8GetDatum(1 + (double) work[HM_BYTES_MERGED] / (double) Max(work[HM_BYTES_SENT], 1));
	isnull[LEVELS_SLOWED] = !counted;
	slowed->time = work[HM_MICROSECONDS_SLOWED];
	values[LEVELS_SLOWED] = IntervalPGetDatum(slowed);
	return hm_result_row(fcinfo, values, isnull);
}

static bool
asks_for_sorted(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	bool sorted = rel != NULL && hm_rule_of_table(rel)->base_layout == HM_LAYOUT_SORTED;

	if (rel != NULL)
		relation_close(rel, NoLock);
	return sorted;
}

PG_FUNCTION_INFO_V1(hm_sql_table_layout);

/* A partitioned table is sorted if all of its partitions are. */
Datum
hm_sql_table_layout(PG_FUNCTION_ARGS)
{
	Relation sharded = open_if_sharded(PG_GETARG_OID(0));
	bool sorted = asks_for_sorted(PG_GETARG_OID(0));
	List *leaves = sorted ? open_leaves(PG_GETARG_OID(0)) : NIL;
	const char *because = NULL;
	ListCell *cell;

	if (sharded != NULL)
		return hm_forward(fcinfo, sharded);
	foreach (cell, leaves)
	{
		const HmTable *table = hm_table_get(lfirst(cell));

		if (because == NULL)
			because = hm_table_has_key(table) ? table->heap_base_because : "it has no primary key";
	}
	hm_close_leaves(leaves);
	return hm_result_row(
		fcinfo,
		(Datum[]){CStringGetTextDatum(sorted && because == NULL ? "sorted" : "heap"),
				  CStringGetTextDatum(because != NULL ? because : "")},
		(bool[]){false, because == NULL});
}

PG_FUNCTION_INFO_V1(hm_sql_compaction_due);

/* Has the worker a step to take?  It is judged as the worker does, under the latest snapshot. */
Datum
hm_sql_compaction_due(PG_FUNCTION_ARGS)
{
	Relation sharded = open_if_sharded(PG_GETARG_OID(0));
	bool due = false;
	List *leaves;
	ListCell *cell;

	if (sharded != NULL)
		return hm_forward(fcinfo, sharded);
	if (!hm_may_read_whole_table(PG_GETARG_OID(0)))
		PG_RETURN_NULL();
	leaves = open_leaves(PG_GETARG_OID(0));
	foreach (cell, leaves)
	{
		HmUrgency urgency = hm_urgency(lfirst(cell));

		due |= hm_is_due(&urgency);
	}
	hm_close_leaves(leaves);
	PG_RETURN_BOOL(due);
}

static void
count_tombstone(const HmTable *table, const Datum *key, List *marks, void *count)
{
	*(int64 *) count += hm_marks_tombstone(marks) != NULL;
}

PG_FUNCTION_INFO_V1(hm_sql_tombstones);

/* The number of keys that have a tombstone. */
Datum
hm_sql_tombstones(PG_FUNCTION_ARGS)
{
	Relation sharded = open_if_sharded(PG_GETARG_OID(0));
	int64 count = 0;
	List *leaves;
	ListCell *cell;

	if (sharded != NULL)
		return hm_forward(fcinfo, sharded);
	if (!hm_may_read_whole_table(PG_GETARG_OID(0)))
		PG_RETURN_NULL();
	leaves = open_leaves(PG_GETARG_OID(0));
	foreach (cell, leaves)
	{
		Relation leaf = lfirst(cell);

		if (!hm_table_has_key(hm_table_get(leaf)))
			continue;
		hm_visit_marks(leaf, GetActiveSnapshot(), count_tombstone, &count);
	}
	hm_close_leaves(leaves);
	PG_RETURN_INT64(count);
}

PG_FUNCTION_INFO_V1(hm_sql_reset_counters);

Datum
hm_sql_reset_counters(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_owned_table(PG_GETARG_OID(0), AccessShareLock);
	List *leaves;
	ListCell *cell;

	if (hm_is_sharded(RelationGetRelid(rel)))
		return hm_forward(fcinfo, rel);
	leaves = hm_open_leaves(rel, AccessShareLock);
	foreach (cell, leaves)
		hm_counters_reset(RelationGetRelid((Relation) lfirst(cell)));
	hm_close_leaves(leaves);
	relation_close(rel, NoLock);
	PG_RETURN_VOID();
}
