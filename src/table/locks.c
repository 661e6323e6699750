/*
 * locks.c
 *	  The gate, key insertion locks and the lesser locks.
 *
 * In pg_locks an insertion lock or a key's queue is a tuple (storage/lock_tag.h).  The others are
 * objects of pg_class, told apart by objsubid.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/lmgr.h"

#include "compat.h"
#include "storage/lock_tag.h"
#include "table/locks.h"
#include "util/setting.h"
#include "util/shared_area.h"

#define APPEND_MODE RowExclusiveLock
#define ROW_MODE ShareLock

#define APPEND_PATIENCE "50ms"
#define POLL_US 200

typedef enum TableLock
{
	LOCK_GATE = 0x6801,
	LOCK_OPEN_HOLDER, /* held with row mode unless committing; others only test it */
	LOCK_COMPACTION,
	LOCK_HISTORY,
	LOCK_ORDER,			   /* one for the database */
	LOCK_KEY_LOCKS,		   /* held by writers of key locks; others only test it */
	LOCK_LOCKING_BARRIERS, /* the same for barriers that serve as key locks */
	LOCK_VISITS,		   /* held by those who rely on the count of visits */
	LOCK_IDS,
	LOCK_PREPARED, /* others only test it */
	LOCK_TURN
} TableLock;

/*
 * Tables may share a counter.  A visit to one then looks like a visit to the other, which is safe.
 */
#define VISIT_COUNTERS 4096

static LOCKTAG
tag_of(Oid relid, TableLock which)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, which);
	return tag;
}

