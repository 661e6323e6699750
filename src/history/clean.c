/*
 * clean.c
 *	  Clean-up of one table's history.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/fmgrprotos.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "history/clean.h"
#include "history/savepoints.h"
#include "storage/history.h"
#include "table/cache.h"
#include "table/locks.h"

/*
 * Clean-up is put off by a tenth of the retention, and at most ten seconds, so that one run drops
 * many commits.
 */
#define SLACK_PART 10
#define MAX_SLACK_US (10 * USECS_PER_SEC)

static TimestampTz
expiry_of(const HmTable *table, const HmLogRow *commit)
{
	return DatumGetTimestampTz(
		DirectFunctionCall2(timestamptz_pl_interval, TimestampTzGetDatum(commit->at),
							IntervalPGetDatum(table->rule->history_retention)));
}

/* The start may pass neither a savepoint nor a commit that 'snapshot' does not see yet. */
static HmInstant
last_possible_start(Oid relid, Snapshot snapshot)
{
	HmInstant pinned = hm_first_savepoint(relid, snapshot).instant;
	HmInstant final = hm_first_unseen_commit(list_make1_oid(relid), snapshot).instant - 1;

	return Min(pinned, final);
}

TimestampTz
hm_history_clean_due(Relation rel)
{
	const HmTable *table = hm_table_get(rel);
	TimestampTz due = DT_NOEND;
	Snapshot snapshot;
	HmLogRow start;
	HmLogRow first;

	if (!hm_table_keeps_history(table))
		return due;
	snapshot = hm_latest_snapshot();
	start = hm_history_start(table->relid, snapshot);
	first = hm_history_log_after(table->relid, HM_LOG_COMMIT, start.instant, snapshot);

	/* A record can be folded after its commit has expired. */
	if (hm_history_has_blocks_until(table->relid, start.instant, snapshot))
		due = DT_NOBEGIN;
	else if (first.instant != HM_INSTANT_NONE &&
			 first.instant <= last_possible_start(table->relid, snapshot))
	{
		due = expiry_of(table, &first);
		due += Min((due - first.at) / SLACK_PART, MAX_SLACK_US);
	}
	UnregisterSnapshot(snapshot);
	return due;
}

/* Replace all of the table's start rows with one at this commit. */
static void
move_start(Oid relid, const HmLogRow *commit, Snapshot snapshot)
{
	HmSideScan scan;

	hm_history_log_scan(&scan, relid, HM_LOG_START, HM_INSTANT_NONE, HM_INSTANT_OWN, snapshot);
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
	hm_history_log_add(
		relid, HM_LOG_START,
		&(HmLogRow){.instant = commit->instant, .at = commit->at, .action = HM_ACTION_START});
}

bool
hm_clean_history(Relation rel, int64 limit)
{
	const HmTable *table = hm_table_get(rel);
	TimestampTz now = GetCurrentTimestamp();
	Snapshot snapshot;
	HmSideScan scan;
	HmLogRow commit;
	HmLogRow start;

	if (!hm_table_keeps_history(table) || !hm_lock_history(table->relid, false))
		return false;
	snapshot = hm_latest_snapshot();
	start = hm_history_start(table->relid, snapshot);

	hm_history_log_scan(&scan, table->relid, HM_LOG_COMMIT, start.instant,
						last_possible_start(table->relid, snapshot), snapshot);
	for (; limit > 0 && hm_history_log_next(&scan, &commit) && expiry_of(table, &commit) <= now;
		 limit--)
	{
		hm_history_delete_transaction(table->relid, commit.xid, snapshot);
		hm_side_delete(&scan, GetCurrentCommandId(true));
		start = commit;
	}
	hm_side_end(&scan);

	if (start.xid != 0)
		move_start(table->relid, &start, snapshot);
	hm_history_delete_until(table->relid, start.instant, snapshot);
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();

	/* A revert is remembered for as long as its own commit is, which outlasts the reverted one. */
	if (start.xid != 0)
	{
		snapshot = hm_latest_snapshot();
		hm_undo_trim(table->relid, HM_LOG_REVERT, snapshot);
		hm_undo_trim(table->relid, HM_LOG_RESTORE, snapshot);
		UnregisterSnapshot(snapshot);
		CommandCounterIncrement();
	}
	return limit == 0;
}
