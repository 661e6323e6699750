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
#include "read/key_change.h"
#include "read/reader.h"
#include "table/cache.h"
#include "table/locks.h"
#include "util/attempt.h"
#include "util/setting.h"
#include "util/worker_settings.h"

/* A table is overdue with this many times its compact_after_records. */
#define OVERDUE_FACTOR 20

/* Counting is not free, so a writer looks only after sending this part of the threshold. */
#define LOOKS_PER_THRESHOLD 10

/* The most that a writer waits for each record: several times what it takes to fold one. */
#define WAIT_PER_RECORD_US 30
#define WAIT_STEP_MS 10

/* A writer that helps folds more than it sends, since some of its steps only pack. */
#define HELP_FACTOR 4

#define RETRY_FAILED_AFTER_MS 10000

/* Each key that cannot be folded costs a subtransaction, so many are tried again less often. */
#define RETRY_MS_PER_UNFOLDABLE 10

bool hm_compactor_is_missing = false;

static bool
is_older_than(TimestampTz time, Interval *age)
{
	return DatumGetTimestampTz(DirectFunctionCall2(
			   timestamptz_pl_interval, TimestampTzGetDatum(time), IntervalPGetDatum(age))) <=
		   GetCurrentTimestamp();
}

/* Has the pause after a failure passed?  It grows with the number of unfoldable records. */
static bool
is_time_to_retry(const HmFailure *failure)
{
	int64 pause = Max(RETRY_FAILED_AFTER_MS, failure->records * RETRY_MS_PER_UNFOLDABLE);

	return TimestampTzPlusMilliseconds(failure->at, pause) <= GetCurrentTimestamp();
}

HmUrgency
hm_urgency(Relation rel)
{
	const HmRule *rule = hm_table_get(rel)->rule;
	HmReader reader;
	HmBacklog backlog;
	HmFailure failure;
	bool under_way;

	if (rule == NULL || !rule->auto_compact || !hm_reader_open_latest(&reader, rel))
		return HM_NOTHING_PENDING;
	hm_reader_measure(&reader, PG_INT64_MAX, &backlog);
	under_way = reader.manifest->folded_before != HM_INSTANT_NONE;
	failure = hm_commits_failure(reader.table->store, reader.snapshot);
	hm_reader_close_latest(&reader);

	/* Records that cannot be folded neither slow writers down nor keep the table due. */
	if (failure.records > 0)
	{
		backlog.entries -= failure.records;
		backlog.oldest = Max(backlog.oldest, failure.at);
		under_way |= is_time_to_retry(&failure);
	}

	if (backlog.entries / OVERDUE_FACTOR >= rule->compact_after_records)
		return HM_OVERDUE;
	if (under_way || backlog.entries >= rule->compact_after_records ||
		(backlog.entries > 0 && is_older_than(backlog.oldest, rule->compact_after)))
		return HM_DUE;
	return backlog.entries > 0 || failure.records > 0 ? HM_NOT_YET_DUE : HM_NOTHING_PENDING;
}

bool
hm_awaits_reindex(Relation rel)
{
	HmReader reader;
	HmBacklog backlog;

	if (!hm_key_collation_is_outdated(hm_table_get(rel)->key) ||
		!hm_reader_open_latest(&reader, rel))
		return false;
	hm_reader_measure(&reader, PG_INT64_MAX, &backlog);
	hm_reader_close_latest(&reader);
	return backlog.newest < PgStartTime;
}

bool
hm_compaction_is_failing(const HmTable *table)
{
	HmFailure failure = hm_commits_failure(table->store, SnapshotSelf);

	return failure.message != NULL && failure.round == HM_INSTANT_NONE &&
		   !is_time_to_retry(&failure);
}

typedef struct Help
{
	Relation rel;
	int64 nkeys;
} Help;

/* One compaction step in a writer's backend.  Runs in a subtransaction. */
static void
compact_for_others(void *arg)
{
	Help *help = arg;
	int guc_level = NewGUCNestLevel();

	/* The owner's functions may have things to say about rows that this client cannot read. */
	hm_set_for_now("client_min_messages", "error");
	hm_compact_step(help->rel, help->nkeys);
	AtEOXact_GUC(false, guc_level);
}

void
hm_help_to_compact(Relation rel, int64 nkeys)
{
	ErrorData *error;

	if (!hm_lock_compaction(RelationGetRelid(rel), false))
		return;
	error = hm_attempt(compact_for_others, &(Help){rel, nkeys});
	if (error == NULL)
		return;
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(error);
	ereport(LOG_SERVER_ONLY,
			(errcode(error->sqlerrcode), errmsg("could not compact table \"%s\": %s",
												RelationGetRelationName(rel), error->message)));
	hm_commits_set_failure(hm_table_get(rel)->store, &(HmFailure){.message = error->message});
}

int64
hm_wait_for_backlog(Relation rel, int64 nrecords)
{
	HmTable *table = hm_table_get(rel);
	TimestampTz give_up_at;

	if (!table->rule->auto_compact || !hm_auto_compact)
		return 0;

	/* At random, so that it works for clients that send a few records and disconnect. */
	if (pg_prng_double(&pg_global_prng_state) * (double) table->rule->compact_after_records >
		(double) nrecords * LOOKS_PER_THRESHOLD)
		return 0;
	nrecords = Max(nrecords, table->rule->compact_after_records / LOOKS_PER_THRESHOLD);

	hm_table_wants_compactor(table);
	if (nrecords >= table->rule->compact_after_records)
		hm_table_wake_compactor(table);
	give_up_at = GetCurrentTimestamp() + nrecords * WAIT_PER_RECORD_US;
	while (hm_urgency(rel) >= (hm_compactor_is_missing ? HM_DUE : HM_OVERDUE) &&
		   !hm_compaction_is_failing(table))
	{
		if (!hm_others_are_compacting(table->relid))
			return nrecords * HELP_FACTOR;
		if (GetCurrentTimestamp() >= give_up_at)
			break;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, WAIT_STEP_MS,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return 0;
}
