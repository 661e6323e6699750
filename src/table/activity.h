/*
 * activity.h
 *	  What this transaction has done to tables with history, for its commit's log rows.
 */
#ifndef HM_ACTIVITY_H
#define HM_ACTIVITY_H

#include "storage/history_log.h"

/* HM_ACTION_NONE cancels what was noted so far.  A subtransaction's notes roll back with it. */
extern void hm_note_activity(Oid relid, HmAction action, int64 records);

extern HmAction hm_activity_on(Oid relid);

/*
 * Draw the transaction's instant.  If it has activity, also write a log row for each such table,
 * under the order lock.  Noting more activity afterwards raises an error.
 */
extern HmInstant hm_draw_commit_instant(void);

extern void hm_activity_at_subtransaction_abort(SubTransactionId aborted);

#endif
