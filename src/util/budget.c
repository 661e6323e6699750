/*
 * budget.c
 *	  Accounting for the memory budget of a backend's reads.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "util/budget.h"

/*
 * How long an entry must be unused before it may be dropped.  A workload that cycles through more
 * entries than fit would otherwise drop each one just before its next use.
 */
#define IDLE_AFTER_MS 1000

static Size shared_bytes = 0;
static Size kept_bytes = 0;
static dlist_head all_kept = DLIST_STATIC_INIT(all_kept); /* the last used first */

static void
give_back(void *share)
{
	shared_bytes -= ((HmShare *) share)->bytes;
}

void
hm_share_begin(HmShare *share)
{
	*share = (HmShare){.on_free = {.func = give_back, .arg = share}};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &share->on_free);
}

void
hm_share_add(HmShare *share, Size bytes)
{
	share->bytes += bytes;
	shared_bytes += bytes;
}

bool
hm_share_try_add(HmShare *share, Size bytes)
{
	if (shared_bytes + bytes > (Size) work_mem * 1024)
		return false;
	hm_share_add(share, bytes);
	return true;
}

Size
hm_shares_total(void)
{
	return shared_bytes;
}

/* Stop counting an entry, without freeing what it stands for.  Also a memory context callback. */
static void
forget(void *arg)
{
	HmKept *kept = arg;

	if (kept->bytes > 0)
		dlist_delete(&kept->node);
	kept_bytes -= kept->bytes;
	kept->bytes = 0;
}

HmKept *
hm_kept_create(MemoryContext context, void (*drop)(void *arg), void *arg)
{
	HmKept *kept = MemoryContextAlloc(context, sizeof(HmKept));

	*kept = (HmKept){.drop = drop, .arg = arg, .on_free = {.func = forget, .arg = kept}};
	MemoryContextRegisterResetCallback(context, &kept->on_free);
	return kept;
}

bool
hm_kept_make_room(Size bytes)
{
	Size limit = (Size) work_mem * 1024 / 4 * 3;

	if (bytes > limit)
		return false;
	while (kept_bytes + bytes > limit)
	{
		HmKept *oldest = dlist_tail_element(HmKept, node, &all_kept);

		if (!TimestampDifferenceExceeds(oldest->used_at, GetCurrentStatementStartTimestamp(),
										IDLE_AFTER_MS))
			return false;
		forget(oldest);
		oldest->drop(oldest->arg);
	}
	return true;
}

void
hm_kept_add(HmKept *kept, Size bytes)
{
	Assert(kept->bytes == 0 && bytes > 0);
	kept->bytes = bytes;
	kept_bytes += bytes;
	kept->used_at = GetCurrentStatementStartTimestamp();
	dlist_push_head(&all_kept, &kept->node);
}

void
hm_kept_use(HmKept *kept)
{
	Assert(kept->bytes > 0);
	kept->used_at = GetCurrentStatementStartTimestamp();
	dlist_move_head(&all_kept, &kept->node);
}
