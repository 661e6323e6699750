/*
 * backlog.c
 *	  Thresholds and back pressure.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compact/backlog.h"
#include "compact/compact.h"
#include "compact/holdup.h"
#include "compact/levels.h"
#include "compact/shrink.h"
#include "index/part.h"
#include "read/key_change.h"
#include "read/reader.h"
#include "storage/space.h"
#include "storage/truncate.h"
#include "table/cache.h"
#include "table/counters.h"
#include "table/locks.h"
#include "table/xact.h"
#include "util/attempt.h"
#include "util/setting.h"
#include "util/worker_settings.h"

/* A table is overdue with this many times the compact_after_records that a user has set. */
#define OVERDUE_FACTOR 20

/* Left unset, the threshold and the bound grow with the table, as each round passes over it. */
#define ROWS_PER_DUE_RECORD 12
#define ROWS_PER_OVERDUE_RECORD 7
#define DEFAULT_OVERDUE_FACTOR 4

/*
 * A round writes all of a sorted table, so there they are larger.  Once its stream has paused for
 * PAUSE_MS it is compacted sooner, since that then slows no writer.
 */
#define SORTED_ROWS_PER_DUE_RECORD 2
#define SORTED_ROWS_PER_RECORD_AT_REST 10
#define SORTED_ROWS_PER_OVERDUE_RECORD 1
#define PAUSE_MS 500

/* The default threshold if an index can have no parts, so that its scans read the whole delta */
#define THRESHOLD_WITHOUT_PARTS 2000

/* A table is overdue too with so many runs, or loose entries, that a merge is due for. */
#define MAX_RUNS 256
#define MAX_LOOSE 50000

/* Writers compact by themselves at this many times the bound. */
#define HELP_AT_LOAD 2

/* With this many runs, merges go before the slices of a round. */
#define MANY_RUNS 64

/* Counting is not free, so a writer looks only after sending this part of the threshold. */
#define LOOKS_PER_THRESHOLD 10
#define MAX_RECORDS_BETWEEN_LOOKS 10000

/* The most that a writer waits for each record: several times what it takes to fold one. */
#define WAIT_PER_RECORD_US 30
#define WAIT_STEP_MS 10

/* A writer that helps folds more than it sends, since some of its steps only pack. */
#define HELP_FACTOR 4

#define BURST_NAP_MS 60
#define MAX_BURST_NAPS 25

#define RETRY_FAILED_AFTER_MS 10000

/* Each key that cannot be folded costs a subtransaction, so many are tried again less often. */
#define RETRY_MS_PER_UNFOLDABLE 10

bool hm_compactor_is_missing = false;

bool
hm_is_older_than(TimestampTz time, Interval *age)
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

/* The number of pending records at which a round is due */
static int64
threshold_of(HmReader *reader, bool paused)
{
	const HmRule *rule = reader->table->rule;
	int64 grown = (int64) reader->rel->rd_rel->reltuples / ROWS_PER_DUE_RECORD;

	if (hm_table_is_sorted(reader->table))
		grown = reader->manifest->bottom_entries /
				(paused ? SORTED_ROWS_PER_RECORD_AT_REST : SORTED_ROWS_PER_DUE_RECORD);
	return rule->threshold_is_set ? rule->compact_after_records
								  : Max(rule->compact_after_records, grown);
}

/* The number of pending records at which writers are slowed */
static double
bound_of(HmReader *reader)
{
	const HmRule *rule = reader->table->rule;
	double grown = reader->rel->rd_rel->reltuples / ROWS_PER_OVERDUE_RECORD;

	if (rule->threshold_is_set)
		return (double) rule->compact_after_records * OVERDUE_FACTOR;
	if (hm_table_is_sorted(reader->table))
		grown =
			Max(grown, (double) reader->manifest->bottom_entries / SORTED_ROWS_PER_OVERDUE_RECORD);
	return Max((double) rule->compact_after_records * DEFAULT_OVERDUE_FACTOR, grown);
}

static bool
is_over_threshold(HmReader *reader, int64 pending, bool paused)
{
	return pending >= threshold_of(reader, paused) ||
		   (!reader->table->rule->threshold_is_set && pending >= THRESHOLD_WITHOUT_PARTS &&
			hm_survey_parts(reader->rel, reader->table, reader->manifest->runs,
							reader->manifest->nruns)
				.has_others);
}

/*
 * Has the oldest record waited for compact_after?  If that option is unset, a few records in a
 * large sorted table wait longer, in proportion to the rows that a round would write again for
 * them.
 */
