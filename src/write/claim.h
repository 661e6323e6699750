/*
 * claim.h
 *	  Finding a key's latest state, when no other transaction is in the middle of changing it.
 *
 * Three rules make a key lockable whether or not it has a row:
 *	- Whoever changes the marks of a key that has a row, or writes its barrier, replaces the row.
 *	  So a write to the version that was found succeeds only if nothing else has changed.
 *	- Whoever does so for a key without a row leaves a barrier, which others wait for.
 *	- A key without a row is written only under its insertion lock.
 */
#ifndef HM_CLAIM_H
#define HM_CLAIM_H

#include "nodes/lockoptions.h"

#include "read/probe.h"

typedef struct HmClaim
{
	Relation rel;
	HmTable *table;
	SnapshotData dirty;
	HmProbe probe;
	ItemPointerData candidate;
	Size room;
	bool awaits_prepared; /* set by a caller in row mode: see held_keys.h */

	/* Of the last key */
	HeapTuple base; /* a copy of its latest version, which is not locked; or NULL */
	bool insertion_locked;
	uint64 hash;
} HmClaim;

extern void hm_claim_begin(HmClaim *claim, Relation rel, HmTable *table);

/*
 * Give the next claim a candidate TID from the index, which may save it a search; it may be
 * invalid.  The row is likely to be replaced by one of 'room' bytes.
 */
static inline void
hm_claim_follow(HmClaim *claim, ItemPointerData candidate, Size room)
{
	claim->candidate = candidate;
	claim->room = room;
}

/*
 * Wait until no other transaction is writing the key, and set 'base'.  If the key has no row, its
 * insertion lock is held on return.  Instead of waiting, this returns false under SKIP LOCKED and
 * raises an error under NOWAIT.
 */
extern bool hm_claim_key(HmClaim *claim, const Datum *key, LockWaitPolicy wait);

/*
 * For an insertion that the index itself will check: take the key's insertion lock whether or not
 * it has a row.  Unless 'wait_for_row' is set, waiting for a row's writer is left to the index too.
 */
extern void hm_claim_for_insertion(HmClaim *claim, const Datum *key, bool wait_for_row);

/* Release the insertion lock, if it is held. */
extern void hm_claim_release(HmClaim *claim);
extern void hm_claim_end(HmClaim *claim);

#endif
