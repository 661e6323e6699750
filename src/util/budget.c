/*
 * budget.c
 *	  Accounting for the memory budget of a backend's reads.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "util/budget.h"

static Size shared_bytes = 0;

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