static bool
has_waited_enough(HmReader *reader, int64 pending, TimestampTz oldest)
{
	const HmRule *rule = reader->table->rule;
	double factor =
		(double) reader->manifest->bottom_entries /
		(double) Max(rule->compact_after_records, pending * SORTED_ROWS_PER_RECORD_AT_REST);
	TimestampTz now = GetCurrentTimestamp();

	if (!rule->age_is_set && factor > 1)
		oldest = now - (TimestampTz) ((double) (now - oldest) / factor);
	return hm_is_older_than(oldest, rule->compact_after);
}

HmUrgency
hm_urgency(Relation rel)
{
	const HmRule *rule = hm_table_get(rel)->rule;
	HmUrgency urgency = {0};
	HmReader reader;
	HmBacklog backlog;
	HmFailure failure;
	HmHeldRecords held;
	HmRetired retired;
	int64 pending;
	bool paused;
	bool has_prepared;

	if (rule == NULL || !rule->auto_compact)
		return urgency;

	/* Nothing calls the worker at COMMIT PREPARED, so it keeps watch until it sees the records. */
	has_prepared = hm_others_are_prepared(RelationGetRelid(rel));
	if (!hm_reader_open_latest(&reader, rel))
		return urgency;
	hm_reader_measure(&reader, PG_INT64_MAX, &backlog);
	pending = backlog.entries - backlog.folded;
	urgency.fold = reader.manifest->folded_before != HM_INSTANT_NONE;

	/* Records that cannot be folded neither slow writers down nor keep the table due. */
	failure = hm_commits_failure(reader.table->store, reader.snapshot);
	if (failure.records > 0)
	{
		pending -= failure.records;
		backlog.oldest = Max(backlog.oldest, failure.at);
		urgency.fold |= is_time_to_retry(&failure);
	}

	/* Nor do those that the last round left because their keys were held or locked. */
	held = hm_still_held_up(&reader);
	pending -= held.entries;
	backlog.oldest = Max(backlog.oldest, held.at);

	paused = backlog.entries == 0 ||
			 TimestampDifferenceExceeds(backlog.newest, GetCurrentTimestamp(), PAUSE_MS);
	urgency.fold |= is_over_threshold(&reader, pending, paused) ||
					(pending > 0 && has_waited_enough(&reader, pending, backlog.oldest)) ||
					(reader.manifest->nbottom > 0 && !hm_table_is_sorted(reader.table));
	urgency.starts_large_round = !rule->threshold_is_set && !hm_table_is_sorted(reader.table) &&
								 pending >= threshold_of(&reader, paused) &&
								 reader.manifest->folded_before == HM_INSTANT_NONE;
	urgency.load = (double) (pending - backlog.own_entries) / bound_of(&reader);
	urgency.wants_workers = paused || urgency.load >= 1;

	urgency.merge = hm_plan_merge(&reader, &backlog, HM_INSTANT_OWN).is_due;
	urgency.merge_first = urgency.merge && reader.manifest->nruns >= MANY_RUNS;

	/* Runs that a round is about to take, or the last of a stream, are not worth copying first. */
	if (hm_table_is_sorted(reader.table) && urgency.fold && !urgency.merge_first &&
		backlog.loose == 0 && (paused || reader.manifest->folded_before == HM_INSTANT_NONE))
		urgency.merge = false;
	if (urgency.merge_first || (urgency.merge && backlog.loose > 0))
		hm_table_hurry(reader.table);
	if (urgency.merge)
		urgency.load =
			Max(urgency.load, Max((double) (reader.manifest->nruns - backlog.own_runs) / MAX_RUNS,
								  (double) (backlog.loose - backlog.own_loose) / MAX_LOOSE));

	urgency.close_epoch = hm_epochs_linger(reader.table->store, reader.snapshot);
	retired = hm_space_retired(rel, reader.table->store);
	urgency.release = retired == HM_RETIRED_TO_RELEASE;
	urgency.shrink = paused && !urgency.fold && !urgency.merge && retired != HM_RETIRED_IN_USE &&
					 hm_run_to_copy_down(&reader) != NULL;
	urgency.waiting = pending > 0 || failure.records > 0 || held.entries > 0 ||
					  retired != HM_NONE_RETIRED || has_prepared;
	hm_reader_close_latest(&reader);
	return urgency;
}

/*
 * A round that replaces rows costs about a pass over the base, however many records it has.  So
 * while writers are filling the backlog so fast that they will soon be slowed anyway, let them.
 */
static void
await_burst(Relation rel, double load)
{
	for (int naps = 0; naps < MAX_BURST_NAPS && load < 1; naps++)
	{
		double before = load;

		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, BURST_NAP_MS,
						 PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
		load = hm_urgency(rel).load;
		if ((load - before) * (MAX_BURST_NAPS - naps) < 1 - load)
			return;
	}
}

