/*
 * commit_list.c
 *	  The commits of a table, or of all the partitions of one.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "history/commit_list.h"
#include "storage/run.h"
#include "table/cache.h"
#include "table/locks.h"
#include "util/sort.h"

enum
{
	SORT_INSTANT,
	SORT_AT,
	SORT_ACTION,
	SORT_RECORDS,
	SORT_COLUMNS
};

static void
add_log_row(HmSort *sort, HmInstant instant, TimestampTz at, HmAction action, int64 records)
{
	hm_sort_put(sort,
				(Datum[]){Int64GetDatum(instant), TimestampTzGetDatum(at), Int32GetDatum(action),
						  Int64GetDatum(records)},
				NULL);
}

static void
add_commits(HmSort *sort, Oid relid, Snapshot snapshot)
{
	HmSideScan scan;
	HmLogRow commit;

	hm_history_log_scan(&scan, relid, HM_LOG_COMMIT, HM_INSTANT_NONE, HM_INSTANT_OWN, snapshot);
	while (hm_history_log_next(&scan, &commit))
		add_log_row(sort, commit.instant, commit.at, commit.action, commit.records);
	hm_side_end(&scan);
}

static void
add_commit(const HmRunCommit *commit, void *sort)
{
	if (commit->instant != HM_INSTANT_OWN)
		add_log_row(sort, commit->instant, commit->at, HM_ACTION_WRITE, commit->records);
}

/* Without a history log, work out the commits from the rows that are still in the delta. */
static void
add_pending_commits(HmSort *sort, const HmStore *store, Snapshot snapshot)
{
	for (int loose = 0; loose <= 1; loose++)
	{
		HmDeltaScan scan;

		(loose ? hm_delta_scan_loose : hm_delta_scan_directory)(&scan, store, snapshot);
		while (hm_delta_next(&scan))
			hm_visit_commits_of_row(&scan, loose, add_commit, sort);
		hm_delta_end(&scan);
	}
}

static void
add_table(HmSort *sort, const HmTable *table, Snapshot snapshot)
{
	HmCompaction last;

	if (!hm_table_has_key(table))
		return;
	if (hm_table_keeps_history(table))
		add_commits(sort, table->relid, snapshot);
	else
		add_pending_commits(sort, table->store, snapshot);
	last = hm_commits_compaction(table->store, snapshot);
	if (last.instant != HM_INSTANT_NONE)
		add_log_row(sort, last.instant, last.at, HM_ACTION_COMPACTION, last.records);
}

void
hm_visit_commits(List *leaves, Snapshot snapshot, void (*visit)(const HmLogRow *log_row, void *arg),
				 void *arg)
{
	HmSort *sort = hm_sort_begin(
		hm_sort_desc(NULL, SORT_COLUMNS, (Oid[]){INT8OID, TIMESTAMPTZOID, INT4OID, INT8OID}), 1,
		work_mem);
	TupleTableSlot *row;
	ListCell *cell;

	foreach (cell, leaves)
		add_table(sort, hm_table_get(lfirst(cell)), snapshot);

	for (row = hm_sort_next(sort); row != NULL;)
	{
		HmLogRow sum = {.instant = DatumGetInt64(row->tts_values[SORT_INSTANT]), .at = DT_NOBEGIN};

		for (; row != NULL && DatumGetInt64(row->tts_values[SORT_INSTANT]) == sum.instant;
			 row = hm_sort_next(sort))
		{
			sum.at = Max(sum.at, DatumGetTimestampTz(row->tts_values[SORT_AT]));
			sum.action = Max(sum.action, (HmAction) DatumGetInt32(row->tts_values[SORT_ACTION]));
			sum.records += DatumGetInt64(row->tts_values[SORT_RECORDS]);
		}
		visit(&sum, arg);
	}
	hm_sort_end(sort);
}

/*
 * A standby cannot wait on the gates.  If no transaction is open, all that it has replayed is
 * final.  Otherwise only the instant of each table's last compaction is known to be.
 */
static HmInstant
present_on_standby(List *leaves, Snapshot snapshot)
{
	HmInstant present = hm_newest_possible_instant();
	ListCell *cell;

	if (TransactionIdEquals(snapshot->xmin, ReadNextTransactionId()))
		return present;
	foreach (cell, leaves)
	{
		const HmTable *table = hm_table_get(lfirst(cell));

		if (hm_table_has_key(table))
			present = Min(present, hm_commits_compaction(table->store, snapshot).instant);
	}
	return present;
}

HmInstant
hm_present_without_history(List *leaves, Snapshot snapshot)
{
	HmInstant present;
	ListCell *cell;

	if (RecoveryInProgress())
		return present_on_standby(leaves, snapshot);

	/*
	 * Take it under the order lock, so that it is also a valid cursor for tables that do keep
	 * history.
	 */
	hm_lock_order();
	present = hm_newest_possible_instant();
	hm_unlock_order();
	foreach (cell, leaves)
		hm_gate_wait_for_commits(RelationGetRelid((Relation) lfirst(cell)));
	return present;
}
