/*
 * worker.c
 *	  The background worker: when it runs, and which tables it compacts.
 *
 * A worker serves one database, and gives its tables turns in a circle.  Any backend that meets
 * pending records calls for one, and it exits when nothing is pending, or to give another database
 * its turn.  See pool.h.
 */
#include "postgres.h"

#include "access/xact.h"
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

#include "table/table.h"
#include "util/delay.h"
#include "util/worker_settings.h"
#include "worker/autocompact.h"
#include "worker/call.h"
#include "worker/pool.h"
#include "worker/watch.h"
#include "worker/worker.h"

#define NAP_MS 100
#define LOOK_EVERY_MS 500

/* Writers may keep waking a worker for a table that it can do nothing about. */
#define MIN_NAP_US 5000

/* With many tables, a survey of them all is followed by a pause of this many times its length. */
#define SURVEY_PAUSE_FACTOR 50
#define MAX_SURVEY_PAUSE_MS 5000

/* Longer than the time between a backend's calls, so that a worker outlasts each of them. */
#define EXIT_AFTER_IDLE_MS 3000

/* A table's turn ends with the first step that ends after this long. */
#define TABLE_TURN_MS 200

/*
 * While other databases wait for a worker: how long a busy database keeps its own, and how soon a
 * quiet one that gave way is due again.
 */
#define DATABASE_TURN_MS 2000
#define REVISIT_AFTER_MS 5000

PGDLLEXPORT void hm_worker_main(Datum database);

/* The result of one pass over a list of tables */
typedef struct Survey
{
	HmAutocompactResult most; /* the greatest of the tables' results */
	List *busy;				  /* the tables that were worked on */
	int64 wasted_us;		  /* time spent on the others */
} Survey;

static TimestampTz started_at;
static TimestampTz worked_at; /* when the last turn with work ended, or else started_at */

/* The table that was last worked on, at first by an earlier worker.  A pass begins after it. */
static Oid last_table;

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

void
hm_worker_init(void)
{
	hm_define_worker_settings();
	hm_start_calling_workers();
}

/* Make hudimerge.worker_mem this process's maintenance_work_mem, or else reset that. */
static void
apply_worker_mem(void)
{
	char kilobytes[16];

	snprintf(kilobytes, sizeof(kilobytes), "%d", hm_worker_mem);
	SetConfigOption("maintenance_work_mem", hm_worker_mem >= 0 ? kilobytes : NULL, PGC_SUSET,
					PGC_S_SESSION);
}

/*
 * Process interrupts and a pending reload.  Exit if the settings leave no room for this worker, or
 * if a command wants the database to itself.  DROP DATABASE, and the commands that copy, move or
 * rename one, lock it and then wait for its other processes to exit.
 */
static void
exit_if_unwanted(void)
{
	LOCKTAG database;

	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
		apply_worker_mem();
	}
	SET_LOCKTAG_OBJECT(database, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (!is_free(&database, RowExclusiveLock) || hm_pool_leave_if_too_many())
		proc_exit(0);
}

