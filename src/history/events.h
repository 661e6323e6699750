/*
 * events.h
 *	  A table's events in a range of instants, key by key, in bounded memory.
 *
 * A pending record gives the event that folding it would store, so compaction changes nothing here.
 */
#ifndef HM_EVENTS_H
#define HM_EVENTS_H

#include "read/reader.h"
#include "storage/history.h"

typedef struct HmEvents HmEvents;

typedef enum HmEventChoice
{
	HM_ALL_EVENTS,
	HM_ROW_CHANGES,
	HM_NEW_ROWS,	  /* the same, but 'before' may be fit only for comparing with later rows */
	HM_STORED_CHANGES /* of rows or marks, and not those of pending records */
} HmEventChoice;

/*
 * Collect and sort the chosen events that the reader's snapshot sees.  The sort spills to disk
 * beyond work_mem.  The result lives in a child of the current memory context.
 */
extern HmEvents *hm_events_begin(HmReader *reader, const HmHistoryRange *range,
								 HmEventChoice choice);

/* Move on to the next key, in key order.  It lasts until the next call; NULL at the end. */
extern const Datum *hm_events_next_key(HmEvents *events);

/* That key's next event, in arrival order, or NULL.  It lasts until the next call of either. */
extern const HmEvent *hm_events_next(HmEvents *events);

extern void hm_events_end(HmEvents *events);

/* An event as a bytea in 'buffer', and as a copy in the current memory context again */
extern Datum hm_pack_event(StringInfo buffer, const HmStore *store, const HmEvent *event);
extern void hm_unpack_event(Datum packed, const HmStore *store, HmEvent *event);

#endif
