/*
 * event.h
 *	  One item of a table's history: something that happened to a key, and what it replaced.
 *
 * An event holds its outcome, so the past reads the same under a later rule.
 */
#ifndef HM_EVENT_H
#define HM_EVENT_H

#include "storage/entry.h"
#include "storage/marks.h"

/* These values are stored. */
typedef enum HmEventKind
{
	HM_EVENT_RECORD,
	HM_EVENT_DELETE_EVENT,
	HM_EVENT_STATEMENT, /* UPDATE, DELETE, MERGE or ON CONFLICT */
	HM_EVENT_TRUNCATE,
	HM_EVENT_RESTORE,
	HM_EVENT_MOVE, /* a global key's row or marks left this partition */
	HM_EVENT_REVERT,
	HM_EVENT_NONE /* never stored: see hm_replace_key() */
} HmEventKind;

typedef struct HmEvent
{
	HmInstant instant;
	int64 step;
	HmEventKind kind;

	/*
	 * The record as it was sent.  For the other kinds of event it is NULL, unless there is neither
	 * a 'before' nor an 'after' row: then it holds the key.
	 */
	HeapTuple record;

	bool changes_row; /* perhaps to equal values */
	HeapTuple before; /* NULL for no row, and unless the row changes */
	HeapTuple after;

	bool changes_marks;
	List *marks_before;
} HmEvent;

static inline bool
hm_event_is_record(const HmEvent *event)
{
	return event->kind == HM_EVENT_RECORD || event->kind == HM_EVENT_DELETE_EVENT;
}

/* Extract the event's key, whose values point into one of its tuples. */
static inline void
hm_event_key(const HmStore *store, const HmEvent *event, Datum *key)
{
	HeapTuple row = event->after != NULL ? event->after : event->before;

	hm_key_extract(store->key, event->record != NULL ? event->record : row, key);
}

/*
 * Append an event to a payload.  Its rows may hold TOAST pointers or lack columns that were added
 * later; they are stored flattened and complete.
 */
extern void hm_event_put(StringInfo payload, const HmStore *store, const HmEvent *event);

/*
 * Read the next event.  It points into the payload and the current memory context.  Its rows have
 * the columns that the table had when it was stored.  Marks that were made under other ordering
 * columns are left out.
 */
extern void hm_event_get(HmPayloadReader *reader, const HmStore *store, HmEvent *event);

#endif
