/*
 * truncate.c
 *	  Cutting empty pages off a table's end.
 */
#include "postgres.h"

#include "catalog/storage.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "storage/pages.h"
#include "storage/truncate.h"

/* As for a heap, the exclusive lock is worth this many pages, or this part of the table. */
#define MIN_PAGES 1000
#define MIN_SHARE 16

/* A steady stream leaves less than this part of the file empty, and will use it again. */
#define BURST_SHARE 4
#define MIN_BURST_PAGES ((64 << 20) / BLCKSZ)

#define LOCK_ATTEMPTS 100
#define BURST_LOCK_ATTEMPTS 4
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
try_to_lock(Relation rel, int attempts)
{
	while (!ConditionalLockRelation(rel, AccessExclusiveLock))
	{
		if (--attempts == 0)
			return false;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, LOCK_RETRY_MS,
						 WAIT_EVENT_VACUUM_TRUNCATE);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return true;
}

/* Truncate, if at least 'enough' pages would go.  After giving way to a waiter, it goes on. */
static bool
truncate_end(Relation rel, BlockNumber enough, int attempts, BufferAccessStrategy strategy)
{
#if PG_VERSION_NUM < 170000
	if (old_snapshot_threshold >= 0)
		return false;
#endif
	for (bool truncated = false;; truncated = true)
	{
		BlockNumber blocks = RelationGetNumberOfBlocks(rel);
		BlockNumber end;

		if (blocks < enough ||
			find_end(rel, blocks, blocks - enough, false, strategy) > blocks - enough ||
			!try_to_lock(rel, attempts))
			return truncated;
		blocks = RelationGetNumberOfBlocks(rel);
		end = find_end(rel, blocks, 0, true, strategy);
		if (end < blocks)
			RelationTruncate(rel, end);
		UnlockRelation(rel, AccessExclusiveLock);
		if (end == blocks)
			return truncated;
		enough = Min(enough, MIN_PAGES);
	}
}

bool
hm_truncate_empty_end(Relation rel, BufferAccessStrategy strategy)
{
	BlockNumber enough = Max(Min(RelationGetNumberOfBlocks(rel) / MIN_SHARE, MIN_PAGES), 1);

	return truncate_end(rel, enough, LOCK_ATTEMPTS, strategy);
}

static bool
may_truncate(Relation rel)
{
	const StdRdOptions *options = (StdRdOptions *) rel->rd_options;

#if PG_VERSION_NUM >= 180000
	return options != NULL && options->vacuum_truncate_set ? options->vacuum_truncate
														   : vacuum_truncate;
#else
	return options == NULL || options->vacuum_truncate;
#endif
}

static BlockNumber
pages_of_a_burst(Relation rel)
{
	return Max(RelationGetNumberOfBlocks(rel) / BURST_SHARE, MIN_BURST_PAGES);
}

bool
hm_is_worth_truncating(Relation rel, BlockNumber pages)
{
	return may_truncate(rel) && pages >= pages_of_a_burst(rel);
}

void
hm_truncate_after_burst(Relation rel)
{
	if (may_truncate(rel))
		truncate_end(rel, pages_of_a_burst(rel), BURST_LOCK_ATTEMPTS, NULL);
}
