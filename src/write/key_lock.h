/*
 * key_lock.h
 *	  Row locks on rows that have no committed version in the base to carry them.
 *
 * While a key has committed records pending, its row is locked by writing a key lock: a row of the
 * delta that names the key and one of heap's four lock modes, and holds until its transaction or
 * subtransaction ends.  It stays in force if the key is folded meanwhile.  So the rules are:
 *
 *	- Whoever locks or changes a row first waits out the key locks that conflict.
 *	- If others still see records pending for the key, it also writes one.  It then looks at the key
 *	  again: had a fold committed in between, others would now be using heap's locks.
 *	- Otherwise it uses heap's lock on the version in the base.
 *
 * A barrier can carry a mode, and is then a key lock too.  That spares a bulk write a second row.
 *
 * The caller is in row mode, and has waited for prepared transactions (held_keys.h).  So a key that
 * has nothing pending cannot come to have any.
 */
#ifndef HM_KEY_LOCK_H
#define HM_KEY_LOCK_H

#include "nodes/lockoptions.h"

#include "read/group.h"

/* One transaction's attempts to lock keys, one key after another */
typedef struct HmKeyLock
{
	Relation rel;
	const HmTable *table;

	/* Of the last attempt */
	bool is_new; /* it wrote a key lock */
	uint64 hash;
	LockTupleMode mode;
	TransactionId blocker;
	bool must_queue;

	/* Its place among the waiters, if 'queued' */
	bool queued;
	uint64 queued_hash;
	LockTupleMode queued_mode;
} HmKeyLock;

/* Do other transactions see a record pending?  The group is from the latest snapshot. */
extern bool hm_others_see_pending(const HmGroup *group);

/* The same, but also true if this transaction has compacted, as others still see those records. */
extern bool hm_needs_key_lock(const HmTable *table, const HmGroup *group);

extern void hm_key_lock_begin(HmKeyLock *lock, Relation rel, const HmTable *table);

/*
 * Returns false if another transaction has a key lock that conflicts with 'mode'.  Otherwise, with
 * 'write', this transaction has one from now on.  It waits only for the key's insertion lock.
 */
extern bool hm_key_lock_try(HmKeyLock *lock, const Datum *key, LockTupleMode mode, bool write);

/*
 * Wait for the holder that the last attempt met; the caller has no insertion lock, and then tries
 * again. Returns false under SKIP LOCKED, and raises heap's error under NOWAIT.
 */
extern bool hm_key_lock_wait(HmKeyLock *lock, LockWaitPolicy wait);

/* Give up the place among the waiters.  A successful attempt does so too. */
extern void hm_key_lock_leave_queue(HmKeyLock *lock);

/*
 * Is the key free of others' key locks that conflict with 'mode'?  '*held' says whether this
 * transaction has one as strong.  The caller holds the key's insertion lock, and writes its own.
 */
extern bool hm_key_is_free(const HmTable *table, const Datum *key, uint64 hash, LockTupleMode mode,
						   bool *held);

/* Does this transaction have a key lock on the key, in any mode? */
extern bool hm_holds_key_lock(const HmTable *table, const Datum *key);

/* Returns false, or under NOWAIT raises the error that heap has for a locked row. */
extern bool hm_cannot_wait(Relation rel, LockWaitPolicy wait);

#endif
