/*
 * compact.h
 *	  Compaction: folding pending records and taking them out of the delta.
 *
 * It changes no row as any snapshot sees it.  The caller holds at least RowExclusiveLock on the
 * table, or a lock that stops writers, and the table has a key.
 */
#ifndef HM_COMPACT_H
#define HM_COMPACT_H

#include "utils/relcache.h"

#include "compact/take_back.h"

/*
 * Fold the committed records, and drop expired tombstones.  Returns how many records it folded, and
 * warns of keys that it could not.
 */
extern int64 hm_compact(Relation rel);

/*
 * One step of the same, which takes some tenths of a second unless 'min_keys' asks for more.  The
 * caller holds the compaction lock, and reads nothing more before it commits.  With 'may_share',
 * parallel workers may help.  Returns whether it had to leave expired tombstones for another step.
 */
extern bool hm_compact_step(Relation rel, int64 min_keys, bool may_share);

/*
 * Two more steps for a sorted table, under the same conditions: see take_back.h and shrink.h.  A
 * pass that cannot go on now counts as done.
 */
extern void hm_take_back_step(Relation rel, HmTakeBack *pass);
extern void hm_shrink_step(Relation rel);

/*
 * A step that folds nothing: release retired pages, pack the loose entries, and merge runs if
 * enough are of a size.  With 'next_epoch', writers are sent on to a new epoch first.  The caller
 * holds the compaction lock, and the table is logged.
 */
extern void hm_merge_step(Relation rel, bool next_epoch);

/*
 * Such steps, for what has been committed by now, until none is due.  Waits for the compaction
 * lock, and does nothing if the transaction's snapshot predates another compaction.
 */
extern void hm_merge_while_due(Relation rel);

/*
 * Fold all records, this transaction's too, or raise an error.  The caller keeps writers out.
 * Waits for the compaction lock, and raises a serialization failure if the transaction's snapshot
 * predates another compaction.  With 'to_heap', the rows and marks of a sorted table go there too.
 */
extern void hm_compact_everything(Relation rel, bool to_heap);

#endif
