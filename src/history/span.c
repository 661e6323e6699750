/*
 * span.c
 *	  The two ends of a history.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "history/span.h"
#include "table/activity.h"
#include "table/batch.h"

/* A commit takes far less, but a prepared transaction can stay for ever. */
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

static HmMoment
start_of(Relation rel, Snapshot snapshot)
{
	HmMoment start = hm_history_start(RelationGetRelid(rel), snapshot);

	if (start.instant == HM_INSTANT_NONE)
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
	return start;
}

static void
take_snapshot(HmSpan *span)
{
	ListCell *cell;

	span->snapshot = hm_history_snapshot();
	span->oldest = start_of(span->rel, span->snapshot);
	foreach (cell, span->leaves)
	{
		HmMoment start = start_of(lfirst(cell), span->snapshot);

		/* A partition is known to have been empty before it was created. */
		if (start.action == HM_ACTION_CREATION)
			continue;
		if (start.instant > span->oldest.instant)
			span->oldest = start;
		span->oldest.action = HM_ACTION_START;
	}
}

void
hm_span_open(HmSpan *span, Relation rel, List *leaves)
{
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

static HmMoment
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
	HmInstant last = span->oldest.instant;
	ListCell *cell;

	foreach (cell, span->leaves)
	{
		HmMoment commit = hm_moment_until(RelationGetRelid((Relation) lfirst(cell)),
										  HM_MOMENT_COMMIT, until, snapshot);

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

	/* Only the last compaction is kept, so one that is too new stands in for those before it. */
	foreach (cell, span->leaves)
	{
		HmCompaction last = hm_timeline_compaction(hm_table_get(lfirst(cell))->store, snapshot);

		current = Max(current, Min(last.instant, limit));
	}
	return current;
}

/* For the commits up to an instant, and for those up to a time. */
static void
await_commits(HmSpan *span, HmInstant instant, TimestampTz time)
{
	TimestampTz began = GetCurrentTimestamp();

	for (;;)
	{
		HmMoment unseen = first_unseen_commit(span, span->snapshot);

		if (unseen.instant == HM_INSTANT_OWN || (unseen.instant > instant && unseen.at > time))
			return;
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

	await_commits(span, HM_INSTANT_NONE, time);
	if (time < span->oldest.at)
		report_too_old(span);
	last = span->oldest.instant;
	foreach (cell, span->leaves)
	{
		HmMoment commit =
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
	hm_batches_flush_for_read(RelationGetRelid(rel), snapshot);
	if (!hm_reader_open(reader, rel, snapshot))
		elog(ERROR, "table \"%s\" has history but no delta", RelationGetRelationName(rel));
}
