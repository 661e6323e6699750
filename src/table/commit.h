/*
 * commit.h
 *	  The ends of transactions: putting records into commit order, and cleaning up.
 */
#ifndef HM_COMMIT_H
#define HM_COMMIT_H

extern void hm_commit_init(void);

/* Is it too late for a record to be appended? */
extern bool hm_is_committing(void);

#endif
