/*
 * pool.c
 *	  The worker pool in shared memory, and starting workers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "util/shared_area.h"
#include "util/worker_settings.h"
#include "worker/pool.h"

#define MAX_DATABASES 4096

/* A worker that has not joined by then is given up on: we are not told if its fork fails. */
#define START_TIMEOUT_MS 10000

/* A database that has been due for this long without a worker is reported as HM_OVERLOOKED. */
#define OVERLOOKED_AFTER_MS 30000

/*
 * A call starts a further worker if all those of the database have been on other tables for this
 * long.  If work is known to be due, that is just longer than a look at an idle table takes.
 * Otherwise it is longer than a table's turn should be.
 */
#define HELD_UP_WHEN_DUE_MS 50
#define HELD_UP_MS 1000

typedef struct Database
{
	Oid oid;
	Oid owner;
	int nworkers;		   /* the places that name it */
	Oid last_table;		   /* the one that was last worked on */
	TimestampTz due_at;	   /* for a worker, while it has none */
	TimestampTz called_at; /* when a backend last asked for a worker */
} Database;

typedef enum State
{
	FREE,
	STARTING, /* the worker is registered, or about to be, and has not joined yet */
	RUNNING,
	LEAVING /* it is starting its successor, and does not count toward the limit */
} State;

/* A worker's place in the pool */
typedef struct Worker
{
	State state;
	Oid database;
	Oid table;		   /* the one that it has claimed, if any */
	TimestampTz since; /* when it claimed that, or else when it was started */
	Latch *latch;	   /* NULL until it has joined */
	bool woken;
} Worker;

/* Static functions that use this expect the mutex to be held, unless they take it themselves. */
typedef struct Pool
{
	slock_t mutex;
	int ndatabases;
	Database databases[MAX_DATABASES];
	Worker workers[FLEXIBLE_ARRAY_MEMBER]; /* max_worker_processes of them */
} Pool;

static Pool *pool = NULL;
static Worker *me = NULL; /* in a worker, until it leaves */

static void
initialize_pool(void *address)
{
	Pool *new_pool = address;

	SpinLockInit(&new_pool->mutex);
	new_pool->ndatabases = 0;
	for (int i = 0; i < max_worker_processes; i++)
		new_pool->workers[i] = (Worker){FREE};
}

/* Attach to the pool, creating it on first use.  Returns false if it cannot be had. */
static bool
attach(void)
{
	static HmSharedArea area = {"hudimerge workers", initialize_pool};

	pool = hm_shared_area(&area, offsetof(Pool, workers) + max_worker_processes * sizeof(Worker));
	return pool != NULL;
}

static Database *
find_database(Oid oid)
{
	for (int i = 0; i < pool->ndatabases; i++)
		if (pool->databases[i].oid == oid)
			return &pool->databases[i];
	return NULL;
}

/* Remove an entry by moving the last one into its place. */
static void
remove_database(Database *database)
{
	Assert(database->nworkers == 0);
	*database = pool->databases[--pool->ndatabases];
}

/* The first place in this state for this database, or NULL.  A free place has InvalidOid. */
static Worker *
find_place(State state, Oid database)
{
	for (int i = 0; i < max_worker_processes; i++)
		if (pool->workers[i].state == state && pool->workers[i].database == database)
			return &pool->workers[i];
	return NULL;
}

/* Free a place, and return the database that it was for. */
static Database *
vacate(Worker *worker)
{
	Database *database = find_database(worker->database);

	database->nworkers--;
	*worker = (Worker){FREE};
	return database;
}

static Database *
vacate_own_place(void)
{
	Database *database = vacate(me);

	me = NULL;
	return database;
}

/* Count the workers toward the limit, giving up on those that are too late in starting. */
static int
count_workers(TimestampTz now)
{
	int count = 0;

	for (int i = 0; i < max_worker_processes; i++)
	{
		Worker *worker = &pool->workers[i];

		if (worker->state == STARTING &&
			now > TimestampTzPlusMilliseconds(worker->since, START_TIMEOUT_MS))
			vacate(worker)->due_at = now;
		count += worker->state == STARTING || worker->state == RUNNING;
	}
	return count;
}

/*
 * Choose the database to start a worker for, or return NULL.  Of those that have none, it is the
 * one that has been due the longest.  If none is due it is 'needs_help', if that is valid.
 */
