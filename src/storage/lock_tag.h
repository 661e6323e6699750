/*
 * lock_tag.h
 *	  The heavyweight locks that pg_locks shows as tuples of a table.
 *
 * An extension cannot add a kind of lock tag.  So each kind of ours is an offset that no page has,
 * and the block number says which one of that kind is meant.
 */
#ifndef HM_LOCK_TAG_H
#define HM_LOCK_TAG_H

#include "miscadmin.h"
#include "storage/lock.h"

/* Prepared transactions store these values. */
typedef enum HmLockKind
{
	HM_LOCK_KEY_INSERTION = 0x6804, /* table/locks.c, by the key's hash */
	HM_LOCK_KEY_QUEUE,				/* the same */
	HM_LOCK_EPOCH,					/* epoch.c, by the epoch's number */
	HM_LOCK_LOST_PAGES				/* lost_pages.c */
} HmLockKind;

static inline LOCKTAG
hm_lock_tag(Oid relid, HmLockKind kind, uint32 number)
{
	LOCKTAG tag;

	SET_LOCKTAG_TUPLE(tag, MyDatabaseId, relid, number, kind);
	return tag;
}

/* Does another transaction hold the lock, or wait for it, in a mode that conflicts with this one?
 */
static inline bool
hm_lock_is_taken(LOCKTAG tag, LOCKMODE mode)
{
	if (LockAcquire(&tag, mode, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, mode, false);
	return false;
}

#endif
