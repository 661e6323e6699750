/*
 * shared_area.h
 *	  Named shared memory for a library that was not preloaded.
 *
 * An area is made by the first backend that asks for it, and lasts until the server restarts.
 */
#ifndef HM_SHARED_AREA_H
#define HM_SHARED_AREA_H

typedef struct HmSharedArea
{
	const char *name;
	void (*initialize)(void *address);

	/* Private */
	bool tried;
	void *address;
} HmSharedArea;

/*
 * The area's address, attaching or creating it at the first call.  If that fails, the error is
 * logged, and the result is NULL for the rest of the session.  It is also NULL in single-user mode.
 * The caller must hold no LWLock, because a failure releases them all.
 */
extern void *hm_shared_area(HmSharedArea *area, Size size);

#endif
