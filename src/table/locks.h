/*
 * locks.h
 *	  The heavyweight locks that order a table's writers.
 *
 * The gate has two modes, which conflict with each other but not with themselves.  Append mode is
 * held from drawing an instant to the commit that makes records visible.  Row mode is held to the
 * end of the transaction by whoever locks or writes base rows, compaction aside.  So while a
 * transaction is in row mode no new record becomes pending, and a row lock means what it does on a
 * heap.  The exception is a transaction that is being prepared.  It leaves append mode once it has
 * given notice of its records, and holds their keys instead: see read/prepared.h.
 */
#ifndef HM_LOCKS_H
#define HM_LOCKS_H

#include "storage/lockdefs.h"

#include "storage/commits.h"

/*
 * Take row mode, waiting for those in append mode.  'committing' says that we will release it soon,
 * so other commits should wait for us rather than fold.
 */
extern void hm_gate_enter_row_mode(Oid relid, bool committing);

/* Is this transaction in row mode?  Unlike its HmTableXact, this is exact after a rollback. */
extern bool hm_gate_is_ours(Oid relid);

/* Is another transaction in row mode?  The caller must be in row mode itself. */
extern bool hm_gate_has_other_holder(Oid relid);

/* Is another transaction in row mode that may stay there for long? */
extern bool hm_gate_has_open_holder(Oid relid);

/* Nobody queues for append mode: behind one idle transaction, that would block every UPDATE. */
extern bool hm_gate_try_append_mode(Oid relid);
extern void hm_gate_leave_append_mode(Oid relid);
extern bool hm_gate_is_wanted(Oid relid); /* by someone, while we hold append mode */

/*
 * The exception: queue for append mode for a moment.  Trying alone would never succeed while short
 * transactions in row mode overlap.  Raises ERRCODE_LOCK_NOT_AVAILABLE if the moment is not enough.
 */
extern void hm_gate_await_append_mode(Oid relid);

extern void hm_gate_wait_for_commits(Oid relid); /* those now in append mode */

/*
 * Draw an instant, and wait until every record with a lower one has committed or aborted, or its
 * transaction has given notice that it is prepared.
 */
extern HmInstant hm_gate_watermark(Oid relid);

/*
 * A transaction that may be prepared with records says so before it tries the gate.  The lock stays
 * until it ends, across restarts too.  Others look for notices only if someone has it.
 */
extern void hm_announce_preparing(Oid relid);
extern bool hm_others_are_prepared(Oid relid);

/*
 * The order lock, one for the database, is held from drawing an instant to writing it into the
 * history log, but not until the commit.  So below any instant that was drawn under it, every
 * commit has its log rows in place, visible or not, on a standby too.
 */
extern void hm_lock_order(void);
extern void hm_unlock_order(void);
extern HmInstant hm_draw_instant_in_order(void);

/* Keeps savepoints and clean-up apart, to the end of the transaction. */
extern bool hm_lock_history(Oid relid, bool wait);

/* One compaction at a time, to the end of its transaction. */
extern bool hm_lock_compaction(Oid relid, bool wait);
extern bool hm_others_are_compacting(Oid relid);

/* Keep a compaction from starting, for a moment.  Returns false if one is under way. */
extern bool hm_hold_off_compaction(Oid relid);
extern void hm_allow_compaction(Oid relid);

/*
 * Read the table's count of visits, a shared counter that everyone increments right after taking
 * row mode or the compaction lock.  If nobody else held either after the count was read, then
 * nobody has been at work on the table for as long as it stays the same.  Returns false if this
 * session has no shared memory to read it from.
 */
extern bool hm_read_visits(Oid relid, uint64 *visits);

/*
 * A key with no row has nothing to lock.  Its insertion lock is held only from seeing that it has
 * none to writing something that others will see and wait for.
 */
extern bool hm_lock_key_insertion(Oid relid, uint64 hash, bool wait);
extern void hm_unlock_key_insertion(Oid relid, uint64 hash);

/* Those who wait for a key lock line up under this, as they do under heap's tuple lock. */
extern void hm_join_key_queue(Oid relid, uint64 hash, LOCKMODE mode);
extern void hm_leave_key_queue(Oid relid, uint64 hash, LOCKMODE mode);

/* Call before writing a key lock.  Others search the delta for key locks only if someone has. */
extern void hm_announce_key_locks(Oid relid);
extern bool hm_others_have_key_locks(Oid relid);

/* The same for a barrier that is also a key lock.  The test covers this transaction too. */
extern void hm_announce_locking_barriers(Oid relid);
extern bool hm_anyone_has_locking_barriers(Oid relid);

/*
 * Records with generated ids wait in the delta only while no transaction is giving ids of its own,
 * and the other way round: see write/identity.h.  Both last to the end of the transaction.
 */
extern bool hm_try_to_defer_ids(Oid relid);
extern void hm_wait_for_deferred_ids(Oid relid);

/*
 * A row has the id of the first record to arrive, so such records must become visible in the order
 * of their instants, or a reader would see an id change.  Their commits take turns: each has this
 * lock from before its instant to its end.  Take it in append mode, for tables in OID order.
 */
extern void hm_take_turn_to_commit(Oid relid);

#endif
