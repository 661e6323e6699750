/*
 * clean.h
 *	  Dropping the history that is older than history_retention.
 *
 * The start only ever moves up to a commit, not to the retention limit itself, because the table
 * stays as that commit left it until the next one.  So a reader that has caught up is never left
 * behind, however long the table is idle.
 */
#ifndef HM_CLEAN_H
#define HM_CLEAN_H

#include "datatype/timestamp.h"
#include "utils/relcache.h"

/* When hm_clean_history() should next run, given the commits so far; DT_NOEND for never. */
extern TimestampTz hm_history_clean_due(Relation rel);

/*
 * Drop up to 'limit' expired commits with their events, move the start up to the last of them, and
 * return whether the limit was reached.  The caller has the table locked.  This only tries the
 * history lock, and does nothing while another transaction cleans the table or changes its
 * savepoints.
 */
extern bool hm_clean_history(Relation rel, int64 limit);

#endif
