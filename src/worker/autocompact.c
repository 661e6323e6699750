/*
 * autocompact.c
 *	  Steps of compaction, and clean-up of history.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/relation.h"
#include "access/xact.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compact/backlog.h"
#include "compact/compact.h"
#include "compact/expire.h"
#include "history/clean.h"
#include "storage/commits.h"
#include "table/cache.h"
#include "table/locks.h"
#include "worker/autocompact.h"

/*
 * The worker stays for history that expires within this time.  Anything later is left to a worker
 * that a later write or read starts.
 */
#define STAY_FOR_HISTORY_MS 60000
#define COMMITS_PER_CLEAN_UP 20000

/* Rows that are taken back add to the backlog, and must not be what slows writers. */
#define MAX_LOAD_TO_TAKE_BACK 0.7

/* Passes are at least this far apart, whatever compact_after says. */
#define MIN_PASS_INTERVAL_MS 1000

/*
 * Expired tombstones start a round only this long after the last, since under a stream of delete
 * events there are always some.  A look that finds none is followed by a pause of so many times its
 * length.
 */
#define EXPIRE_EVERY_MS 60000
#define LOOK_PAUSE_FACTOR 1000

static void
begin_transaction(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
}

static void
commit_transaction(void)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
}

List *
hm_tables_to_autocompact(void)
{
	MemoryContext caller = CurrentMemoryContext;
	List *tables = NIL;
	Relation classes;
	TableScanDesc scan;
	HeapTuple tuple;
	Oid access_method;

	Assert(!IsTransactionState());

	begin_transaction();
	access_method = get_am_oid("hudimerge", true);
	classes = table_open(RelationRelationId, AccessShareLock);
	scan = table_beginscan_catalog(classes, 0, NULL);
	MemoryContextSwitchTo(caller);
	while (OidIsValid(access_method) && (tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_class table = (Form_pg_class) GETSTRUCT(tuple);

		if (table->relam == access_method && table->relkind == RELKIND_RELATION &&
			table->relpersistence != RELPERSISTENCE_TEMP)
			tables = lappend_oid(tables, table->oid);
	}
	table_endscan(scan);
	table_close(classes, AccessShareLock);
	commit_transaction();
	MemoryContextSwitchTo(caller);
	return tables;
}

/*
 * Open a table under RowExclusiveLock, without waiting, so that the worker never queues behind DDL.
 * Returns NULL if the lock is not free, which sets '*busy', or if this is no longer a hudimerge
 * table.
 */
static Relation
try_open(Oid relid, bool *busy)
{
	Relation rel;

	*busy = !ConditionalLockRelationOid(relid, RowExclusiveLock);
	rel = *busy ? NULL : try_relation_open(relid, NoLock);
	if (rel != NULL && !hm_is_table(rel))
	{
		relation_close(rel, NoLock);
		return NULL;
	}
	return rel;
}

/* What this worker remembers of a table */
typedef struct Schedule
{
	Oid relid;
	TimestampTz expire_at; /* when to look for expired tombstones */
	TimestampTz heap_noted_at;
	HmTakeBack pass; /* over the rows that were in the heap then */
} Schedule;

static void
note_heap(Schedule *schedule)
{
	schedule->heap_noted_at = GetCurrentTimestamp();
	schedule->pass = (HmTakeBack){ReadNextTransactionId()};
}

static Schedule *
schedule_of(Oid relid)
{
	static HTAB *schedules = NULL;
	Schedule *schedule;
	bool found;

	if (schedules == NULL)
		schedules = hash_create("hudimerge schedules", 16,
								&(HASHCTL){.keysize = sizeof(Oid), .entrysize = sizeof(Schedule)},
								HASH_ELEM | HASH_BLOBS);
	schedule = hash_search(schedules, &relid, HASH_ENTER, &found);
	if (!found)
		*schedule = (Schedule){relid};
	return schedule;
}

/* Take the compaction lock if it is free, and the table may be compacted now. */
static bool
begin_step(Relation rel)
{
	if (hm_compaction_is_failing(hm_table_get(rel)) || hm_awaits_reindex(rel) ||
		!hm_lock_compaction(RelationGetRelid(rel), false))
		return false;
	pgstat_report_activity(STATE_RUNNING, psprintf("compacting %s", RelationGetRelationName(rel)));
	return true;
}

/*
 * Take back some of the rows that have been in the heap for compact_after.  That waits for the end
 * of a round, and gives way to the next once it is overdue.  It takes the compaction lock.
 */
static HmAutocompactResult
take_back_if_due(Relation rel, const HmUrgency *urgency, Schedule *schedule)
{
	const HmTable *table = hm_table_get(rel);
	HmReader reader;
	Schedule going_on;
	bool in_round;
	bool has_some;

	if (!hm_table_is_sorted(table) || !hm_reader_open_latest(&reader, rel))
		return HM_NOTHING_TO_DO;
	in_round = reader.manifest->folded_before != HM_INSTANT_NONE;
	has_some = !in_round && hm_may_take_back(&reader);
	hm_reader_close_latest(&reader);
	if (!has_some)
		return HM_NOTHING_TO_DO;

	if (schedule->heap_noted_at == 0)
		note_heap(schedule);
	if (!hm_is_older_than(schedule->heap_noted_at, table->rule->compact_after) ||
		!TimestampDifferenceExceeds(schedule->heap_noted_at, GetCurrentTimestamp(),
									MIN_PASS_INTERVAL_MS) ||
		urgency->merge_first || urgency->load >= MAX_LOAD_TO_TAKE_BACK || !begin_step(rel))
		return HM_WAITING;

	/* An error ends the pass, which would otherwise fail again ahead of every round. */
	going_on = *schedule;
	note_heap(schedule);
	hm_take_back_step(rel, &going_on.pass);
	if (!going_on.pass.is_done)
		*schedule = going_on;
	return HM_WORKED;
}

/* Is it time to look for expired tombstones, and are there any?  Looking reads all the marks. */
static bool
expiry_is_due(Relation rel, Schedule *schedule)
{
	TimestampTz began = GetCurrentTimestamp();
	int64 pause_ms;

	if (began < schedule->expire_at)
		return false;
	if (hm_has_expired_tombstones(rel))
		return true;
	pause_ms = (GetCurrentTimestamp() - began) * LOOK_PAUSE_FACTOR / 1000;
	schedule->expire_at = TimestampTzPlusMilliseconds(began, Min(pause_ms, EXPIRE_EVERY_MS));
	return false;
}

/*
 * Take one step of compaction if one is due and the compaction lock is free.  The caller has the
 * table open, and commits afterwards.
 */
static HmAutocompactResult
compact_if_due(Relation rel)
{
	const HmTable *table = hm_table_get(rel);
	HmUrgency urgency = hm_urgency(rel);
	HmAutocompactResult of_heap;
	Schedule *schedule;

	if (!hm_table_has_key(table) || !table->rule->auto_compact)
		return HM_NOTHING_TO_DO;
	schedule = schedule_of(table->relid);
	of_heap = take_back_if_due(rel, &urgency, schedule);
	if (of_heap == HM_WORKED)
		return HM_WORKED;

	/* Expiry follows a round, so that the records which a tombstone hides go before it does. */
	if (!urgency.fold && expiry_is_due(rel, schedule))
		urgency = (HmUrgency){.fold = true};
	if (!hm_is_due(&urgency))
		return urgency.waiting ? HM_WAITING : of_heap;
	if (!begin_step(rel))
		return HM_WAITING;

	if (hm_take_step(rel, &urgency, 0))
		schedule->expire_at = 0;
	else if (urgency.fold)
		schedule->expire_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), EXPIRE_EVERY_MS);
	return HM_WORKED;
}

