/*
 * held_keys.c
 *	  Keeping track, in row mode, of the keys that prepared transactions hold.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "read/prepared.h"
#include "storage/side_table.h"
#include "table/cache.h"
#include "table/locks.h"
#include "table/xact.h"
#include "write/held_keys.h"
#include "write/key_lock.h"

static void
forget_held_keys(HmTableXact *table_xact)
{
	if (table_xact->held_keys != NULL)
		MemoryContextDelete(GetMemoryChunkContext(table_xact->held_keys));
	table_xact->held_keys = NULL;
}

static HmHeldKeys *
find_held_keys(const HmTable *table)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge held keys", ALLOCSET_SMALL_SIZES);
	Snapshot snapshot = hm_latest_snapshot();
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmHeldKeys *held = hm_held_keys(table, snapshot, HM_INSTANT_OWN);

	MemoryContextSwitchTo(caller);
	UnregisterSnapshot(snapshot);
	if (held != NULL)
		MemoryContextSetParent(context, TopTransactionContext);
	else
		MemoryContextDelete(context);
	return held;
}

/*
 * Bring table_xact->held_keys up to date.  Returns the registered snapshot that it now goes with,
 * or NULL if no key is held.
 */
static Snapshot
renew_held_keys(const HmTable *table, HmTableXact *table_xact)
{
	Snapshot snapshot;

	if (!table_xact->knows_held_keys)
	{
		forget_held_keys(table_xact);
		if (hm_others_are_prepared(table->relid))
			table_xact->held_keys = find_held_keys(table);
		table_xact->knows_held_keys = true;
	}
	if (table_xact->held_keys == NULL)
		return NULL;
	snapshot = hm_latest_snapshot();
	if (hm_held_keys_renew(table_xact->held_keys, snapshot))
		return snapshot;
	UnregisterSnapshot(snapshot);
	forget_held_keys(table_xact);
	return NULL;
}

bool
hm_table_has_held_keys(const HmTable *table)
{
	Snapshot snapshot = renew_held_keys(table, hm_table_xact(table->relid));

	UnregisterSnapshot(snapshot);
	return snapshot != NULL;
}

bool
hm_await_held_key(Relation rel, const Datum *key, LockWaitPolicy wait)
{
	const HmTable *table = hm_table_get(rel);
	HmTableXact *table_xact = hm_table_xact(table->relid);
	Snapshot snapshot;

	while ((snapshot = renew_held_keys(table, table_xact)) != NULL)
	{
		TransactionId holder = hm_holder_of_key(table_xact->held_keys, table, key, snapshot);

		UnregisterSnapshot(snapshot);
		if (!TransactionIdIsValid(holder))
			break;
		if (wait == LockWaitBlock)
			XactLockTableWait(holder, NULL, NULL, XLTW_None);
		else if (!hm_try_wait_for_xact(holder))
			return hm_cannot_wait(rel, wait);
	}
	return true;
}
