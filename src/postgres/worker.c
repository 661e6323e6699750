/*
 * worker.c
 *	  Background compaction, and clean-up of history.
 *
 * A database has at most one worker.  Any backend that meets pending records starts it, and it
 * exits when nothing is pending.  It needs no shared memory: it is known to be alive by a lock it
 * holds.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/relation.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "history/clean.h"
#include "postgres/seams.h"
#include "storage/catalog.h"
#include "storage/timeline.h"
#include "table/backlog.h"
#include "table/compact.h"
#include "table/deferral.h"
#include "table/expire.h"
#include "table/locks.h"
#include "table/table.h"

#define WORKER_LOCK_KIND 0x6805

#define NAP_MS 100
#define LOOK_EVERY_MS 500
#define CALL_EVERY_MS 1000

/* With many tables, a survey of them all is followed by a pause of this many times its length. */
#define SURVEY_PAUSE_FACTOR 50
#define MAX_SURVEY_PAUSE_MS 5000

/* Longer than CALL_EVERY_MS, so that a backend that has just called need not call again. */
#define EXIT_AFTER_IDLE_MS 3000

#define WARN_EVERY_MS 60000
#define RETRY_FAILED_AFTER_MS 10000
#define EXPIRE_EVERY_MS 60000

/* History that expires later is left to a worker that a later write or read starts. */
#define STAY_FOR_HISTORY_MS 60000
#define COMMITS_PER_CLEAN_UP 20000

PGDLLEXPORT void hm_worker_main(Datum database);

typedef enum Outcome
{
	NOTHING_TO_DO,
	WAITING,
	WORKED
} Outcome;

typedef struct Survey
{
	Outcome most;
	List *busy;		 /* the tables that were worked on */
	int64 wasted_us; /* on the others */
} Survey;

static bool is_worker = false;

static bool
has_passed(TimestampTz since, int milliseconds)
{
	return TimestampDifferenceExceeds(since, GetCurrentTimestamp(), milliseconds);
}

static bool
is_free(LOCKTAG *tag, LOCKMODE mode)
{
	return LockAcquire(tag, mode, true, true) != LOCKACQUIRE_NOT_AVAIL &&
		   LockRelease(tag, mode, true);
}

/* An advisory lock outlasts an aborted transaction.  SQL can take only those of kinds 1 and 2. */
static LOCKTAG *
worker_lock(void)
{
	static LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, WORKER_LOCK_KIND);
	return &tag;
}

static void
call_worker(void)
{
	static TimestampTz called_at = 0;
	static TimestampTz warned_at = 0;
	BackgroundWorker worker = {.bgw_flags =
								   BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_name = "hudimerge compactor",
							   .bgw_type = "hudimerge compactor",
							   .bgw_library_name = "hudimerge",
							   .bgw_function_name = "hm_worker_main",
							   .bgw_main_arg = ObjectIdGetDatum(MyDatabaseId)};

	if (is_worker || !has_passed(called_at, CALL_EVERY_MS) || IsInParallelMode() ||
		IsBinaryUpgrade || !IsUnderPostmaster || RecoveryInProgress())
		return;
	called_at = GetCurrentTimestamp();
	hm_compactor_is_missing =
		is_free(worker_lock(), ShareLock) && !RegisterDynamicBackgroundWorker(&worker, NULL);

	if (hm_compactor_is_missing && has_passed(warned_at, WARN_EVERY_MS))
	{
		warned_at = called_at;
		ereport(
			WARNING,
			(errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			 errmsg("could not start the hudimerge compactor: no background worker slot is free"),
			 errdetail("Transactions that write to a table will compact it as they commit."),
			 errhint("Consider increasing max_worker_processes.")));
	}
}

void
hm_worker_init(void)
{
	hm_compactor_wanted_hook = call_worker;
}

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

