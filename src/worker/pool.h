/*
 * pool.h
 *	  Which databases want a background worker, and which have one.
 *
 * Workers take slots that parallel queries need too, so only a few run at once.  There is no
 * launcher, which would take one more.  Instead, backends and workers start a worker for the
 * database whose turn it is.  A worker also does so as it exits, so that, slots permitting, some
 * worker is running as long as any database is in the worker pool.
 */
#ifndef HM_POOL_H
#define HM_POOL_H

#include "datatype/timestamp.h"

typedef enum HmServing
{
	HM_SERVED,	   /* it has a worker, or soon will */
	HM_OVERLOOKED, /* it has waited long for its turn, or the pool is full */
	HM_NO_SLOT	   /* no worker could be started */
} HmServing;

/*
 * Ask for a worker for this backend's database, whose owner is 'owner'.  Adds the database to the
 * pool if need be, and starts a worker for whichever database is next, if there is room.  Does not
 * wait for the worker.
 */
extern HmServing hm_pool_call(Oid owner);

/*
 * For a new worker, before it connects: claim the database, and set '*owner' to its owner.  Returns
 * false if the database has left the pool or another worker has claimed it.  The claim is given up
 * when the worker exits, in whatever way.
 */
extern bool hm_pool_join(Oid oid, Oid *owner);

/* Start a worker for another database that is due, if there is room for one more. */
extern void hm_pool_start_next(void);

/*
 * Remove this worker's database from the pool, unless a backend has called since 'quiet_since'.
 * Returns true if it did, and the caller must then exit.
 */
extern bool hm_pool_retire(TimestampTz quiet_since);

/*
 * If another database is due, start its worker in this one's place, and make this database wait
 * until 'come_back_at'.  Returns true if it did, and the caller must then exit.
 */
extern bool hm_pool_give_way(TimestampTz come_back_at);

#endif
