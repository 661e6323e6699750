/*
 * claim.h
 *	  Finding a key's latest state, when no other transaction is in the middle of changing it.
 *
 * Three rules make a key lockable whether or not it has a row:
 *	- Whoever changes the marks of a key that has a row, or writes its barrier, replaces the row.
 *	  So a write to the version that was found succeeds only if nothing else has changed.
 *	- Whoever does so for a key without a row leaves a barrier, which others wait for.
 *	- A key without a row is written only under its latch.
 */
#ifndef HM_CLAIM_H
#define HM_CLAIM_H

#include "nodes/lockoptions.h"

#include "read/probe.h"
#include "storage/leaves.h"

typedef struct HmClaim
{
	Relation rel;
	HmTable *table;
	SnapshotData dirty;
	HmProbe probe;
	ItemPointerData lead;

	/* Of the last key */
	HeapTuple base; /* a copy of its latest version, which is not locked; or NULL */
	bool latched;
	uint64 hash;
} HmClaim;

extern void hm_claim_begin(HmClaim *claim, Relation rel, HmTable *table);

/*
 * Look up a key that will be claimed soon, and start bringing its row's page into the CPU's cache.
 * Returns a lead, which may be invalid, for hm_claim_follow().
 */
extern ItemPointerData hm_claim_look_ahead(HmClaim *claim, HmLeafReader *leaves, const Datum *key);

/* The next claim is of the key that gave this lead, and need not search the index if it is good. */
static inline void
hm_claim_follow(HmClaim *claim, ItemPointerData lead)
{
	claim->lead = lead;
}

/* Returns false if it would have to wait.  The key is latched if it has no row. */
extern bool hm_claim_key(HmClaim *claim, const Datum *key, LockWaitPolicy wait);

/*
 * For an insertion that the index itself will check: latch the key whether or not it has a row.
 * Unless 'wait_for_row' is set, a row that is being written is left to the index as well.
 */
extern void hm_claim_for_insertion(HmClaim *claim, const Datum *key, bool wait_for_row);

extern void hm_claim_release(HmClaim *claim);
extern void hm_claim_end(HmClaim *claim);

#endif
