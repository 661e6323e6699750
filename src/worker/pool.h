/*
 * pool.h
 *	  Which databases want a background worker, and which workers there are.
 *
 * Workers take slots that parallel queries need too, so only a few run at once.  There is no
 * launcher, which would take one more.  Instead, backends and workers start a worker for the
 * database whose turn it is.  A worker also does so as it exits, so that, slots permitting, some
 * worker is running as long as any database is in the worker pool.
 *
 * A database gets a further worker only while no other is due and has none.  Its workers keep to
 * different tables by claiming them.
 */
#ifndef HM_POOL_H
#define HM_POOL_H

#include "datatype/timestamp.h"

/* A backend's request for a worker in its database */
typedef struct HmCall
{
	Oid relid;
	Oid owner; /* of the database */
	bool due;  /* the table is known to have work due, so a worker should look at once */
} HmCall;

typedef enum HmServing
{
	HM_SERVED,	   /* it has a worker, or soon will */
	HM_OVERLOOKED, /* it has waited long for its turn, the pool is full, or none is allowed */
	HM_NO_SLOT	   /* no worker could be started */
} HmServing;

/*
 * Add this backend's database to the pool if need be, and start a worker for whichever database is
 * next, if there is room.  That may be this one, if its workers are held up by other tables.  Does
 * not wait for the worker.  After the first call it raises no error, and needs no transaction.
 */
extern HmServing hm_pool_call(const HmCall *call);

/* The rest is for workers. */

/*
 * Before connecting: take the place that was kept for a worker of this database.  Sets '*owner' to
 * its owner, and '*last_table' to the table that was last worked on there, if any.  Returns false
 * if there is no such place.  It is given up when the worker exits, in whatever way.
 */
extern bool hm_pool_join(Oid oid, Oid *owner, Oid *last_table);

/*
 * Claim a table, until hm_pool_release_table().  Returns how many workers in the cluster now have
 * one, or 0 if another has this one.
 */
extern int hm_pool_claim_table(Oid relid);
extern void hm_pool_release_table(bool worked);

/* Has a backend woken this worker since it last asked?  That also sets its latch. */
extern bool hm_pool_was_woken(void);

/*
 * If there is room for one more worker, start one for another database that is due, or else, with
 * 'needs_help', for this one.
 */
extern void hm_pool_start_next(bool needs_help);

/* Each of the following returns true if the worker has left the pool, and it must then exit. */

/* Leave, and remove the database from the pool, unless a backend has called since 'quiet_since'. */
extern bool hm_pool_retire(TimestampTz quiet_since);

/* Leave if the database has another worker. */
extern bool hm_pool_leave_to_others(void);

/* Leave if there are more workers than the settings allow.  The database stays in the pool. */
extern bool hm_pool_leave_if_too_many(void);

/*
 * If another database is due and has no worker, start one in this one's place.  A database's only
 * worker does so only with 'turn_is_over', and the database then waits until 'come_back_at'.
 */
extern bool hm_pool_give_way(bool turn_is_over, TimestampTz come_back_at);

#endif
