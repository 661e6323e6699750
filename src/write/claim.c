/*
 * claim.c
 *	  Waiting for a key's writers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "storage/delta.h"
#include "table/locks.h"
#include "write/claim.h"
#include "write/held_keys.h"
#include "write/key_lock.h"

/* A transaction that is writing the key */
typedef struct Obstacle
{
	TransactionId xid;
	uint32 speculative_token;
	ItemPointerData tid;
} Obstacle;

void
hm_claim_begin(HmClaim *claim, Relation rel, HmTable *table)
{
	claim->rel = rel;
	claim->table = table;
	claim->insertion_locked = claim->awaits_prepared = false;
	ItemPointerSetInvalid(&claim->candidate);
	InitDirtySnapshot(claim->dirty);
	hm_probe_begin(&claim->probe, rel, table, &claim->dirty);
}

/*
 * Fetch the version at the candidate TID, if there is one and it has this key.  VACUUM may have
 * freed the TID since it was read from the index, and another key's row may have taken it.
 */
static HeapTuple
follow_candidate(HmClaim *claim, const Datum *key)
{
	ItemPointerData tid = claim->candidate;
	Datum found[INDEX_MAX_KEYS];
	HeapTuple version;

	if (!ItemPointerIsValid(&tid))
		return NULL;
	ItemPointerSetInvalid(&claim->candidate);
	hm_probe_move_to_page(&claim->probe, ItemPointerGetBlockNumber(&tid), claim->room);
	version = hm_probe_fetch(&claim->probe, &tid);
	if (version == NULL)
		return NULL;
	hm_key_extract(claim->table->key, version, found);
	return hm_key_compare(claim->table->key, key, found) == 0 ? version : NULL;
}

/*
 * Look the key up with the dirty snapshot, setting claim->base and any transaction that is writing
 * that version.  Returns whether there is a version, committed or not.
 */
static bool
look_at_base(HmClaim *claim, const Datum *key, Obstacle *obstacle)
{
	HeapTuple version = follow_candidate(claim, key);
	Snapshot dirty = &claim->dirty;

	if (version == NULL)
		version = hm_probe_first(&claim->probe, key);

	claim->base = NULL;
	obstacle->xid = InvalidTransactionId;
	if (version == NULL)
		return false;
	claim->base = heap_copytuple(version);
	obstacle->xid = TransactionIdIsValid(dirty->xmin) ? dirty->xmin : dirty->xmax;
	obstacle->speculative_token = dirty->speculativeToken;
	obstacle->tid = version->t_self;
	return true;
}

/*
 * A dirty scan misses a row if an update commits between its reading of the index and of the heap.
 * A snapshot taken afterwards does not.
 */
static bool
scan_missed_a_row(HmClaim *claim, const Datum *key)
{
	return claim->probe.met_entry &&
		   hm_probe_once(claim->rel, claim->table, key, hm_latest_snapshot());
}

/*
 * Set 'obstacle' to a running transaction that has written a barrier for the key, if any.  Its
 * uncommitted records need no wait: they will arrive after ours, or be folded.  The caller holds
 * the key's insertion lock.
 */
static void
look_for_open_barrier(HmClaim *claim, const Datum *key, Obstacle *obstacle)
{
	SnapshotData dirty;
	HmDeltaScan scan;

	Assert(claim->insertion_locked);

	InitDirtySnapshot(dirty);
	hm_delta_scan_hash(&scan, claim->table->store, &dirty, NULL, claim->hash);
	while (!TransactionIdIsValid(obstacle->xid) && hm_delta_next(&scan))
	{
		HmFirstVersion unused;

		if (TransactionIdIsValid(dirty.xmin) && hm_delta_read_barrier(&scan, key, &unused))
			*obstacle = (Obstacle){.xid = dirty.xmin};
	}
	hm_delta_end(&scan);
}

/*
 * Release the insertion lock, and wait for the key's writer.  If that would block, it returns false
 * under SKIP LOCKED and raises an error under NOWAIT.
 */
static bool
wait_out(HmClaim *claim, Obstacle *obstacle, LockWaitPolicy wait)
{
	hm_claim_release(claim);
	if (wait != LockWaitBlock)
		return hm_try_wait_for_xact(obstacle->xid) || hm_cannot_wait(claim->rel, wait);
	if (obstacle->speculative_token != 0)
		SpeculativeInsertionWait(obstacle->xid, obstacle->speculative_token);
	else
		XactLockTableWait(obstacle->xid, claim->rel, &obstacle->tid,
						  ItemPointerIsValid(&obstacle->tid) ? XLTW_Update : XLTW_None);
	return true;
}

static bool
lock_insertion(HmClaim *claim, const Datum *key, LockWaitPolicy wait)
{
	claim->hash = hm_key_hash(claim->table->key, key);
	claim->insertion_locked =
		hm_lock_key_insertion(claim->table->relid, claim->hash, wait == LockWaitBlock);
	return claim->insertion_locked || hm_cannot_wait(claim->rel, wait);
}

bool
hm_claim_key(HmClaim *claim, const Datum *key, LockWaitPolicy wait)
{
	hm_claim_release(claim);
	if (claim->awaits_prepared && !hm_await_held_key(claim->rel, key, wait))
		return false;
	for (;;)
	{
		Obstacle obstacle;

		CHECK_FOR_INTERRUPTS();
		if (look_at_base(claim, key, &obstacle))
			hm_claim_release(claim);
		else if (!claim->insertion_locked)
		{
			/* Look again under the lock, since a row may be inserted before we have it. */
			if (!lock_insertion(claim, key, wait))
				return false;
			continue;
		}
		else if (scan_missed_a_row(claim, key))
			continue;
		else
			look_for_open_barrier(claim, key, &obstacle);

		if (!TransactionIdIsValid(obstacle.xid))
			return true;
		if (!wait_out(claim, &obstacle, wait))
			return false;
	}
}

void
hm_claim_for_insertion(HmClaim *claim, const Datum *key, bool wait_for_row)
{
	hm_claim_release(claim);
	for (;;)
	{
		Obstacle obstacle;

		CHECK_FOR_INTERRUPTS();
		lock_insertion(claim, key, LockWaitBlock);
		if (!look_at_base(claim, key, &obstacle))
			look_for_open_barrier(claim, key, &obstacle);
		else if (!wait_for_row)
			return;
		if (!TransactionIdIsValid(obstacle.xid))
			return;
		wait_out(claim, &obstacle, LockWaitBlock);
	}
}

void
hm_claim_release(HmClaim *claim)
{
	if (claim->insertion_locked)
		hm_unlock_key_insertion(claim->table->relid, claim->hash);
	claim->insertion_locked = false;
}

void
hm_claim_end(HmClaim *claim)
{
	hm_claim_release(claim);
	hm_probe_end(&claim->probe);
}