/* Drop a bounded amount of expired history, if any is due.  The caller has the table open. */
static HmAutocompactResult
clean_if_due(Relation rel)
{
	const HmTable *table = hm_table_get(rel);
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz due;

	if (!hm_table_keeps_history(table) || !table->rule->auto_compact)
		return HM_NOTHING_TO_DO;
	due = hm_history_clean_due(rel);
	if (due > now)
		return due < TimestampTzPlusMilliseconds(now, STAY_FOR_HISTORY_MS) ? HM_WAITING
																		   : HM_NOTHING_TO_DO;
	pgstat_report_activity(STATE_RUNNING,
						   psprintf("cleaning the history of %s", RelationGetRelationName(rel)));
	return hm_clean_history(rel, COMMITS_PER_CLEAN_UP) ? HM_WORKED : HM_WAITING;
}

/*
 * Store an error's message as the table's last failure, in a new transaction, unless the table or
 * its compaction lock is busy.  If this fails too the worker exits, and the next backend that needs
 * one starts another.
 */
static void
record_failure(Oid relid, char *message)
{
	Relation rel;
	bool busy;

	begin_transaction();
	rel = try_open(relid, &busy);
	if (rel != NULL)
	{
		if (hm_table_has_key(hm_table_get(rel)) && hm_lock_compaction(relid, false))
			hm_commits_set_failure(hm_table_get(rel)->store, &(HmFailure){.message = message});
		relation_close(rel, NoLock);
	}
	commit_transaction();
}

HmAutocompactResult
hm_autocompact_table(Oid relid)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile HmAutocompactResult outcome = HM_WAITING;
	ErrorData *volatile error = NULL;

	Assert(!IsTransactionState());

	PG_TRY();
	{
		Relation rel;
		bool busy;

		begin_transaction();
		rel = try_open(relid, &busy);
		if (rel != NULL)
		{
			HmAutocompactResult compacted = compact_if_due(rel);
			HmAutocompactResult cleaned = clean_if_due(rel);

			outcome = Max(compacted, cleaned);
			relation_close(rel, NoLock);
		}
		else if (!busy)
			outcome = HM_NOTHING_TO_DO;
		commit_transaction();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		EmitErrorReport();
		AbortOutOfAnyTransaction();
		FlushErrorState();
		RESUME_INTERRUPTS();
		outcome = HM_WAITING;
	}
	PG_END_TRY();

	if (error != NULL)
		record_failure(relid, error->message);
	MemoryContextSwitchTo(caller);
	pgstat_report_activity(STATE_IDLE, NULL);
	pgstat_report_stat(false);
	return outcome;
}
