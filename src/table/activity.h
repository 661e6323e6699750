/*
 * activity.h
 *	  What this transaction has done to tables with history, for the moments of its commit.
 */
#ifndef HM_ACTIVITY_H
#define HM_ACTIVITY_H

#include "storage/history_log.h"

/* HM_ACTION_NONE cancels what was noted so far.  A subtransaction's notes roll back with it. */
extern void hm_note_activity(Oid relid, HmAction action, int64 records);

extern HmAction hm_activity_on(Oid relid);

/* Draw the transaction's instant, and write its moments. */
extern HmInstant hm_draw_commit_instant(void);

extern void hm_activity_at_subtransaction_abort(SubTransactionId aborted);

#endif