static bool
acquire(LOCKTAG tag, LOCKMODE mode, bool wait)
{
	return LockAcquire(&tag, mode, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

static void
release(LOCKTAG tag, LOCKMODE mode)
{
	LockRelease(&tag, mode, false);
}

static void
initialize_counters(void *counters)
{
	for (int i = 0; i < VISIT_COUNTERS; i++)
		pg_atomic_init_u64((pg_atomic_uint64 *) counters + i, 0);
}

/* NULL if this session has no shared memory for it */
static pg_atomic_uint64 *
visit_counter(Oid relid)
{
	static HmSharedArea area = {"hudimerge visits", initialize_counters};
	pg_atomic_uint64 *counters = hm_shared_area(&area, VISIT_COUNTERS * sizeof(pg_atomic_uint64));

	return counters != NULL ? &counters[(murmurhash32(MyDatabaseId) + relid) % VISIT_COUNTERS]
							: NULL;
}

/*
 * Count a visit: see hm_read_visits().  A session without the shared counters cannot, so it waits
 * for the transactions that rely on the count to end.
 */
static void
count_visit(Oid relid)
{
	pg_atomic_uint64 *counter = visit_counter(relid);

	if (counter != NULL)
		pg_atomic_fetch_add_u64(counter, 1);
	else
		WaitForLockers(tag_of(relid, LOCK_VISITS), ShareLock, false);
}

bool
hm_read_visits(Oid relid, uint64 *visits)
{
	pg_atomic_uint64 *counter = visit_counter(relid);

	if (counter == NULL)
		return false;
	acquire(tag_of(relid, LOCK_VISITS), RowExclusiveLock, true);
	pg_memory_barrier();
	*visits = pg_atomic_read_u64(counter);
	return true;
}

void
hm_gate_enter_row_mode(Oid relid, bool committing)
{
	if (!committing)
		acquire(tag_of(relid, LOCK_OPEN_HOLDER), ROW_MODE, true);
	acquire(tag_of(relid, LOCK_GATE), ROW_MODE, true);
	count_visit(relid);
}

bool
hm_gate_is_ours(Oid relid)
{
	LOCKTAG tag = tag_of(relid, LOCK_GATE);

	return hm_lock_is_held_by_me(&tag, ROW_MODE);
}

bool
hm_gate_has_other_holder(Oid relid)
{
	return hm_lock_is_taken(tag_of(relid, LOCK_GATE), APPEND_MODE);
}

bool
hm_gate_has_open_holder(Oid relid)
{
	return hm_lock_is_taken(tag_of(relid, LOCK_OPEN_HOLDER), APPEND_MODE);
}

bool
hm_gate_try_append_mode(Oid relid)
{
	return acquire(tag_of(relid, LOCK_GATE), APPEND_MODE, false);
}

void
hm_gate_await_append_mode(Oid relid)
{
	int guc_level = NewGUCNestLevel();

	hm_set_for_now("lock_timeout", APPEND_PATIENCE);
	acquire(tag_of(relid, LOCK_GATE), APPEND_MODE, true);
	AtEOXact_GUC(true, guc_level);
}

void
hm_gate_leave_append_mode(Oid relid)
{
	release(tag_of(relid, LOCK_GATE), APPEND_MODE);
}

bool
hm_gate_is_wanted(Oid relid)
{
	LOCKTAG tag = tag_of(relid, LOCK_GATE);

	return LockHasWaiters(&tag, APPEND_MODE, false);
}

/* Does that transaction hold the lock in a mode that conflicts with this one? */
static bool
is_held_by(LOCKTAG tag, LOCKMODE mode, VirtualTransactionId holder)
{
	int count;
	VirtualTransactionId *holders = GetLockConflicts(&tag, mode, &count);
	bool found = false;

	for (int i = 0; i < count; i++)
		found |= VirtualTransactionIdEquals(holders[i], holder);
	pfree(holders);
	return found;
}

/*
 * WaitForLockers() will not do: it waits for the transactions to end, and would follow one into its
 * prepared state though it has left the gate.
 */
void
hm_gate_wait_for_commits(Oid relid)
{
	LOCKTAG gate = tag_of(relid, LOCK_GATE);
	int count;
	VirtualTransactionId *holders;

	Assert(!RecoveryInProgress());
	holders = GetLockConflicts(&gate, ROW_MODE, &count);
	for (int i = 0; i < count; i++)
	{
		if (!is_held_by(tag_of(relid, LOCK_PREPARED), ShareLock, holders[i]))
		{
			VirtualXactLock(holders[i], true);
			continue;
		}
		while (is_held_by(gate, ROW_MODE, holders[i]))
		{
			pg_usleep(POLL_US);
			CHECK_FOR_INTERRUPTS();
		}
	}
	pfree(holders);
}

void
hm_announce_preparing(Oid relid)
{
	acquire(tag_of(relid, LOCK_PREPARED), RowExclusiveLock, true);
}

bool
hm_others_are_prepared(Oid relid)
{
	return !RecoveryInProgress() && hm_lock_is_taken(tag_of(relid, LOCK_PREPARED), ShareLock);
}

HmInstant
hm_gate_watermark(Oid relid)
{
	HmInstant watermark = hm_draw_instant_in_order();

	/* Whoever drew a lower one is in append mode, until it is visible or has given notice. */
	hm_gate_wait_for_commits(relid);
	return watermark;
}

void
hm_lock_order(void)
{
	acquire(tag_of(InvalidOid, LOCK_ORDER), ExclusiveLock, true);
}

void
hm_unlock_order(void)
{
	release(tag_of(InvalidOid, LOCK_ORDER), ExclusiveLock);
}

HmInstant
hm_draw_instant_in_order(void)
{
	HmInstant instant;

	hm_lock_order();
	instant = hm_draw_instant();
	hm_unlock_order();
	return instant;
}

bool
hm_lock_history(Oid relid, bool wait)
{
	return acquire(tag_of(relid, LOCK_HISTORY), ExclusiveLock, wait);
}

bool
hm_lock_compaction(Oid relid, bool wait)
{
	if (!acquire(tag_of(relid, LOCK_COMPACTION), ExclusiveLock, wait))
		return false;
	count_visit(relid);
	return true;
}

bool
hm_hold_off_compaction(Oid relid)
{
	return acquire(tag_of(relid, LOCK_COMPACTION), ShareLock, false);
}

void
hm_allow_compaction(Oid relid)
{
	release(tag_of(relid, LOCK_COMPACTION), ShareLock);
}

bool
hm_others_are_compacting(Oid relid)
{
	return hm_lock_is_taken(tag_of(relid, LOCK_COMPACTION), ShareLock);
}

static LOCKTAG
key_tag(Oid relid, uint64 hash, HmLockKind kind)
{
	return hm_lock_tag(relid, kind, (uint32) (hash >> 32));
}

bool
hm_lock_key_insertion(Oid relid, uint64 hash, bool wait)
{
	return acquire(key_tag(relid, hash, HM_LOCK_KEY_INSERTION), ExclusiveLock, wait);
}

void
hm_unlock_key_insertion(Oid relid, uint64 hash)
{
	release(key_tag(relid, hash, HM_LOCK_KEY_INSERTION), ExclusiveLock);
}

void
hm_join_key_queue(Oid relid, uint64 hash, LOCKMODE mode)
{
	acquire(key_tag(relid, hash, HM_LOCK_KEY_QUEUE), mode, true);
}

void
hm_leave_key_queue(Oid relid, uint64 hash, LOCKMODE mode)
{
	release(key_tag(relid, hash, HM_LOCK_KEY_QUEUE), mode);
}

void
hm_announce_key_locks(Oid relid)
{
	acquire(tag_of(relid, LOCK_KEY_LOCKS), RowExclusiveLock, true);
}

bool
hm_others_have_key_locks(Oid relid)
{
	return hm_lock_is_taken(tag_of(relid, LOCK_KEY_LOCKS), ShareLock);
}

void
hm_announce_locking_barriers(Oid relid)
{
	hm_announce_key_locks(relid);
	acquire(tag_of(relid, LOCK_LOCKING_BARRIERS), RowExclusiveLock, true);
}

bool
hm_anyone_has_locking_barriers(Oid relid)
{
	LOCKTAG tag = tag_of(relid, LOCK_LOCKING_BARRIERS);

	return hm_lock_is_held_by_me(&tag, RowExclusiveLock) || hm_lock_is_taken(tag, ShareLock);
}

bool
hm_try_to_defer_ids(Oid relid)
{
	return acquire(tag_of(relid, LOCK_IDS), RowExclusiveLock, false);
}

void
hm_wait_for_deferred_ids(Oid relid)
{
	acquire(tag_of(relid, LOCK_IDS), ShareLock, true);
}

void
hm_take_turn_to_commit(Oid relid)
{
	acquire(tag_of(relid, LOCK_TURN), ExclusiveLock, true);
}
