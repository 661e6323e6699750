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
 * The area's address.  If the memory is not to be had, that is logged, and the result is NULL for
 * the rest of the session.  The caller holds no lightweight lock.
 */
extern void *hm_shared_area(HmSharedArea *area, Size size);

#endif
