/*
 * key_lock.c
 *	  Finding, writing and waiting for key locks.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "table/locks.h"
#include "table/xact.h"
#include "write/key_lock.h"

/* The heavyweight modes that conflict as the row lock modes do */
static const LOCKMODE heavyweight[] = {[LockTupleKeyShare] = AccessShareLock,
									   [LockTupleShare] = RowShareLock,
									   [LockTupleNoKeyExclusive] = ExclusiveLock,
									   [LockTupleExclusive] = AccessExclusiveLock};

#define NO_LOCK (-1)

/* The key locks that are in force on one key */
typedef struct Holders
{
	int own_mode;		   /* the strongest of this transaction's, or NO_LOCK */
	TransactionId blocker; /* another that conflicts with the mode asked about */
} Holders;

bool
hm_others_see_pending(const HmGroup *group)
{
	for (int i = group->nentries - 1; i >= 0; i--)
		if (!hm_entry_is_own(&group->entries[i]))
			return !(group->entries[i].flags & HM_ENTRY_BARRIER);
	return false;
}

bool
hm_needs_key_lock(const HmTable *table, const HmGroup *group)
{
	return hm_others_see_pending(group) || hm_table_xact(table->relid)->compacted;
}

static bool
read_locking_barrier(const HmDeltaScan *scan, const Datum *key, LockTupleMode *mode)
{
	HmFirstVersion first;

	if (!hm_delta_read_barrier(scan, key, &first) || first.lock == 0)
		return false;
	*mode = (LockTupleMode) (first.lock - 1);
	return true;
}

/* Count the locks of a scan whose writer is still running, and end it. */
static void
add_holders(Holders *holders, HmDeltaScan *scan, const Datum *key, LockTupleMode mode,
			bool (*read)(const HmDeltaScan *scan, const Datum *key, LockTupleMode *mode))
{
	while (hm_delta_next(scan))
	{
		HeapTupleHeader row = scan->rows.row->t_data;
		TransactionId xid = HeapTupleHeaderGetRawXmin(row);
		bool own = TransactionIdIsCurrentTransactionId(xid);
		LockTupleMode held;

		if (HeapTupleHeaderXminCommitted(row) || !(own || TransactionIdIsInProgress(xid)) ||
			!read(scan, key, &held))
			continue;
		if (own)
			holders->own_mode = Max(holders->own_mode, (int) held);
		else if (DoLockModesConflict(heavyweight[held], heavyweight[mode]))
			holders->blocker = xid;
	}
	hm_delta_end(scan);
}

/* No MVCC snapshot sees the key's locks, so this reads every row that is not yet removable. */
static Holders
find_holders(const HmTable *table, const Datum *key, uint64 hash, LockTupleMode mode)
{
	Holders holders = {NO_LOCK, InvalidTransactionId};
	SnapshotData not_yet_dead;
	HmDeltaScan scan;

	InitNonVacuumableSnapshot(not_yet_dead, GlobalVisTestFor(NULL));
	hm_delta_scan_locks(&scan, table->store, &not_yet_dead, hash);
	add_holders(&holders, &scan, key, mode, hm_delta_read_lock);
	if (hm_anyone_has_locking_barriers(table->relid))
	{
		hm_delta_scan_hash(&scan, table->store, &not_yet_dead, NULL, hash);
		add_holders(&holders, &scan, key, mode, read_locking_barrier);
	}
	return holders;
}

void
hm_key_lock_begin(HmKeyLock *lock, Relation rel, const HmTable *table)
{
	*lock = (HmKeyLock){.rel = rel, .table = table};
}

bool
hm_key_lock_try(HmKeyLock *lock, const Datum *key, LockTupleMode mode, bool write)
{
	const HmTable *table = lock->table;
	Holders holders = {NO_LOCK, InvalidTransactionId};

	lock->is_new = false;
	if (write || hm_others_have_key_locks(table->relid))
	{
		lock->hash = hm_key_hash(table->key, key);
		if (write)
		{
			/* The insertion lock makes finding no conflict and writing our lock one step. */
			hm_announce_key_locks(table->relid);
			hm_lock_key_insertion(table->relid, lock->hash, true);
		}
		holders = find_holders(table, key, lock->hash, mode);
		lock->is_new =
			write && !TransactionIdIsValid(holders.blocker) && holders.own_mode < (int) mode;
		if (lock->is_new)
			hm_delta_add_lock(table->store, key, lock->hash, mode);
		if (write)
			hm_unlock_key_insertion(table->relid, lock->hash);
	}
	if (!TransactionIdIsValid(holders.blocker))
	{
		hm_key_lock_leave_queue(lock);
		return true;
	}

	/*
	 * As on a heap, a holder that wants a stronger mode does not queue behind those who wait for
	 * it.  Nor does one that may hold heap's lock, or whose place could be another key's.
	 */
	lock->must_queue = write && holders.own_mode == NO_LOCK && hm_key_hashes_well(table->key);
	lock->mode = mode;
	lock->blocker = holders.blocker;
	return false;
}

bool
hm_key_is_free(const HmTable *table, const Datum *key, uint64 hash, LockTupleMode mode, bool *held)
{
	Holders holders = find_holders(table, key, hash, mode);

	*held = holders.own_mode >= (int) mode;
	return !TransactionIdIsValid(holders.blocker);
}

bool
hm_cannot_wait(Relation rel, LockWaitPolicy wait)
{
	if (wait == LockWaitError)
		ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_AVAILABLE),
						errmsg("could not obtain lock on row in relation \"%s\"",
							   RelationGetRelationName(rel))));
	return false;
}

bool
hm_key_lock_wait(HmKeyLock *lock, LockWaitPolicy wait)
{
	Assert(TransactionIdIsValid(lock->blocker));
	if (wait != LockWaitBlock)
		return hm_try_wait_for_xact(lock->blocker) || hm_cannot_wait(lock->rel, wait);

	if (!lock->must_queue)
		hm_key_lock_leave_queue(lock);
	else if (!lock->queued)
	{
		hm_join_key_queue(lock->table->relid, lock->hash, heavyweight[lock->mode]);
		lock->queued = true;
		lock->queued_hash = lock->hash;
		lock->queued_mode = lock->mode;
	}
	XactLockTableWait(lock->blocker, NULL, NULL, XLTW_None);
	return true;
}

void
hm_key_lock_leave_queue(HmKeyLock *lock)
{
	if (lock->queued)
		hm_leave_key_queue(lock->table->relid, lock->queued_hash, heavyweight[lock->queued_mode]);
	lock->queued = false;
}

bool
hm_holds_key_lock(const HmTable *table, const Datum *key)
{
	return hm_table_xact_if_any(table->relid) != NULL &&
		   find_holders(table, key, hm_key_hash(table->key, key), LockTupleKeyShare).own_mode !=
			   NO_LOCK;
}