static Database *
choose_next(Oid needs_help, TimestampTz now)
{
	int workers = count_workers(now);
	Database *first = NULL;

	if (workers >= hm_worker_limit())
		return NULL;
	for (int i = 0; i < pool->ndatabases; i++)
	{
		Database *database = &pool->databases[i];

		if (database->nworkers == 0 && (first == NULL || database->due_at < first->due_at))
			first = database;
	}

	/* If no worker is left, start one even ahead of time: nobody would be there to do it later. */
	if (first != NULL && (first->due_at <= now || (workers == 0 && me == NULL)))
		return first;
	return OidIsValid(needs_help) && find_place(STARTING, needs_help) == NULL
			   ? find_database(needs_help)
			   : NULL;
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
 * a spinlock, so keep a place for it first, and free that again if PostgreSQL has no slot.
 */
static Start
start_next(Oid needs_help)
{
	TimestampTz now = GetCurrentTimestamp();
	Worker *place = NULL;
	Oid oid = InvalidOid;
	Database *next;

	SpinLockAcquire(&pool->mutex);
	next = choose_next(needs_help, now);
	if (next != NULL && (place = find_place(FREE, InvalidOid)) != NULL)
	{
		oid = next->oid;
		next->nworkers++;
		*place = (Worker){.state = STARTING, .database = oid, .since = now};
	}
	SpinLockRelease(&pool->mutex);
	if (place == NULL)
		return next == NULL ? NONE_TO_START : REFUSED;
	if (register_worker(oid))
		return STARTED;

	/* A database's starting workers take its places in any order. */
	SpinLockAcquire(&pool->mutex);
	place = find_place(STARTING, oid);
	if (place != NULL)
		vacate(place);
	SpinLockRelease(&pool->mutex);
	return REFUSED;
}

/* Are all of this database's workers on tables other than the call's, and have been for a while? */
static bool
are_held_up(const HmCall *call, TimestampTz now)
{
	TimestampTz before =
		TimestampTzPlusMilliseconds(now, call->due ? -HELD_UP_WHEN_DUE_MS : -HELD_UP_MS);

	for (int i = 0; i < max_worker_processes; i++)
	{
		const Worker *worker = &pool->workers[i];

		if (worker->database == MyDatabaseId &&
			(!OidIsValid(worker->table) || worker->table == call->relid || worker->since > before))
			return false;
	}
	return true;
}

/*
 * How good a worker is to wake for a table, or 0 if it is no use.  Best is the one that has the
 * table, then an idle one.  An idle one in another database can at least give way.
 */
static int
fitness(const Worker *worker, Oid relid)
{
	bool idle = !OidIsValid(worker->table);

	if (worker->state != RUNNING)
		return 0;
	if (worker->database != MyDatabaseId)
		return idle ? 1 : 0;
	if (worker->table == relid)
		return 4;
	return idle ? 3 : 2;
}

/* Mark the fittest worker as woken.  Returns its latch if that needs setting. */
static Latch *
wake_for(const Database *database, Oid relid)
{
	Worker *best = NULL;
	int most = database->nworkers > 0 ? 1 : 0;

	for (int i = 0; i < max_worker_processes; i++)
	{
		if (fitness(&pool->workers[i], relid) <= most)
			continue;
		best = &pool->workers[i];
		most = fitness(best, relid);
	}
	if (best == NULL || best->woken)
		return NULL;
	best->woken = true;
	return best->latch;
}

HmServing
hm_pool_call(const HmCall *call)
{
	TimestampTz now = GetCurrentTimestamp();
	Database own = {InvalidOid};
	Database *database;
	Latch *latch = NULL;
	bool held_up = false;
	Start start;

	if (hm_worker_limit() == 0)
		return HM_OVERLOOKED;
	if (!attach())
		return HM_NO_SLOT;

	SpinLockAcquire(&pool->mutex);
	database = find_database(MyDatabaseId);
	if (database == NULL && pool->ndatabases < MAX_DATABASES)
	{
		database = &pool->databases[pool->ndatabases++];
		*database = (Database){.oid = MyDatabaseId, .due_at = now};
	}
	if (database != NULL)
	{
		database->owner = call->owner;
		database->called_at = now;
		database->due_at = Min(database->due_at, now);
		held_up = are_held_up(call, now);
		if (call->due)
			latch = wake_for(database, call->relid);
		own = *database;
	}
	SpinLockRelease(&pool->mutex);

	if (database == NULL)
		return HM_OVERLOOKED;
	start = start_next(held_up ? MyDatabaseId : InvalidOid);
	if (latch != NULL)
		SetLatch(latch);
	if (own.nworkers > 0 || start == STARTED)
		return HM_SERVED;
	if (start == REFUSED)
		return HM_NO_SLOT;
	return now > TimestampTzPlusMilliseconds(own.due_at, OVERLOOKED_AFTER_MS) ? HM_OVERLOOKED
																			  : HM_SERVED;
}

/*
 * Exit callback of a worker.  If it still has its place, as after an error or a signal, and was its
 * database's last, remove that from the pool: the next backend that meets pending records adds it
 * again.  Then start the next worker.
 */
static void
leave_pool(int code, Datum arg)
{
	SpinLockAcquire(&pool->mutex);
	if (me != NULL)
	{
		Database *database = vacate_own_place();

		if (database->nworkers == 0)
			remove_database(database);
	}
	SpinLockRelease(&pool->mutex);
	start_next(InvalidOid);
}

bool
hm_pool_join(Oid oid, Oid *owner, Oid *last_table)
{
	if (!attach())
		return false;
	before_shmem_exit(leave_pool, (Datum) 0);

	SpinLockAcquire(&pool->mutex);
	me = find_place(STARTING, oid);
	if (me != NULL)
	{
		const Database *database = find_database(oid);

		me->state = RUNNING;
		me->latch = &MyProc->procLatch;
		*owner = database->owner;
		*last_table = database->last_table;
	}
	SpinLockRelease(&pool->mutex);
	return me != NULL;
}

int
hm_pool_claim_table(Oid relid)
{
	TimestampTz now = GetCurrentTimestamp();
	bool taken = false;
	int others = 0;

	Assert(!OidIsValid(me->table));

	SpinLockAcquire(&pool->mutex);
	for (int i = 0; i < max_worker_processes; i++)
	{
		const Worker *worker = &pool->workers[i];

		taken |= worker->database == me->database && worker->table == relid;
		others += OidIsValid(worker->table);
	}
	if (!taken)
	{
		me->table = relid;
		me->since = now;
	}
	SpinLockRelease(&pool->mutex);
	return taken ? 0 : others + 1;
}

void
hm_pool_release_table(bool worked)
{
	SpinLockAcquire(&pool->mutex);
	if (worked)
		find_database(me->database)->last_table = me->table;
	me->table = InvalidOid;
	SpinLockRelease(&pool->mutex);
}

bool
hm_pool_was_woken(void)
{
	bool woken;

	SpinLockAcquire(&pool->mutex);
	woken = me->woken;
	me->woken = false;
	SpinLockRelease(&pool->mutex);
	return woken;
}

void
hm_pool_start_next(bool needs_help)
{
	start_next(needs_help ? me->database : InvalidOid);
}

bool
hm_pool_retire(TimestampTz quiet_since)
{
	Database *database;

	SpinLockAcquire(&pool->mutex);
	database = find_database(me->database);
	if (database->called_at < quiet_since && vacate_own_place()->nworkers == 0)
		remove_database(database);
	SpinLockRelease(&pool->mutex);
	return me == NULL;
}

bool
hm_pool_leave_to_others(void)
{
	SpinLockAcquire(&pool->mutex);
	if (find_database(me->database)->nworkers > 1)
		vacate_own_place();
	SpinLockRelease(&pool->mutex);
	return me == NULL;
}

bool
hm_pool_leave_if_too_many(void)
{
	TimestampTz now = GetCurrentTimestamp();

	SpinLockAcquire(&pool->mutex);
	if (count_workers(now) > hm_worker_limit())
		vacate_own_place()->due_at = now;
	SpinLockRelease(&pool->mutex);
	return me == NULL;
}

bool
hm_pool_give_way(bool turn_is_over, TimestampTz come_back_at)
{
	TimestampTz now = GetCurrentTimestamp();
	Start start;

	/* Step out of the count only if that lets another database in. */
	SpinLockAcquire(&pool->mutex);
	if (turn_is_over || find_database(me->database)->nworkers > 1)
	{
		me->state = LEAVING;
		if (choose_next(InvalidOid, now) == NULL)
			me->state = RUNNING;
	}
	SpinLockRelease(&pool->mutex);
	if (me->state == RUNNING)
		return false;

	/* If PostgreSQL has no slot to spare, free ours, provided that a worker stays to fill it. */
	start = start_next(InvalidOid);
	SpinLockAcquire(&pool->mutex);
	if (start == STARTED || (start == REFUSED && count_workers(now) > 0))
		vacate_own_place()->due_at = come_back_at;
	else
		me->state = RUNNING;
	SpinLockRelease(&pool->mutex);
	return me == NULL;
}
