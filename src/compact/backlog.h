/*
 * backlog.h
 *	  When a table is due for compaction, and what its writers do when it is overdue.
 */
#ifndef HM_BACKLOG_H
#define HM_BACKLOG_H

#include "datatype/timestamp.h"
#include "utils/relcache.h"

#include "table/table.h"

typedef struct HmUrgency
{
	/* What is due */
	bool fold;
	bool merge;
	bool release;	  /* the pages of retired runs */
	bool close_epoch; /* one that its writers have left */
	bool shrink;	  /* see shrink.h */

	bool starts_large_round; /* the fold would begin a pass over a heap base */
	bool merge_first;		 /* there are so many runs that merges go before folds */
	bool wants_workers;		 /* parallel ones, as writers are being slowed or have paused */

	bool waiting; /* something may come to be due with time alone */
	double load;  /* the committed backlog over its bound, at which writers are slowed */
} HmUrgency;

/* Set while no background worker can be started, so that writers take over sooner. */
extern bool hm_compactor_is_missing;

/* Judged under the latest snapshot.  Zeroes if auto_compact is off. */
extern HmUrgency hm_urgency(Relation rel);

static inline bool
hm_is_due(const HmUrgency *urgency)
{
	return urgency->fold || urgency->merge || urgency->release || urgency->close_epoch ||
		   urgency->shrink;
}

/*
 * Take a step that is due.  The caller holds the compaction lock.  'min_keys' and the result are as
 * for hm_compact_step().
 */
extern bool hm_take_step(Relation rel, const HmUrgency *urgency, int64 min_keys);

/*
 * After a collation upgrade, nothing may be written through the key's index until it is rebuilt.
 * People stop their applications for that, and the worker must not write in their place.  So this
 * is true if the collation's version is off, and no record has come since the server started.
 */
extern bool hm_awaits_reindex(Relation rel);

extern bool hm_is_older_than(TimestampTz time, Interval *age);

/* Has an attempt to compact the table just failed as a whole? */
extern bool hm_compaction_is_failing(const HmTable *table);

/*
 * Called before a transaction commits 'nrecords'.  It may wait for someone who compacts.  Returns
 * how many keys the transaction should fold itself, by hm_help_to_compact(), or else 0.  Unless it
 * 'may_help', it only waits.
 */
extern int64 hm_wait_for_backlog(Relation rel, int64 nrecords, bool may_help);

/*
 * Run one compaction step in a subtransaction, if the compaction lock is free.  An error is logged
 * and stored with the table; only a cancellation or the like is raised again.
 */
extern void hm_help_to_compact(Relation rel, int64 nkeys);

#endif
