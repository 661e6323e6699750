/*
 * span.c
 *	  The oldest and the newest instant that can be read.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "replication/syncrep.h"
#include "storage/latch.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "history/span.h"
#include "table/activity.h"
#include "table/cache.h"
#include "table/locks.h"

/* How long to wait for a commit.  One takes far less, but a prepared transaction may never end. */
#define PATIENCE_MS 1000
#define RETRY_AFTER_MS 1

Snapshot
hm_history_snapshot(void)
{
	Snapshot snapshot = hm_latest_snapshot();

	snapshot->curcid = GetActiveSnapshot()->curcid;
	return snapshot;
}

bool
hm_has_history(Relation rel)
{
	return hm_history_start(RelationGetRelid(rel), SnapshotSelf).instant != HM_INSTANT_NONE;
}

/*
 * DDL refuses a table that a running query has open, but a query opens this one only when it calls
 * the history function.  DDL run by the same query before that is caught here.
 */
static HM_NORETURN void
report_changed_meanwhile(Relation rel)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("table \"%s\" was truncated or altered after this query began",
						   RelationGetRelationName(rel))));
}

static void
require_history(Relation rel)
{
	if (!hm_has_history(rel))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("table \"%s\" keeps no history", RelationGetRelationName(rel)),
						hm_rule_of_table(rel)->history_retention != NULL
							? errdetail("It has no primary key.")
							: errhint("Set its option history_retention.")));
	if (hm_activity_on(RelationGetRelid(rel)) == HM_ACTION_START)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("the history of table \"%s\" starts afresh when this transaction commits",
						RelationGetRelationName(rel)),
				 errdetail("Its partitions have changed.")));
}

/*
 * The latest start among the table and its leaves.  Its action is HM_ACTION_CREATION only if all of
 * them have kept history since they were created.
 */
static HmLogRow
oldest_under(const HmSpan *span, Snapshot snapshot)
{
	HmLogRow oldest = hm_history_start(RelationGetRelid(span->rel), snapshot);
	ListCell *cell;

	foreach (cell, span->leaves)
	{
		HmLogRow start = hm_history_start(RelationGetRelid((Relation) lfirst(cell)), snapshot);

		/* A partition is known to have been empty before it was created. */
		if (start.action == HM_ACTION_CREATION)
			continue;
		if (start.instant > oldest.instant)
			oldest = start;
		oldest.action = HM_ACTION_START;
	}
	return oldest;
}

static void
take_snapshot(HmSpan *span)
{
	span->snapshot = hm_history_snapshot();
	span->oldest = oldest_under(span, span->snapshot);
	if (span->oldest.instant == HM_INSTANT_NONE)
		report_changed_meanwhile(span->rel);
}

void
hm_span_open(HmSpan *span, Relation rel, List *leaves)
{
	ListCell *cell;

	require_history(rel);
	foreach (cell, leaves)
		require_history(lfirst(cell));
	span->rel = rel;
	span->leaves = leaves;
	take_snapshot(span);
	if (leaves != NIL)
		hm_table_wants_compactor(hm_table_get(linitial(leaves))); /* for its clean-up */
}

void
hm_span_close(HmSpan *span)
{
	UnregisterSnapshot(span->snapshot);
}

static HmLogRow
first_unseen_commit(const HmSpan *span, Snapshot snapshot)
{
	List *relids = list_make1_oid(RelationGetRelid(span->rel));
	ListCell *cell;

	foreach (cell, span->leaves)
		relids = lappend_oid(relids, RelationGetRelid((Relation) lfirst(cell)));
	return hm_first_unseen_commit(relids, snapshot);
}

static HmInstant
last_commit(const HmSpan *span, HmInstant until, Snapshot snapshot)
{
	HmInstant last = oldest_under(span, snapshot).instant;
	ListCell *cell;

	foreach (cell, span->leaves)
	{
		HmLogRow commit = hm_history_log_until(RelationGetRelid((Relation) lfirst(cell)),
											   HM_LOG_COMMIT, until, snapshot);

		last = Max(last, commit.instant);
	}
	return last;
}

HmInstant
hm_span_last_commit(const HmSpan *span, HmInstant until)
{
	return last_commit(span, until, span->snapshot);
}

