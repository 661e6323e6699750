/*
 * restore.h
 *	  Taking a table back to an instant, by writing the rows and marks that it had then.
 */
#ifndef HM_RESTORE_H
#define HM_RESTORE_H

#include "history/span.h"

/*
 * Write the rows and marks that the span's tables had at 'instant', and return how many rows
 * changed.  The caller holds ExclusiveLock on them, has checked that the instant is retained, and
 * fires the queued triggers of constraints.  Raises an error if an old row violates a present
 * constraint, and a serialization failure if the transaction's snapshot misses a commit or a
 * compaction.
 */
extern int64 hm_restore(const HmSpan *span, HmInstant instant);

#endif
