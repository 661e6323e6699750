/*
 * clean.h
 *	  Dropping the history that is older than history_retention.
 *
 * The start moves up to a commit, because the table stayed as that left it until the next one.  So
 * a reader that has caught up is never left behind, however long the table is idle.
 */
#ifndef HM_CLEAN_H
#define HM_CLEAN_H

#include "datatype/timestamp.h"
#include "utils/relcache.h"

/* When a clean-up will be worth its while, as things stand; DT_NOEND for never. */
extern TimestampTz hm_history_clean_due(Relation rel);

/*
 * Drop up to 'limit' commits, and return whether it stopped at the limit.  It does nothing while
 * another transaction cleans the table or changes its savepoints.
 */
extern bool hm_clean_history(Relation rel, int64 limit);

#endif
