/*
 * forget.h
 *	  Removing all that a table has of one key.
 *
 * The key's pending records and its state in a bottom run are only hidden, by a barrier.  The next
 * round of compaction drops them.
 */
#ifndef HM_FORGET_H
#define HM_FORGET_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

/* Do a leaf's bounds allow a key?  'key_row' has the leaf's columns, and NULL outside the key. */
extern bool hm_leaf_may_have_key(Relation leaf, TupleTableSlot *key_row);

/*
 * Wait for the leaf's compaction and clean-up, and keep both out until the transaction ends.  These
 * locks come before the gate, so take those of all leaves before forgetting anything.
 */
extern void hm_lock_to_forget(Relation leaf);

/*
 * Remove the key's row, marks and events, and return whether it had any, or pending records.  This
 * waits for the key's writers, and stores no event.  The caller has called hm_lock_to_forget(), and
 * fires the queued triggers of foreign keys.
 */
extern bool hm_forget_key(Relation leaf, const Datum *key);

#endif
