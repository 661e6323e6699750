/*
 * worker.c
 *	  The background worker: when it runs, and which tables it compacts.
 *
 * A database has at most one worker.  Any backend that meets pending records calls for it, and it
 * exits when nothing is pending, or to give another database its turn.  See pool.h.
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
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "compact/backlog.h"
#include "table/table.h"
#include "worker/autocompact.h"
#include "worker/pool.h"
#include "worker/worker.h"

#define NAP_MS 100
#define LOOK_EVERY_MS 500
#define CALL_EVERY_MS 1000

/* With many tables, a survey of them all is followed by a pause of this many times its length. */
#define SURVEY_PAUSE_FACTOR 50
#define MAX_SURVEY_PAUSE_MS 5000

/* Longer than CALL_EVERY_MS, so that a backend that has just called need not call again. */
#define EXIT_AFTER_IDLE_MS 3000

/*
 * While other databases wait for a worker: how long a busy database keeps its own, and how soon a
 * quiet one that gave way is due again.
 */
#define TURN_MS 5000
#define REVISIT_AFTER_MS 5000

#define WARN_EVERY_MS 60000
#define EXPIRE_EVERY_MS 60000

PGDLLEXPORT void hm_worker_main(Datum database);

/* The result of one pass over a list of tables */
typedef struct Survey
{
	HmAutocompactResult most; /* the greatest of the tables' results */
	List *busy;				  /* the tables that were worked on */
	int64 wasted_us;		  /* time spent on the others */
} Survey;

static bool is_worker = false;

static bool
has_passed(TimestampTz since, int milliseconds)
{
	return TimestampDifferenceExceeds(since, GetCurrentTimestamp(), milliseconds);
}

/* Could this lock be had without waiting?  It is not kept. */
static bool
is_free(LOCKTAG *tag, LOCKMODE mode)
{
	return LockAcquire(tag, mode, true, true) != LOCKACQUIRE_NOT_AVAIL &&
		   LockRelease(tag, mode, true);
}

static Oid
database_owner(void)
{
	return GetSysCacheOid1(DATABASEOID, Anum_pg_database_datdba, ObjectIdGetDatum(MyDatabaseId));
}

/*
 * The hook by which a backend that meets pending records asks for a worker, at most once in
 * CALL_EVERY_MS.  Sets hm_compactor_is_missing, and warns now and then if no slot is free.
 */
static void
call_worker(void)
{
	static TimestampTz called_at = 0;
	static TimestampTz warned_at = 0;
	HmServing serving;

	if (is_worker || !has_passed(called_at, CALL_EVERY_MS) || IsInParallelMode() ||
		IsBinaryUpgrade || !IsUnderPostmaster || RecoveryInProgress())
		return;
	called_at = GetCurrentTimestamp();
	serving = hm_pool_call(database_owner());
	hm_compactor_is_missing = serving != HM_SERVED;
	if (serving == HM_NO_SLOT && has_passed(warned_at, WARN_EVERY_MS))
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

/*
 * Process interrupts and a pending reload, and say whether a command wants the database to itself.
 * DROP DATABASE, and the commands that copy, move or rename one, lock it and then wait for its
 * other processes to exit.
 */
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

/* Sleep in short intervals, and exit the process as soon as should_exit() says so. */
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

/*
 * Take one step for each table in turn, so that a large one does not starve the rest.  Exits the
 * process if should_exit() says so.
 */
static Survey
survey(List *tables, bool expire)
{
	Survey result = {HM_NOTHING_TO_DO};
	ListCell *cell;

	foreach (cell, tables)
	{
		TimestampTz began = GetCurrentTimestamp();
		HmAutocompactResult outcome;

		if (should_exit())
			proc_exit(0);
		outcome = hm_autocompact_table(lfirst_oid(cell), expire);
		result.most = Max(result.most, outcome);
		if (outcome == HM_WORKED)
			result.busy = lappend_oid(result.busy, lfirst_oid(cell));
		else
			result.wasted_us += GetCurrentTimestamp() - began;
	}
	return result;
}

/*
 * Fill the pause between two surveys of all tables by working on those that the last one found
 * busy.  The pause is in proportion to the time that it spent on idle tables, which bounds the cost
 * of having many.
 */
static void
compact_busy_tables(const Survey *all, bool expire)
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

/*
 * Let the database's owner terminate this worker.  DROP DATABASE ...  FORCE ends only the processes
 * of roles whose rights its user has, and it goes by MyProc->roleId.  Setting that field gives the
 * worker no rights.
 */
static void
answer_to_database_owner(void)
{
	MemoryContext caller = CurrentMemoryContext;

	StartTransactionCommand();
	MyProc->roleId = database_owner();
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
}

/*
 * Decide after a survey whether to exit: because the database is idle and has left the pool, or
 * because another database's worker has been started in this one's place.  'started_at' is when
 * this worker began, and 'surveyed_at' when the survey did.
 */
static bool
is_done(const Survey *all, TimestampTz started_at, TimestampTz surveyed_at)
{
	TimestampTz now = GetCurrentTimestamp();

	if (all->most == HM_NOTHING_TO_DO &&
		hm_pool_retire(TimestampTzPlusMilliseconds(surveyed_at, -EXIT_AFTER_IDLE_MS)))
		return true;
	hm_pool_start_next();
	if (all->most == HM_WORKED)
		return has_passed(started_at, TURN_MS) && hm_pool_give_way(now);
	return hm_pool_give_way(TimestampTzPlusMilliseconds(now, REVISIT_AFTER_MS));
}

/* The main loop.  Returns when the worker no longer claims its database. */
static void
serve_database(void)
{
	MemoryContext per_survey =
		AllocSetContextCreate(TopMemoryContext, "hudimerge survey", ALLOCSET_DEFAULT_SIZES);
	TimestampTz started_at = GetCurrentTimestamp();
	TimestampTz expired_at = 0;

	for (;;)
	{
		TimestampTz surveyed_at = GetCurrentTimestamp();
		bool expire = has_passed(expired_at, EXPIRE_EVERY_MS);
		Survey all;

		MemoryContextReset(per_survey);
		MemoryContextSwitchTo(per_survey);
		answer_to_database_owner();
		all = survey(hm_tables_to_autocompact(), expire);
		if (expire && all.most != HM_WORKED)
			expired_at = GetCurrentTimestamp();
		if (is_done(&all, started_at, surveyed_at))
			return;
		compact_busy_tables(&all, expire);
	}
}

/* Entry point of the background worker.  The argument is the database's OID. */
void
hm_worker_main(Datum database)
{
	/* As autovacuum does, override the settings that are meant for applications. */
	static const char *const settings[][2] = {
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"search_path", HM_OWNERS_SEARCH_PATH},
		{"synchronous_commit", "local"},
		{"zero_damaged_pages", "off"},
		{"statement_timeout", "0"},
#if PG_VERSION_NUM >= 170000
		{"transaction_timeout", "0"},
#endif
		{"lock_timeout", "0"}
	};

	is_worker = true;
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	if (!hm_pool_join(DatumGetObjectId(database), &MyProc->roleId))
		proc_exit(0);

	for (int i = 0; i < lengthof(settings); i++)
		SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
	serve_database();
	proc_exit(0);
}
