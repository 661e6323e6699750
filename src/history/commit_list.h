/*
 * commit_list.h
 *	  Listing a table's commits, and finding the current instant of one that keeps no history.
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

/*
 * An instant at or below which no more records can commit to these tables.  On a primary it takes
 * the order lock briefly, and waits for the transactions that hold a gate in append mode.
 */
extern HmInstant hm_present_without_history(List *leaves, Snapshot snapshot);

#endif
