/*
 * worker.c
 *	  The background worker: when it runs, and which tables it tends.
 *
 * A database has at most one worker.  Any backend that meets pending records starts it, and it
 * exits when nothing is pending.  It needs no shared memory: it is known to be alive by a lock it
 * holds.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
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
#include "utils/timestamp.h"

#include "compact/backlog.h"
#include "postgres/seams.h"
#include "postgres/tend.h"
#include "table/deferral.h"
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
#define EXPIRE_EVERY_MS 60000

PGDLLEXPORT void hm_worker_main(Datum database);

typedef struct Survey
{
	HmTending most;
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
	Survey result = {HM_NOTHING_TO_DO};
	ListCell *cell;

	foreach (cell, tables)
	{
		TimestampTz began = GetCurrentTimestamp();
		HmTending outcome;

		if (should_exit())
			proc_exit(0);
		outcome = hm_tend_table(lfirst_oid(cell), expire);
		result.most = Max(result.most, outcome);
		if (outcome == HM_WORKED)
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
		if (survey(all->busy, expire).most == HM_WORKED)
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
		all = survey(hm_tables_to_tend(), expire);
		if (expire && all.most != HM_WORKED)
			expired_at = GetCurrentTimestamp();
		tend_busy_tables(&all, expire);
		if (all.most != HM_NOTHING_TO_DO)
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
		if (survey(hm_tables_to_tend(), false).most == HM_NOTHING_TO_DO)
			break;
	}
	proc_exit(0);
}
