/*
 * commit.h
 *	  What a transaction does with its records just before it commits or is prepared.
 */
#ifndef HM_COMMIT_H
#define HM_COMMIT_H

/*
 * Give them their place in arrival order, or fold them.  This can wait for rows and for compaction,
 * and an error here aborts the transaction.
 */
extern void hm_commit_records(bool preparing);

#endif
