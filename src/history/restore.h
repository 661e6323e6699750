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

/*
 * Under REPEATABLE READ and SERIALIZABLE, raise a serialization failure unless the transaction's
 * snapshot sees every commit to the table, and every compaction.  Otherwise it would see the rows
 * that it is about to write beside older versions.
 */
extern void hm_check_sees_latest(Relation rel);

/*
 * Should all rows that change be deleted before any is written?  That frees the values that a
 * unique constraint may need for other rows.
 */
extern bool hm_must_reinsert_rows(Relation rel);

#endif