/* Sleep until it is time to look at the tables again, or a backend wakes this worker. */
static void
nap(void)
{
	TimestampTz began = GetCurrentTimestamp();

	pgstat_report_stat(true);
	pg_usleep(MIN_NAP_US);
	while (!hm_pool_was_woken() && !has_passed(began, LOOK_EVERY_MS))
	{
		exit_if_unwanted();
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, NAP_MS,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}

/* Take one step on a table, and then sleep off its cost, with no lock held. */
static HmAutocompactResult
take_step(Oid relid, int workers)
{
	HmAutocompactResult outcome;

	exit_if_unwanted();
	hm_delay_begin(workers);
	outcome = hm_autocompact_table(relid);
	while (outcome == HM_WORKED && hm_delay_owed_us() > 0)
	{
		hm_delay_pay();
		exit_if_unwanted();
	}
	hm_delay_end();
	return outcome;
}

/* Take steps on a table until none is due or its turn is over, unless another worker has it. */
static HmAutocompactResult
take_turn(Oid relid)
{
	TimestampTz began = GetCurrentTimestamp();
	int workers = hm_pool_claim_table(relid);
	HmAutocompactResult first;
	HmAutocompactResult last;

	if (workers == 0)
		return HM_WAITING;
	first = last = take_step(relid, workers);
	while (last == HM_WORKED && !has_passed(began, TABLE_TURN_MS))
		last = take_step(relid, workers);
	hm_pool_release_table(first == HM_WORKED);
	return first;
}

/* Order OIDs in a circle that begins after last_table.  The subtraction wraps around. */
static int
compare_turns(const ListCell *a, const ListCell *b)
{
	Oid first = lfirst_oid(a) - last_table - 1;
	Oid second = lfirst_oid(b) - last_table - 1;

	return (first > second) - (first < second);
}

/*
 * Give each table a turn.  Call for another worker if several have work, and so keep each other
 * waiting.  Exits the process if it gives way to another database.
 */
static Survey
survey(List *tables)
{
	TimestampTz pass_began = GetCurrentTimestamp();
	Survey result = {HM_NOTHING_TO_DO};
	ListCell *cell;

	list_sort(tables, compare_turns);
	foreach (cell, tables)
	{
		TimestampTz began = GetCurrentTimestamp();
		HmAutocompactResult outcome = take_turn(lfirst_oid(cell));

		result.most = Max(result.most, outcome);
		if (outcome != HM_WORKED)
		{
			result.wasted_us += GetCurrentTimestamp() - began;
			continue;
		}
		result.busy = lappend_oid(result.busy, lfirst_oid(cell));
		last_table = lfirst_oid(cell);
		worked_at = GetCurrentTimestamp();
		hm_pool_start_next(list_length(result.busy) > 1 &&
						   has_passed(pass_began + result.wasted_us, 2 * TABLE_TURN_MS));
		if (hm_pool_give_way(has_passed(started_at, DATABASE_TURN_MS), worked_at))
			proc_exit(0);
	}
	return result;
}

/* After a pass without work: exit if another database needs a worker, or this one has enough. */
static void
exit_if_spare(void)
{
	hm_pool_start_next(false);
	if (hm_pool_give_way(true,
						 TimestampTzPlusMilliseconds(GetCurrentTimestamp(), REVISIT_AFTER_MS)) ||
		(has_passed(worked_at, EXIT_AFTER_IDLE_MS) && hm_pool_leave_to_others()))
		proc_exit(0);
}

/*
 * Fill the pause between two surveys of all tables by working on those that the last one found
 * busy, and those that backends are calling for.  The pause is in proportion to the time that it
 * spent on idle tables, which bounds the cost of having many.
 */
static void
compact_busy_tables(const Survey *all)
{
	TimestampTz began = GetCurrentTimestamp();
	int pause = (int) Min(all->wasted_us * SURVEY_PAUSE_FACTOR / 1000, MAX_SURVEY_PAUSE_MS);
	List *busy = list_copy(all->busy);

	do
	{
		List *tables = list_concat(hm_watched_tables(), busy);

		list_sort(tables, list_oid_cmp);
		list_deduplicate_oid(tables);
		list_free(busy);
		busy = survey(tables).busy;
		list_free(tables);
		if (busy != NIL)
			continue;
		exit_if_spare();
		nap();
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
	MyProc->roleId =
		GetSysCacheOid1(DATABASEOID, Anum_pg_database_datdba, ObjectIdGetDatum(MyDatabaseId));
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
}

/* The main loop.  Returns when the database has gone idle. */
static void
serve_database(void)
{
	MemoryContext per_survey =
		AllocSetContextCreate(TopMemoryContext, "hudimerge survey", ALLOCSET_DEFAULT_SIZES);

	started_at = worked_at = GetCurrentTimestamp();
	for (;;)
	{
		TimestampTz surveyed_at = GetCurrentTimestamp();
		Survey all;

		MemoryContextReset(per_survey);
		MemoryContextSwitchTo(per_survey);
		exit_if_unwanted();
		answer_to_database_owner();
		all = survey(hm_tables_to_autocompact());
		if (all.most == HM_NOTHING_TO_DO &&
			hm_pool_retire(TimestampTzPlusMilliseconds(surveyed_at, -EXIT_AFTER_IDLE_MS)))
			return;
		compact_busy_tables(&all);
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
		{"vacuum_cost_delay", "0"},
		{"zero_damaged_pages", "off"},
		{"statement_timeout", "0"},
#if PG_VERSION_NUM >= 170000
		{"transaction_timeout", "0"},
#endif
		{"lock_timeout", "0"}
	};

	hm_stop_calling_workers();
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	if (!hm_pool_join(DatumGetObjectId(database), &MyProc->roleId, &last_table))
		proc_exit(0);

	for (int i = 0; i < lengthof(settings); i++)
		SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
	apply_worker_mem();
	serve_database();
	proc_exit(0);
}