/* Merges and folds take turns, so that a stream starves neither. */
bool
hm_take_step(Relation rel, const HmUrgency *urgency, int64 min_keys)
{
	HmTable *table = hm_table_get(rel);
	HmUrgency after_burst;

	if (urgency->release)
		hm_space_release(rel, table->store);
	if (urgency->starts_large_round && !table->mostly_adds && min_keys == 0 && urgency->load < 1)
	{
		await_burst(rel, urgency->load);
		after_burst = hm_urgency(rel);
		urgency = &after_burst;
	}
	if (urgency->release && !urgency->fold && !urgency->merge && !urgency->shrink && min_keys == 0)
		hm_truncate_after_burst(rel);
	table->merged_last =
		urgency->merge && (urgency->merge_first || !urgency->fold || !table->merged_last);
	if (table->merged_last)
		hm_merge_step(rel, true);
	else if (urgency->fold)
		return hm_compact_step(rel, min_keys, urgency->wants_workers);
	else if (urgency->close_epoch)
		hm_merge_step(rel, false);
	else if (urgency->shrink)
		hm_shrink_step(rel);
	return false;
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
	HmUrgency urgency = hm_urgency(help->rel);
	int guc_level = NewGUCNestLevel();

	/* The owner's functions may have things to say about rows that this client cannot read. */
	hm_set_for_now("client_min_messages", "error");
	hm_take_step(help->rel, &urgency, help->nkeys);
	AtEOXact_GUC(false, guc_level);
}

void
hm_help_to_compact(Relation rel, int64 nkeys)
{
	TimestampTz began = GetCurrentTimestamp();
	ErrorData *error;

	if (!hm_lock_compaction(RelationGetRelid(rel), false))
		return;
	error = hm_attempt(compact_for_others, &(Help){rel, nkeys});
	hm_count_work(RelationGetRelid(rel), HM_MICROSECONDS_SLOWED, GetCurrentTimestamp() - began);
	if (error == NULL)
		return;
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(error);
	ereport(LOG_SERVER_ONLY,
			(errcode(error->sqlerrcode), errmsg("could not compact table \"%s\": %s",
												RelationGetRelationName(rel), error->message)));
	hm_commits_set_failure(hm_table_get(rel)->store, &(HmFailure){.message = error->message});
}

/* Has this transaction locked the table against writers, or taken its compaction lock? */
static bool
keeps_workers_out(Relation rel)
{
	return CheckRelationLockedByMe(rel, ShareLock, true) ||
		   hm_table_xact(RelationGetRelid(rel))->compacted;
}

/*
 * Wait while the table is over its bound, for some time at most.  Returns true if the caller should
 * compact it instead: nobody does, and either no worker can or the workers are far behind.
 */
static bool
await_compaction(Relation rel, HmTable *table, TimestampTz give_up_at, bool may_help)
{
	for (bool woken = false;; woken = true)
	{
		HmUrgency urgency = hm_urgency(rel);

		if (!(urgency.fold || urgency.merge) || hm_compaction_is_failing(table))
			return false;
		if (!hm_others_are_compacting(table->relid))
		{
			if (may_help && (hm_compactor_is_missing || urgency.load >= HELP_AT_LOAD))
				return true;
			if (!woken)
				hm_table_wake_compactor(table);
		}

		if (urgency.load < 1 || GetCurrentTimestamp() >= give_up_at || keeps_workers_out(rel))
			return false;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, WAIT_STEP_MS,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		hm_count_work(table->relid, HM_MICROSECONDS_SLOWED, (int64) WAIT_STEP_MS * 1000);
	}
}

int64
hm_wait_for_backlog(Relation rel, int64 nrecords, bool may_help)
{
	HmTable *table = hm_table_get(rel);
	int64 between_looks =
		Min(table->rule->compact_after_records / LOOKS_PER_THRESHOLD, MAX_RECORDS_BETWEEN_LOOKS);

	if (!table->rule->auto_compact || !hm_auto_compact)
		return 0;

	/* At random, so that it works for clients that send a few records and disconnect. */
	if (pg_prng_double(&pg_global_prng_state) * (double) between_looks > (double) nrecords)
		return 0;
	nrecords = Max(nrecords, between_looks);

	hm_table_wants_compactor(table);
	if (nrecords >= table->rule->compact_after_records)
		hm_table_wake_compactor(table);
	return await_compaction(rel, table, GetCurrentTimestamp() + nrecords * WAIT_PER_RECORD_US,
							may_help)
			   ? nrecords * HELP_FACTOR
			   : 0;
}
