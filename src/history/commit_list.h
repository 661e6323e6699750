/*
 * commit_list.h
 *	  Listing what was done to a table, and finding the present of one that keeps no history.
 */
#ifndef HM_COMMIT_LIST_H
#define HM_COMMIT_LIST_H

#include "storage/history_log.h"

/*
 * Visit the commits to these tables, and the last compaction of each, in order.  Without history a
 * commit is known only while its records are pending.
 */
extern void hm_visit_commits(List *leaves, Snapshot snapshot,
							 void (*visit)(const HmLogRow *log_row, void *arg), void *arg);

/* An instant behind which no record can still commit.  It may wait for those that are. */
extern HmInstant hm_present_without_history(List *leaves, Snapshot snapshot);

#endif
