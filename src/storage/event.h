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
	HM_EVENT_RESTORE
} HmEventKind;

typedef struct HmEvent
{
	HmInstant instant;
	int64 step;
	HmEventKind kind;

	/* As it was sent.  Other kinds have the key here if they have neither row, or else NULL. */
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

static inline void
hm_event_key(const HmStore *store, const HmEvent *event, Datum *key)
{
	HeapTuple row = event->after != NULL ? event->after : event->before;

	hm_key_extract(store->key, event->record != NULL ? event->record : row, key);
}

/* Its rows may hold TOAST pointers, or lack columns that were added since they were written. */
extern void hm_event_put(StringInfo payload, const HmStore *store, const HmEvent *event);

/*
 * The event points into the payload and the current memory context.  Its rows have the columns that
 * the table had then.  Marks that were made under other ordering columns are left out.
 */
extern void hm_event_get(HmPayloadReader *reader, const HmStore *store, HmEvent *event);

#endif
