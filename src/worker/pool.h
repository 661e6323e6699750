/*
 * pool.h
 *	  Which databases want a background worker, and which have one.
 *
 * Workers take slots that parallel queries need too, so only a few run at once.  There is no
 * launcher, which would take one more.  Backends and workers start the database whose turn it is,
 * and a worker does so before it exits, so that one stays as long as any database is on the pool.
 */
#ifndef HM_POOL_H
#define HM_POOL_H

#include "datatype/timestamp.h"

typedef enum HmServing
{
	HM_SERVED,	   /* it has a worker, or soon will */
	HM_OVERLOOKED, /* it has waited long for its turn */
	HM_NO_SLOT
} HmServing;

/* A backend has met pending records in its database, which belongs to this role. */
extern HmServing hm_pool_call(Oid owner);

/*
 * For a new worker, before it connects.  False if the database is no longer its to serve.  When the
 * worker exits, in any way, it leaves the pool.
 */
extern bool hm_pool_join(Oid oid, Oid *owner);

/* Start a worker for another database that is due, if there is room for one more. */
extern void hm_pool_start_next(void);

/* Take this database off the pool, unless a backend has called since that time. */
extern bool hm_pool_retire(TimestampTz quiet_since);

/*
 * If another database is due, start its worker in this one's place, and put this database back in
 * line for that time.  The caller then exits.
 */
extern bool hm_pool_give_way(TimestampTz come_back_at);

#endif
