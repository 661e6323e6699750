/*
 * call.c
 *	  A backend's calls to the worker pool.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "compact/backlog.h"
#include "table/table.h"
#include "util/worker_settings.h"
#include "worker/call.h"
#include "worker/pool.h"
#include "worker/watch.h"

/* How often a backend calls for one table, unless it knows that work is due */
#define CALL_EVERY_MS 1000

/* A prime, so that tables that were created alike, with evenly spaced OIDs, seldom collide */
#define REMEMBERED_CALLS 61

#define WARN_EVERY_MS 60000

/* The transaction's last call for work that is due, to be made again once it has committed */
static HmCall after_commit = {InvalidOid};

/* Has it been long enough since the last call for this table?  If so, this counts as one. */
static bool
is_time_to_call(Oid relid, TimestampTz now)
{
	static struct
	{
		Oid relid;
		TimestampTz at;
	} calls[REMEMBERED_CALLS];
	Oid i = relid % REMEMBERED_CALLS;

	if (calls[i].relid == relid && !TimestampDifferenceExceeds(calls[i].at, now, CALL_EVERY_MS))
		return false;
	calls[i].relid = relid;
	calls[i].at = now;
	return true;
}

static void
warn_of_no_slot(TimestampTz now)
{
	static TimestampTz warned_at = 0;

	if (!TimestampDifferenceExceeds(warned_at, now, WARN_EVERY_MS))
		return;
	warned_at = now;
	ereport(WARNING,
			(errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			 errmsg("could not start the hudimerge compactor: no background worker slot is free"),
			 errdetail("Transactions that write to a table will compact it as they commit."),
			 errhint("Consider increasing max_worker_processes.")));
}

/* This is hm_compactor_wanted_hook.  It also sets hm_compactor_is_missing. */
static void
call_worker(Oid relid, bool due)
{
	TimestampTz now = GetCurrentTimestamp();
	HmCall call = {.due = due};
	HmServing serving;

	if (!hm_auto_compact || IsInParallelMode() || IsBinaryUpgrade || !IsUnderPostmaster ||
		!(due || is_time_to_call(relid, now)) || RecoveryInProgress() ||
		get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		return;

	call.relid = relid;
	call.owner =
		GetSysCacheOid1(DATABASEOID, Anum_pg_database_datdba, ObjectIdGetDatum(MyDatabaseId));
	hm_watch_table(relid);
	serving = hm_pool_call(&call);
	hm_compactor_is_missing = serving != HM_SERVED;
	if (serving == HM_NO_SLOT)
		warn_of_no_slot(now);
	else if (due)
		after_commit = call;
}

/*
 * A worker that was woken before the commit may have looked too early to see its records.  One more
 * call will do for all the transaction's tables, since a worker that wakes looks at all that are
 * watched.
 */
static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT && OidIsValid(after_commit.relid))
		(void) hm_pool_call(&after_commit);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		after_commit.relid = InvalidOid;
}

void
hm_start_calling_workers(void)
{
	hm_compactor_wanted_hook = call_worker;
	RegisterXactCallback(at_transaction_end, NULL);
}

void
hm_stop_calling_workers(void)
{
	hm_compactor_wanted_hook = NULL;
}
