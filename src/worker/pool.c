/*
 * pool.c
 *	  The worker pool in shared memory, and starting workers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "util/shared_area.h"
#include "worker/pool.h"

#define MAX_DATABASES 4096

/* There is at most one worker for this many of max_worker_processes, but always room for one. */
#define SLOTS_PER_WORKER 4

/* A worker that has not joined by then is given up on: we are not told if its fork fails. */
#define START_TIMEOUT_MS 10000

/* A database that has been due for this long without a worker is reported as HM_OVERLOOKED. */
#define OVERLOOKED_AFTER_MS 30000

typedef enum State
{
	WAITING,  /* it has no worker */
	STARTING, /* its worker is registered, or about to be, and has not joined yet */
	RUNNING
} State;

typedef struct Database
{
	Oid oid;
	Oid owner;
	State state;
	TimestampTz at; /* when it is due if it is waiting, or else when its worker was started */
	TimestampTz called_at; /* when a backend last asked for a worker */
} Database;

typedef struct Pool
{
	slock_t mutex;
	int count;
	Database databases[MAX_DATABASES];
} Pool;

static Oid serving = InvalidOid; /* in a worker: the database that it has claimed */

static void
initialize_pool(void *address)
{
	SpinLockInit(&((Pool *) address)->mutex);
	((Pool *) address)->count = 0;
}

/* Attach to the pool, creating it on first use.  Returns NULL if it cannot be had. */
static Pool *
get_pool(void)
{
	static HmSharedArea area = {"hudimerge workers", initialize_pool};

	return hm_shared_area(&area, sizeof(Pool));
}

/* Return the database's entry, or NULL.  The caller holds the mutex. */
static Database *
find(Pool *pool, Oid oid)
{
	for (int i = 0; i < pool->count; i++)
		if (pool->databases[i].oid == oid)
			return &pool->databases[i];
	return NULL;
}

/* Remove an entry by moving the last one into its place.  The caller holds the mutex. */
static void
remove_database(Pool *pool, Database *database)
{
	*database = pool->databases[--pool->count];
}

/*
 * Choose the waiting database that has been due the longest, or return NULL if none is due or the
 * limit on workers is reached.  'leaving', if valid, is a database whose worker offers to exit, and
 * so does not count toward the limit.  The caller holds the mutex.
 */
static Database *
choose_next(Pool *pool, Oid leaving, TimestampTz now)
{
	Database *first = NULL;
	int workers = 0;

	for (int i = 0; i < pool->count; i++)
	{
		Database *database = &pool->databases[i];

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

	/* If no worker is left, start one even ahead of time: nobody would be there to do it later. */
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

/*
 * Start a worker for the database that choose_next() picks.  The worker cannot be registered under
 * a spinlock, so mark the database STARTING first, and undo that if no slot is free.
 */
static Start
start_next(Pool *pool, Oid leaving)
{
	TimestampTz now = GetCurrentTimestamp();
	Database before = {InvalidOid};
	Database *next;

	SpinLockAcquire(&pool->mutex);
	next = choose_next(pool, leaving, now);
	if (next != NULL)
	{
		before = *next;
		next->state = STARTING;
		next->at = now;
	}
	SpinLockRelease(&pool->mutex);
	if (next == NULL)
		return NONE_TO_START;
	if (register_worker(before.oid))
		return STARTED;

	SpinLockAcquire(&pool->mutex);
	next = find(pool, before.oid);
	if (next != NULL && next->state == STARTING)
	{
		next->state = WAITING;
		next->at = before.at;
	}
	SpinLockRelease(&pool->mutex);
	return REFUSED;
}

HmServing
hm_pool_call(Oid owner)
{
	Pool *pool = get_pool();
	TimestampTz now = GetCurrentTimestamp();
	Database own = {InvalidOid};
	Database *database;

	if (pool == NULL)
		return HM_NO_SLOT;

	SpinLockAcquire(&pool->mutex);
	database = find(pool, MyDatabaseId);
	if (database == NULL && pool->count < MAX_DATABASES)
	{
		database = &pool->databases[pool->count++];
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
	SpinLockRelease(&pool->mutex);

	if (database == NULL)
		return HM_OVERLOOKED;
	if (start_next(pool, InvalidOid) == REFUSED && own.state == WAITING)
		return HM_NO_SLOT;
	return own.state == WAITING && now > TimestampTzPlusMilliseconds(own.at, OVERLOOKED_AFTER_MS)
			   ? HM_OVERLOOKED
			   : HM_SERVED;
}

/*
 * Exit callback of a worker.  If it still claims a database, as after an error or a signal, remove
 * that from the pool: the next backend that meets pending records adds it again.  Then start the
 * next worker.
 */
static void
leave_pool(int code, Datum arg)
{
	Pool *pool = get_pool();

	SpinLockAcquire(&pool->mutex);
	if (OidIsValid(serving))
		remove_database(pool, find(pool, serving));
	SpinLockRelease(&pool->mutex);
	serving = InvalidOid;
	start_next(pool, InvalidOid);
}

bool
hm_pool_join(Oid oid, Oid *owner)
{
	Pool *pool = get_pool();
	Database *database;

	if (pool == NULL)
		return false;
	before_shmem_exit(leave_pool, (Datum) 0);

	SpinLockAcquire(&pool->mutex);
	database = find(pool, oid);
	if (database != NULL && database->state != RUNNING)
	{
		database->state = RUNNING;
		*owner = database->owner;
		serving = oid;
	}
	SpinLockRelease(&pool->mutex);
	return OidIsValid(serving);
}

void
hm_pool_start_next(void)
{
	start_next(get_pool(), InvalidOid);
}

bool
hm_pool_retire(TimestampTz quiet_since)
{
	Pool *pool = get_pool();
	Database *database;

	Assert(OidIsValid(serving));

	SpinLockAcquire(&pool->mutex);
	database = find(pool, serving);
	if (database->called_at < quiet_since)
	{
		remove_database(pool, database);
		serving = InvalidOid;
	}
	SpinLockRelease(&pool->mutex);
	return !OidIsValid(serving);
}

bool
hm_pool_give_way(TimestampTz come_back_at)
{
	Pool *pool = get_pool();
	Database *database;

	Assert(OidIsValid(serving));

	if (start_next(pool, serving) != STARTED)
		return false;

	SpinLockAcquire(&pool->mutex);
	database = find(pool, serving);
	database->state = WAITING;
	database->at = come_back_at;
	SpinLockRelease(&pool->mutex);
	serving = InvalidOid;
	return true;
}
