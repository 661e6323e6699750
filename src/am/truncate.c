/*
 * truncate.c
 *	  Cutting empty pages off a table's end.
 */
#include "postgres.h"

#include "catalog/storage.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "am/truncate.h"
#include "storage/pages.h"

/* As for a heap, the exclusive lock is worth this many pages, or this part of the table. */
#define MIN_PAGES 1000
#define MIN_SHARE 16

#define LOCK_ATTEMPTS 100
#define LOCK_RETRY_MS 50
#define PAGES_BETWEEN_LOOKS_AT_LOCK 128

static bool
is_empty(Relation rel, BlockNumber block, BufferAccessStrategy strategy)
{
	Buffer buffer = ReadBufferExtended(rel, MAIN_FORKNUM, block, RBM_NORMAL, strategy);
	bool empty;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	empty = hm_page_is_unused(BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);
	return empty;
}

/* Where the empty end begins, looking no lower than 'floor'.  With 'locked', stop for a waiter. */
static BlockNumber
find_end(Relation rel, BlockNumber end, BlockNumber floor, bool locked,
		 BufferAccessStrategy strategy)
{
	for (; end > floor && is_empty(rel, end - 1, strategy); end--)
	{
		CHECK_FOR_INTERRUPTS();
		if (locked && end % PAGES_BETWEEN_LOOKS_AT_LOCK == 0 &&
			LockHasWaitersRelation(rel, AccessExclusiveLock))
			break;
	}
	return end;
}

static bool
try_to_lock(Relation rel)
{
	for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++)
	{
		if (ConditionalLockRelation(rel, AccessExclusiveLock))
			return true;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, LOCK_RETRY_MS,
						 WAIT_EVENT_VACUUM_TRUNCATE);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return false;
}

bool
hm_truncate_empty_end(Relation rel, BufferAccessStrategy strategy)
{
	BlockNumber blocks = RelationGetNumberOfBlocks(rel);
	BlockNumber enough = Max(Min(blocks / MIN_SHARE, MIN_PAGES), 1);
	BlockNumber end;

#if PG_VERSION_NUM < 170000
	if (old_snapshot_threshold >= 0)
		return false;
#endif
	if (blocks == 0 || find_end(rel, blocks, blocks - enough, false, strategy) > blocks - enough ||
		!try_to_lock(rel))
		return false;
	blocks = RelationGetNumberOfBlocks(rel);
	end = find_end(rel, blocks, 0, true, strategy);
	if (end < blocks)
		RelationTruncate(rel, end);
	UnlockRelation(rel, AccessExclusiveLock);
	return end < blocks;
}
