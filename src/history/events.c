/*
 * events.c
 *	  Sorting stored events, and those of pending records, by key and arrival.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "history/events.h"
#include "history/pending.h"
#include "util/sort.h"
#include "write/journal.h"

/* The sort's columns after the key */
enum
{
	SORT_INSTANT,
	SORT_STEP,
	SORT_EVENT,
	SORT_COLUMNS
};

struct HmEvents
{
	const HmStore *store;
	HmHistoryRange range;
	HmEventChoice choice;
	MemoryContext context;
	MemoryContext per_key;
	MemoryContext per_event;
	StringInfoData packed;

	HmSort *sort;
	TupleTableSlot *ahead; /* the first row that is not yet taken */
	Datum *key;			   /* NULL before the first */
	HmEvent event;
};

/* The length word is padded, so that the items are aligned in a palloc'd copy. */
Datum
hm_pack_event(StringInfo buffer, const HmStore *store, const HmEvent *event)
{
	resetStringInfo(buffer);
	hm_payload_put(buffer, &(int32){0}, VARHDRSZ);
	hm_event_put(buffer, store, event);
	SET_VARSIZE(buffer->data, buffer->len);
	return PointerGetDatum(buffer->data);
}

void
hm_unpack_event(Datum packed, const HmStore *store, HmEvent *event)
{
	HmPayloadReader reader;

	reader.data = (char *) PG_DETOAST_DATUM_COPY(packed);
	reader.next = reader.data + MAXALIGN(VARHDRSZ);
	reader.end = reader.data + VARSIZE(reader.data);
	hm_event_get(&reader, store, event);
}

/* Put an event into the sort, packed into a bytea, if it is of the chosen kind. */
static void
add_event(HmEvent *event, void *arg)
{
	HmEvents *events = arg;
	Datum values[INDEX_MAX_KEYS + SORT_COLUMNS];
	Datum *more = values + events->store->key->ncolumns;

	if (events->choice != HM_ALL_EVENTS && !event->changes_row &&
		!(events->choice == HM_STORED_CHANGES && event->changes_marks))
		return;

	hm_event_key(events->store, event, values);
	more[SORT_INSTANT] = Int64GetDatum(event->instant);
	more[SORT_STEP] = Int64GetDatum(event->step);
	more[SORT_EVENT] = hm_pack_event(&events->packed, events->store, event);
	hm_sort_put(events->sort, values, NULL);
}

/* Replay a key's pending records from its stored state, and add the events that are in range. */
static void
add_group(HmEvents *events, HmKeyReader *keys, const HmGroup *group)
{
	HmReplay state = hm_state_before_group(keys, group);

	for (int i = hm_group_has_state(group);
		 i < group->nrecords && group->records[i].arrival.instant <= events->range.until; i++)
	{
		HmEvent event = hm_replay_record(keys->reader->table, &state, &group->records[i]);

		if (event.instant > events->range.after)
			add_event(&event, events);
	}
}

/* Add the events of the pending records in the range. */
static void
add_pending(HmEvents *events, HmReader *reader)
{
	HmPendingKeys *pending =
		hm_pending_keys_begin(reader, &events->range, events->choice == HM_NEW_ROWS);
	HmKeyReader keys;
	HmGroup *group;

	hm_key_reader_begin(&keys, reader, events->range.key == NULL);
	while ((group = hm_pending_keys_next(pending)) != NULL)
	{
		MemoryContextSwitchTo(events->per_key);
		add_group(events, &keys, group);
		MemoryContextSwitchTo(events->context);
		MemoryContextReset(events->per_key);
	}
	hm_key_reader_end(&keys);
	hm_pending_keys_end(pending);
}

HmEvents *
hm_events_begin(HmReader *reader, const HmHistoryRange *range, HmEventChoice choice)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge events", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmEvents *events = palloc0(sizeof(HmEvents));
	const HmKey *key = reader->table->key;

	events->store = reader->table->store;
	events->range = *range;
	events->choice = choice;
	events->context = context;
	events->per_key = AllocSetContextCreate(context, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	events->per_event = AllocSetContextCreate(context, "hudimerge event", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&events->packed);
	events->sort = hm_key_sort_begin(key, SORT_COLUMNS, (Oid[]){INT8OID, INT8OID, BYTEAOID},
									 SORT_EVENT, false, work_mem);

	if (hm_table_keeps_history(reader->table))
		hm_history_read(events->store, range, reader->snapshot, add_event, events);
	if (choice != HM_STORED_CHANGES)
		add_pending(events, reader);
	events->ahead = hm_sort_next(events->sort);
	MemoryContextSwitchTo(caller);
	return events;
}

static bool
is_still_on_key(const HmEvents *events)
{
	return events->ahead != NULL && events->key != NULL &&
		   hm_key_compare(events->store->key, events->ahead->tts_values, events->key) == 0;
}

const Datum *
hm_events_next_key(HmEvents *events)
{
	int ncolumns = events->store->key->ncolumns;
	MemoryContext caller;

	while (is_still_on_key(events))
		events->ahead = hm_sort_next(events->sort);
	if (events->ahead == NULL)
		return NULL;

	MemoryContextReset(events->per_key);
	caller = MemoryContextSwitchTo(events->per_key);
	events->key = palloc(ncolumns * sizeof(Datum));
	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(events->ahead->tts_tupleDescriptor, i);

		events->key[i] = datumCopy(events->ahead->tts_values[i], column->attbyval, column->attlen);
	}
	MemoryContextSwitchTo(caller);
	events->event.instant = HM_INSTANT_NONE;
	return events->key;
}

static void
unpack_event(HmEvents *events, Datum packed)
{
	MemoryContext caller;

	MemoryContextReset(events->per_event);
	caller = MemoryContextSwitchTo(events->per_event);
	hm_unpack_event(packed, events->store, &events->event);
	MemoryContextSwitchTo(caller);
}

/* Two transactions may have stored the same event; the copy has the same instant and step. */
const HmEvent *
hm_events_next(HmEvents *events)
{
	while (is_still_on_key(events))
	{
		const Datum *more = events->ahead->tts_values + events->store->key->ncolumns;
		bool is_repeat = DatumGetInt64(more[SORT_INSTANT]) == events->event.instant &&
						 DatumGetInt64(more[SORT_STEP]) == events->event.step;

		if (!is_repeat)
			unpack_event(events, more[SORT_EVENT]);
		events->ahead = hm_sort_next(events->sort);
		if (!is_repeat)
			return &events->event;
	}
	return NULL;
}

void
hm_events_end(HmEvents *events)
{
	hm_sort_end(events->sort);
	MemoryContextDelete(events->context);
}
