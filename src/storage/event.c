/*
 * event.c
 *	  An event as items of a payload: StoredEvent, the tuples that its flags name, then the marks.
 */
#include "postgres.h"

#include "access/heaptoast.h"

#include "merge/left_out.h"
#include "storage/event.h"

#define HAS_RECORD 0x01
#define HAS_BEFORE 0x02
#define HAS_AFTER 0x04
#define AFTER_IS_RECORD 0x08
#define CHANGES_ROW 0x10
#define CHANGES_MARKS 0x20

typedef struct StoredEvent
{
	HmInstant instant;
	int64 step;
	uint32 ordering_stamp;
	uint16 nmarks;
	uint8 kind;
	uint8 flags;
} StoredEvent;

/* Append a row, first fetching its TOASTed values and filling in any columns that it lacks. */
static void
put_row(StringInfo payload, HeapTuple row, TupleDesc desc)
{
	if (HeapTupleHasExternal(row) || HeapTupleHeaderGetNatts(row->t_data) < desc->natts)
		row = hm_keep_left_out(toast_flatten_tuple(row, desc), row);
	hm_payload_put_tuple(payload, row, 0);
}

void
hm_event_put(StringInfo payload, const HmStore *store, const HmEvent *event)
{
	StoredEvent stored = {event->instant, event->step, store->ordering_stamp,
						  list_length(event->marks_before), event->kind};
	TupleDesc desc = store->key->desc;

	stored.flags =
		(event->record != NULL ? HAS_RECORD : 0) | (event->before != NULL ? HAS_BEFORE : 0) |
		(event->changes_row ? CHANGES_ROW : 0) | (event->changes_marks ? CHANGES_MARKS : 0);
	if (event->after != NULL)
		stored.flags |= event->after == event->record ? AFTER_IS_RECORD : HAS_AFTER;

	hm_payload_put(payload, &stored, sizeof(stored));
	if (event->record != NULL)
		put_row(payload, event->record, desc);
	if (event->before != NULL)
		put_row(payload, event->before, desc);
	if (event->after != NULL && event->after != event->record)
		put_row(payload, event->after, desc);
	hm_marks_put(payload, event->marks_before);
}

static HeapTuple
get_row(HmPayloadReader *reader, bool is_there)
{
	HeapTuple row;

	if (!is_there)
		return NULL;
	row = palloc(sizeof(HeapTupleData));
	hm_payload_get_tuple(reader, row);
	return row;
}

void
hm_event_get(HmPayloadReader *reader, const HmStore *store, HmEvent *event)
{
	StoredEvent *stored = hm_payload_get(reader, sizeof(StoredEvent));

	*event = (HmEvent){.instant = stored->instant,
					   .step = stored->step,
					   .kind = (HmEventKind) stored->kind,
					   .changes_row = (stored->flags & CHANGES_ROW) != 0,
					   .changes_marks = (stored->flags & CHANGES_MARKS) != 0};
	event->record = get_row(reader, stored->flags & HAS_RECORD);
	event->before = get_row(reader, stored->flags & HAS_BEFORE);
	event->after = stored->flags & AFTER_IS_RECORD ? event->record
												   : get_row(reader, stored->flags & HAS_AFTER);
	event->marks_before = hm_marks_take(reader, stored->nmarks);
	if (stored->ordering_stamp != store->ordering_stamp)
		event->marks_before = NIL;
}