/* Allocated in the caller's memory context. */
static List *
list_tables(void)
{
	MemoryContext caller = CurrentMemoryContext;
	List *tables = NIL;
	Relation classes;
	TableScanDesc scan;
	HeapTuple tuple;
	Oid access_method;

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

/* The worker never queues for a table: DDL goes first.  Sets '*busy' if it had to give way. */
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

static Outcome
compact_if_due(Relation rel, bool expire)
{
	const HmTable *table = hm_table_get(rel);
	HmUrgency urgency = hm_urgency(rel);
	TimestampTz failed_at;

	if (!hm_table_has_key(table) || !table->rule->auto_compact)
		return NOTHING_TO_DO;
	if (urgency < HM_DUE && !(expire && hm_has_expired_tombstones(rel)))
		return urgency == HM_NOTHING_PENDING ? NOTHING_TO_DO : WAITING;
	if ((hm_timeline_last_failure(table->store, GetActiveSnapshot(), &failed_at) != NULL &&
		 !has_passed(failed_at, RETRY_FAILED_AFTER_MS)) ||
		!hm_lock_compaction(table->relid, false))
		return WAITING;

	pgstat_report_activity(STATE_RUNNING, psprintf("compacting %s", RelationGetRelationName(rel)));
	hm_compact_step(rel, 0);
	return WORKED;
}

static Outcome
clean_if_due(Relation rel)
{
	const HmTable *table = hm_table_get(rel);
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz due;

	if (!hm_table_keeps_history(table) || !table->rule->auto_compact)
		return NOTHING_TO_DO;
	due = hm_history_clean_due(rel);
	if (due > now)
		return due < TimestampTzPlusMilliseconds(now, STAY_FOR_HISTORY_MS) ? WAITING
																		   : NOTHING_TO_DO;
	pgstat_report_activity(STATE_RUNNING,
						   psprintf("cleaning the history of %s", RelationGetRelationName(rel)));
	return hm_clean_history(rel, COMMITS_PER_CLEAN_UP) ? WORKED : WAITING;
}

/* If this fails too, the worker exits, and the next backend that needs one starts another. */
static void
record_failure(Oid relid, const char *message)
{
	Relation rel;
	bool busy;

	begin_transaction();
	rel = try_open(relid, &busy);
	if (rel != NULL)
	{
		if (hm_table_has_key(hm_table_get(rel)) && hm_lock_compaction(relid, false))
			hm_timeline_add_failure(hm_table_get(rel)->store, message);
		relation_close(rel, NoLock);
	}
	commit_transaction();
}

static Outcome
tend_table(Oid relid, bool expire)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile Outcome outcome = WAITING;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		Relation rel;
		bool busy;

		begin_transaction();
		rel = try_open(relid, &busy);
		if (rel != NULL)
		{
			Outcome compacted = compact_if_due(rel, expire);
			Outcome cleaned = clean_if_due(rel);

			outcome = Max(compacted, cleaned);
			relation_close(rel, NoLock);
		}
		else if (!busy)
			outcome = NOTHING_TO_DO;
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
		outcome = WAITING;
	}
	PG_END_TRY();

	if (error != NULL)
		record_failure(relid, error->message);
	MemoryContextSwitchTo(caller);
	pgstat_report_activity(STATE_IDLE, NULL);
	pgstat_report_stat(false);
	return outcome;
}

/* DROP DATABASE, and the commands that copy, move or rename one, lock it and wait for us to go. */
static bool
should_exit(void)
{
	LOCKTAG database;

	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	SET_LOCKTAG_OBJECT(database, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	return !is_free(&database, RowExclusiveLock);
}

static void
nap(int milliseconds)
{
	for (int slept = 0; slept < milliseconds; slept += NAP_MS)
	{
		if (should_exit())
			proc_exit(0);
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, NAP_MS,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}

/* One step for each table in turn, so that a large one does not starve the rest. */
static Survey
survey(List *tables, bool expire)
{
	Survey result = {NOTHING_TO_DO};
	ListCell *cell;

	foreach (cell, tables)
	{
		TimestampTz began = GetCurrentTimestamp();
		Outcome outcome;

		if (should_exit())
			proc_exit(0);
		outcome = tend_table(lfirst_oid(cell), expire);
		result.most = Max(result.most, outcome);
		if (outcome == WORKED)
			result.busy = lappend_oid(result.busy, lfirst_oid(cell));
		else
			result.wasted_us += GetCurrentTimestamp() - began;
	}
	return result;
}

/* Between two surveys of all tables, only those that the first found busy are looked at. */
static void
tend_busy_tables(const Survey *all, bool expire)
{
	TimestampTz began = GetCurrentTimestamp();
	int pause = (int) Min(all->wasted_us * SURVEY_PAUSE_FACTOR / 1000, MAX_SURVEY_PAUSE_MS);

	do
	{
		if (survey(all->busy, expire).most == WORKED)
			continue;
		pgstat_report_stat(true);
		nap(LOOK_EVERY_MS);
	} while (!has_passed(began, pause));
}

/* A backend that is looking for us holds the lock for a moment, and another worker for good. */
static bool
take_worker_lock(void)
{
	for (int attempt = 0; attempt < 3; attempt++)
	{
		if (LockAcquire(worker_lock(), ExclusiveLock, true, true) != LOCKACQUIRE_NOT_AVAIL)
			return true;
		nap(NAP_MS);
	}
	return false;
}

static void
work_until_idle(MemoryContext per_survey)
{
	TimestampTz needed_at = GetCurrentTimestamp();
	TimestampTz expired_at = 0;

	while (!has_passed(needed_at, EXIT_AFTER_IDLE_MS))
	{
		bool expire = has_passed(expired_at, EXPIRE_EVERY_MS);
		Survey all;

		MemoryContextReset(per_survey);
		MemoryContextSwitchTo(per_survey);
		all = survey(list_tables(), expire);
		if (expire && all.most != WORKED)
			expired_at = GetCurrentTimestamp();
		tend_busy_tables(&all, expire);
		if (all.most != NOTHING_TO_DO)
			needed_at = GetCurrentTimestamp();
	}
}

void
hm_worker_main(Datum database)
{
	static const char *const settings[][2] = {{"default_transaction_isolation", "read committed"},
											  {"default_transaction_read_only", "off"},
											  {"search_path", HM_COMPACTOR_SEARCH_PATH},
											  {"synchronous_commit", "local"},
											  {"statement_timeout", "0"},
											  {"lock_timeout", "0"}};
	MemoryContext per_survey =
		AllocSetContextCreate(TopMemoryContext, "hudimerge survey", ALLOCSET_DEFAULT_SIZES);

	is_worker = true;
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
	for (int i = 0; i < lengthof(settings); i++)
		SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);

	while (take_worker_lock())
	{
		work_until_idle(per_survey);

		/* Whoever wrote since the last survey saw the lock, and started no other worker. */
		LockRelease(worker_lock(), ExclusiveLock, true);
		if (survey(list_tables(), false).most == NOTHING_TO_DO)
			break;
	}
	proc_exit(0);
}
