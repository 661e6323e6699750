/*
 * event_spool.h
 *	  Events that are put aside and read back in the same order, in bounded memory.
 */
#ifndef HM_EVENT_SPOOL_H
#define HM_EVENT_SPOOL_H

#include "storage/event.h"

typedef struct HmEventSpool HmEventSpool;

/*
 * Each event belongs to one of 'leaves', open tables with a key, and names it by its place there.
 * The spool lives in the current memory context, and spills to disk beyond work_mem.
 */
extern HmEventSpool *hm_event_spool_begin(List *leaves);
extern void hm_event_spool_put(HmEventSpool *spool, int leaf, const HmEvent *event);

/* Copy the next event into the current memory context.  Returns its leaf, or -1 at the end. */
extern int hm_event_spool_next(HmEventSpool *spool, HmEvent *event);

extern void hm_event_spool_clear(HmEventSpool *spool);
extern void hm_event_spool_end(HmEventSpool *spool);

#endif
