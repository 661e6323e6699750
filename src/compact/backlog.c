/*
 * backlog.c
 *	  Thresholds and back pressure.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/fmgrprotos.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compact/backlog.h"
#include "compact/compact.h"
#include "read/reader.h"
#include "table/locks.h"

/* A table is overdue with this many times its compact_after_records. */
#define OVERDUE_FACTOR 20

/* Counting is not free, so a writer looks only after sending this part of the threshold. */
#define LOOKS_PER_THRESHOLD 10

/* The most that a writer waits for each record: several times what it takes to fold one. */
#define WAIT_PER_RECORD_US 30
#define WAIT_STEP_MS 10

/* A writer that helps folds more than it sends, since some of its steps only pack. */
#define HELP_FACTOR 4

bool hm_compactor_is_missing = false;

static bool
is_older_than(TimestampTz time, Interval *age)
{
	return DatumGetTimestampTz(DirectFunctionCall2(
			   timestamptz_pl_interval, TimestampTzGetDatum(time), IntervalPGetDatum(age))) <=
		   GetCurrentTimestamp();
}

HmUrgency
hm_urgency(Relation rel)
{
	const HmRule *rule = hm_table_get(rel)->rule;
	HmReader reader;
	HmBacklog backlog;
	bool under_way;

	if (rule == NULL || !rule->auto_compact || !hm_reader_open_latest(&reader, rel))
		return HM_NOTHING_PENDING;
	hm_reader_measure(&reader, PG_INT64_MAX, &backlog);
	under_way = reader.view->folded_before != HM_INSTANT_NONE;
	hm_reader_close_latest(&reader);

	if (backlog.entries / OVERDUE_FACTOR >= rule->compact_after_records)
		return HM_OVERDUE;
	if (under_way || backlog.entries >= rule->compact_after_records ||
		(backlog.entries > 0 && is_older_than(backlog.oldest, rule->compact_after)))
		return HM_DUE;
	return backlog.entries > 0 ? HM_NOT_YET_DUE : HM_NOTHING_PENDING;
}

/* A table on which compaction fails is left to the worker, which reports it. */
static bool
compaction_is_failing(const HmTable *table)
{
	TimestampTz at;

	return hm_timeline_last_failure(table->store, GetActiveSnapshot(), &at) != NULL;
}

static bool
help_out(Relation rel, int64 nrecords)
{
	/* A serializable transaction would only gain conflicts by it. */
	if (IsolationIsSerializable() || !hm_lock_compaction(RelationGetRelid(rel), false))
		return false;
	hm_compact_step(rel, nrecords * HELP_FACTOR);
	return true;
}

void
hm_keep_backlog_bounded(Relation rel, int64 nrecords)
{
	HmTable *table = hm_table_get(rel);
	TimestampTz give_up_at;

	if (!table->rule->auto_compact)
		return;

	/* At random, so that it works for clients that send a few records and disconnect. */
	if (pg_prng_double(&pg_global_prng_state) * (double) table->rule->compact_after_records >
		(double) nrecords * LOOKS_PER_THRESHOLD)
		return;
	nrecords = Max(nrecords, table->rule->compact_after_records / LOOKS_PER_THRESHOLD);

	hm_table_wants_compactor(table);
	give_up_at = GetCurrentTimestamp() + nrecords * WAIT_PER_RECORD_US;
	while (hm_urgency(rel) >= (hm_compactor_is_missing ? HM_DUE : HM_OVERDUE) &&
		   !compaction_is_failing(table) && !help_out(rel, nrecords) &&
		   GetCurrentTimestamp() < give_up_at)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, WAIT_STEP_MS,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}
