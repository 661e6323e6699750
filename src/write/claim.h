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

	/* Of the last key */
	HeapTuple base; /* a copy of its latest version, which is not locked; or NULL */
	bool insertion_locked;
	uint64 hash;
} HmClaim;

extern void hm_claim_begin(HmClaim *claim, Relation rel, HmTable *table);

/*
 * The next claim's key had this TID in the index, if it is valid, so a search may not be needed.
 * Its row is likely to be replaced by one of 'room' bytes.
 */
static inline void
hm_claim_follow(HmClaim *claim, ItemPointerData candidate, Size room)
{
	claim->candidate = candidate;
	claim->room = room;
}

/* Returns false if it would have to wait.  The key is insertion_locked if it has no row. */
extern bool hm_claim_key(HmClaim *claim, const Datum *key, LockWaitPolicy wait);

/*
 * For an insertion that the index itself will check: insertion lock the key whether or not it has a
 * row. Unless 'wait_for_row' is set, a row that is being written is left to the index as well.
 */
extern void hm_claim_for_insertion(HmClaim *claim, const Datum *key, bool wait_for_row);

extern void hm_claim_release(HmClaim *claim);
extern void hm_claim_end(HmClaim *claim);

#endif
