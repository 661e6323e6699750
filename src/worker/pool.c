/*
 * pool.c
 *	  The pool in shared memory, and starting workers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "worker/pool.h"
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

typedef struct Pool
{
	slock_t mutex;
	int count;
	Database databases[MAX_DATABASES];
} Pool;

static Oid serving = InvalidOid; /* in a worker that is on the pool */

static void
initialize_pool(void *address)
{
	SpinLockInit(&((Pool *) address)->mutex);
	((Pool *) address)->count = 0;
}

static Pool *
get_pool(void)
{
	static HmSharedArea area = {"hudimerge workers", initialize_pool};

	return hm_shared_area(&area, sizeof(Pool));
}

/* The caller of this and of the next two holds the mutex. */
static Database *
find(Pool *pool, Oid oid)
{
	for (int i = 0; i < pool->count; i++)
		if (pool->databases[i].oid == oid)
			return &pool->databases[i];
	return NULL;
}

static void
strike_off(Pool *pool, Database *database)
{
	*database = pool->databases[--pool->count];
}

/* The database to start a worker for, or NULL.  'leaving' is one whose worker is about to exit. */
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

/* After an error or a signal, the next backend that meets pending records calls again. */
static void
leave_pool(int code, Datum arg)
{
	Pool *pool = get_pool();

	SpinLockAcquire(&pool->mutex);
	if (OidIsValid(serving))
		strike_off(pool, find(pool, serving));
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

	SpinLockAcquire(&pool->mutex);
	database = find(pool, serving);
	if (database->called_at < quiet_since)
	{
		strike_off(pool, database);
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