HmInstant
hm_span_current_instant(const HmSpan *span, Snapshot snapshot)
{
	HmInstant limit = first_unseen_commit(span, snapshot).instant - 1;
	HmInstant current = last_commit(span, limit, snapshot);
	ListCell *cell;

	/*
	 * The start itself may lie beyond an unseen commit.  Prefer an instant that is too old to read
	 * from over one whose commits the snapshot does not all see.
	 */
	current = Min(current, limit);

	/*
	 * The worker does not wait for a synchronous standby.  After a failover, new commits could come
	 * behind the instant of a compaction that never reached it.
	 */
	if (SyncRepStandbyNames != NULL && SyncRepStandbyNames[0] != '\0')
		return current;

	/*
	 * Compactions count too.  Only the last is stored, so if it is beyond the limit, use the limit,
	 * which is at or above any earlier one that would have counted.
	 */
	foreach (cell, span->leaves)
	{
		HmCompaction last = hm_commits_compaction(hm_table_get(lfirst(cell))->store, snapshot);

		current = Max(current, Min(last.instant, limit));
	}
	return current;
}

/*
 * Raise a serialization failure if the number of partitions has changed since the span was opened.
 * ATTACH PARTITION does not wait for readers, and its commit may be one that we waited for.
 */
static void
check_leaves(const HmSpan *span)
{
	int count = 0;
	ListCell *cell;

	if (hm_is_table(span->rel))
		return;
	foreach (cell, find_all_inheritors(RelationGetRelid(span->rel), AccessShareLock, NULL))
		count += get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION;
	if (count != list_length(span->leaves))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("could not serialize access due to a new partition of table \"%s\"",
							   RelationGetRelationName(span->rel))));
}

/* Renew the snapshot until the first commit that it misses is after both 'instant' and 'time'. */
static void
await_commits(HmSpan *span, HmInstant instant, TimestampTz time)
{
	TimestampTz began = GetCurrentTimestamp();

	for (;;)
	{
		HmLogRow unseen = first_unseen_commit(span, span->snapshot);

		if (unseen.instant == HM_INSTANT_OWN || (unseen.instant > instant && unseen.at > time))
			break;
		if (TimestampDifferenceExceeds(began, GetCurrentTimestamp(), PATIENCE_MS))
			ereport(
				ERROR,
				(errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				 errmsg("that instant of table \"%s\" is not final yet",
						RelationGetRelationName(span->rel)),
				 errdetail("Transaction %u comes before it, and is prepared or still committing.",
						   (TransactionId) unseen.xid),
				 errhint("Read up to current_instant(), or try again.")));
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, RETRY_AFTER_MS,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		hm_span_close(span);
		take_snapshot(span);
	}
	check_leaves(span);
}

void
hm_span_await(HmSpan *span, HmInstant instant)
{
	await_commits(span, instant, DT_NOBEGIN);
}

static HM_NORETURN void
report_too_old(const HmSpan *span)
{
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("the history of table \"%s\" does not go back that far: the oldest "
					"instant available is " INT64_FORMAT,
					RelationGetRelationName(span->rel), span->oldest.instant + hm_instant_offset()),
			 errdetail("That was at %s.", timestamptz_to_str(span->oldest.at)),
			 errhint("Start again from as_of() at 'earliest' or at current_instant().")));
}

HmInstant
hm_span_instant_at(HmSpan *span, TimestampTz time)
{
	HmInstant last;
	ListCell *cell;

	/*
	 * A commit reads the clock just before it writes its log rows, both under the order lock.  Wait
	 * out any commit that is between the two.
	 */
	if (!RecoveryInProgress())
	{
		hm_lock_order();
		hm_unlock_order();
	}
	await_commits(span, HM_INSTANT_NONE, time);
	if (time < span->oldest.at)
		report_too_old(span);
	last = span->oldest.instant;
	foreach (cell, span->leaves)
	{
		HmLogRow commit =
			hm_commit_until_time(RelationGetRelid((Relation) lfirst(cell)), time, span->snapshot);

		last = Max(last, commit.instant);
	}
	return last;
}

void
hm_span_check(const HmSpan *span, HmInstant instant)
{
	if (instant < span->oldest.instant)
		report_too_old(span);
	if (instant > hm_newest_possible_instant())
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("this server has not reached that instant"),
				 errdetail("The oldest instant available for table \"%s\" is " INT64_FORMAT ".",
						   RelationGetRelationName(span->rel),
						   span->oldest.instant + hm_instant_offset()),
				 errhint("It may be from another database, or from a primary that this "
						 "standby lags behind.")));
}

void
hm_open_history_reader(HmReader *reader, Relation rel, Snapshot snapshot)
{
	if (!hm_store_is_current(hm_table_get(rel)->store, snapshot))
		report_changed_meanwhile(rel);
	if (!hm_reader_open(reader, rel, snapshot))
		elog(ERROR, "table \"%s\" has history but no delta", RelationGetRelationName(rel));
}
