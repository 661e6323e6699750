/*
 * backlog.h
 *	  When a table is due for compaction, and what its writers do when it is overdue.
 */
#ifndef HM_BACKLOG_H
#define HM_BACKLOG_H

#include "utils/relcache.h"

typedef enum HmUrgency
{
	HM_NOTHING_PENDING,
	HM_NOT_YET_DUE,
	HM_DUE,
	HM_OVERDUE
} HmUrgency;

/* Set while no background worker can be started, so that writers take over sooner. */
extern bool hm_compactor_is_missing;

/* As of now.  A table that does not compact by itself has nothing pending. */
extern HmUrgency hm_urgency(Relation rel);

/* Called before a transaction commits 'nrecords'.  It may compact, or wait for someone who does. */
extern void hm_keep_backlog_bounded(Relation rel, int64 nrecords);

#endif
