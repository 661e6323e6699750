/*
 * shared_area.c
 *	  Pinned dynamic segments, found by name.
 *
 * The main segment has little to spare, so it holds only the handle.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/dsm.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/resowner.h"

#include "util/shared_area.h"

/*
 * Attach the area's segment, or create and initialize it if this backend is the first.  After an
 * error the caller must release AddinShmemInitLock.
 */
static void *
attach(const HmSharedArea *area, Size size)
{
	dsm_handle *handle;
	dsm_segment *segment;
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	handle = ShmemInitStruct(area->name, sizeof(dsm_handle), &found);
	if (found && *handle != DSM_HANDLE_INVALID)
		segment = dsm_attach(*handle);
	else
	{
		*handle = DSM_HANDLE_INVALID;
		segment = dsm_create(size, 0);
		area->initialize(dsm_segment_address(segment));
		dsm_pin_segment(segment);
		*handle = dsm_segment_handle(segment);
	}
	LWLockRelease(AddinShmemInitLock);
	return segment != NULL ? dsm_segment_address(segment) : NULL;
}

void *
hm_shared_area(HmSharedArea *area, Size size)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	uint32 holdoff = InterruptHoldoffCount;

	if (area->tried || !IsUnderPostmaster)
		return area->address;
	area->tried = true;

	/*
	 * A mapping without an owner lasts for the session.  So a failure leaves nothing to release but
	 * the lock, and needs no subtransaction, which a committing caller could not roll back.
	 */
	CurrentResourceOwner = NULL;
	PG_TRY();
	{
		area->address = attach(area, size);
	}
	PG_CATCH();
	{
		ErrorData *error;

		/* The lock held interrupts off, so this is no cancellation. */
		LWLockReleaseAll();
		InterruptHoldoffCount = holdoff;
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		ereport(LOG, (errcode(error->sqlerrcode),
					  errmsg("this session does without %s: %s", area->name, error->message)));
		FreeErrorData(error);
	}
	PG_END_TRY();
	CurrentResourceOwner = owner;
	return area->address;
}
