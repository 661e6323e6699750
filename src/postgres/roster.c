/*
 * roster.c
 *	  The roster in shared memory, and starting workers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "postgres/roster.h"
#include "util/shared_area.h"

#define MAX_DATABASES 4096

/* Workers take at most this part of max_worker_processes, but at least one slot. */
#define SLOTS_PER_WORKER 4

/* The postmaster tells nobody if it could not fork. */
#define START_TIMEOUT_MS 10000
#define OVERLOOKED_AFTER_MS 30000

typedef enum State
{
	WAITING,
	STARTING,
	RUNNING
} State;

typedef struct Database
{
	Oid oid;
	Oid owner;
	State state;
	TimestampTz at; /* when it is due if it is waiting, or else when its worker was started */
	TimestampTz called_at;
} Database;

typedef struct Roster
{
	slock_t mutex;
	int count;
	Database databases[MAX_DATABASES];
} Roster;

static Oid serving = InvalidOid; /* in a worker that is on the roster */

static void
initialize_roster(void *address)
{
	SpinLockInit(&((Roster *) address)->mutex);
	((Roster *) address)->count = 0;
}

static Roster *
get_roster(void)
{
	static HmSharedArea area = {"hudimerge workers", initialize_roster};

	return hm_shared_area(&area, sizeof(Roster));
}

/* The caller of this and of the next two holds the mutex. */
static Database *
find(Roster *roster, Oid oid)
{
	for (int i = 0; i < roster->count; i++)
		if (roster->databases[i].oid == oid)
			return &roster->databases[i];
	return NULL;
}

static void
strike_off(Roster *roster, Database *database)
{
	*database = roster->databases[--roster->count];
}

/* The database to start a worker for, or NULL.  'leaving' is one whose worker is about to exit. */
static Database *
choose_next(Roster *roster, Oid leaving, TimestampTz now)
{
	Database *first = NULL;
	int workers = 0;

	for (int i = 0; i < roster->count; i++)
	{
		Database *database = &roster->databases[i];

		if (database->state == STARTING &&
			now > TimestampTzPlusMilliseconds(database->at, START_TIMEOUT_MS))
			database->state = WAITING;
		if (database->state != WAITING)
			workers += database->oid != leaving;
		else if (first == NULL || database->at < first->at)
			first = database;
	}
	if (first == NULL || workers >= Max(max_worker_processes / SLOTS_PER_WORKER, 1))
		return NULL;

	/* With no worker left, nobody would start it when its time comes. */
	return first->at <= now || (workers == 0 && !OidIsValid(leaving)) ? first : NULL;
}

static bool
register_worker(Oid database)
{
	BackgroundWorker worker = {.bgw_flags =
								   BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_name = "hudimerge compactor",
							   .bgw_type = "hudimerge compactor",
							   .bgw_library_name = "hudimerge",
							   .bgw_function_name = "hm_worker_main",
							   .bgw_main_arg = ObjectIdGetDatum(database)};

	return RegisterDynamicBackgroundWorker(&worker, NULL);
}

typedef enum Start
{
	NONE_TO_START,
	STARTED,
	REFUSED
} Start;

static Start
start_next(Roster *roster, Oid leaving)
{
	TimestampTz now = GetCurrentTimestamp();
	Database before = {InvalidOid};
	Database *next;

	SpinLockAcquire(&roster->mutex);
	next = choose_next(roster, leaving, now);
	if (next != NULL)
	{
		before = *next;
		next->state = STARTING;
		next->at = now;
	}
	SpinLockRelease(&roster->mutex);
	if (next == NULL)
		return NONE_TO_START;
	if (register_worker(before.oid))
		return STARTED;

	SpinLockAcquire(&roster->mutex);
	next = find(roster, before.oid);
	if (next != NULL && next->state == STARTING)
	{
		next->state = WAITING;
		next->at = before.at;
	}
	SpinLockRelease(&roster->mutex);
	return REFUSED;
}

HmServing
hm_roster_call(Oid owner)
{
	Roster *roster = get_roster();
	TimestampTz now = GetCurrentTimestamp();
	Database own = {InvalidOid};
	Database *database;

	if (roster == NULL)
		return HM_NO_SLOT;

	SpinLockAcquire(&roster->mutex);
	database = find(roster, MyDatabaseId);
	if (database == NULL && roster->count < MAX_DATABASES)
	{
		database = &roster->databases[roster->count++];
		*database = (Database){MyDatabaseId, owner, WAITING, now};
	}
	if (database != NULL)
	{
		database->owner = owner;
		database->called_at = now;
		if (database->state == WAITING)
			database->at = Min(database->at, now);
		own = *database;
	}
	SpinLockRelease(&roster->mutex);

	if (database == NULL)
		return HM_OVERLOOKED;
	if (start_next(roster, InvalidOid) == REFUSED && own.state == WAITING)
		return HM_NO_SLOT;
	return own.state == WAITING && now > TimestampTzPlusMilliseconds(own.at, OVERLOOKED_AFTER_MS)
			   ? HM_OVERLOOKED
			   : HM_SERVED;
}

/* After an error or a signal, the next backend that meets pending records calls again. */
static void
leave_roster(int code, Datum arg)
{
	Roster *roster = get_roster();

	SpinLockAcquire(&roster->mutex);
	if (OidIsValid(serving))
		strike_off(roster, find(roster, serving));
	SpinLockRelease(&roster->mutex);
	serving = InvalidOid;
	start_next(roster, InvalidOid);
}

bool
hm_roster_join(Oid oid, Oid *owner)
{
	Roster *roster = get_roster();
	Database *database;

	if (roster == NULL)
		return false;
	before_shmem_exit(leave_roster, (Datum) 0);

	SpinLockAcquire(&roster->mutex);
	database = find(roster, oid);
	if (database != NULL && database->state != RUNNING)
	{
		database->state = RUNNING;
		*owner = database->owner;
		serving = oid;
	}
	SpinLockRelease(&roster->mutex);
	return OidIsValid(serving);
}

void
hm_roster_start_next(void)
{
	start_next(get_roster(), InvalidOid);
}

bool
hm_roster_retire(TimestampTz quiet_since)
{
	Roster *roster = get_roster();
	Database *database;

	SpinLockAcquire(&roster->mutex);
	database = find(roster, serving);
	if (database->called_at < quiet_since)
	{
		strike_off(roster, database);
		serving = InvalidOid;
	}
	SpinLockRelease(&roster->mutex);
	return !OidIsValid(serving);
}

bool
hm_roster_give_way(TimestampTz come_back_at)
{
	Roster *roster = get_roster();
	Database *database;

	if (start_next(roster, serving) != STARTED)
		return false;

	SpinLockAcquire(&roster->mutex);
	database = find(roster, serving);
	database->state = WAITING;
	database->at = come_back_at;
	SpinLockRelease(&roster->mutex);
	serving = InvalidOid;
	return true;
}
