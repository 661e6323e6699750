/*
 * journal.c
 *	  The events of folds, statements and TRUNCATE.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "read/contents.h"
#include "read/cursor.h"
#include "table/activity.h"
#include "write/batch.h"
#include "write/xact.h"
#include "write/journal.h"

HmReplay
hm_state_before_group(HmKeyReader *keys, const HmGroup *group)
{
	HmGroup none = *group;
	HmKeyState state;

	none.nrecords = 0;
	hm_key_reader_merge(keys, &none, true, &state);
	return (HmReplay){state.row, state.marks};
}

HmEvent
hm_replay_record(const HmTable *table, HmReplay *state, HmEntry *entry)
{
	HmRecord record = hm_entry_record(entry);
	HmEvent event = {.instant = entry->arrival.instant,
					 .step = entry->arrival.step,
					 .kind = record.is_delete ? HM_EVENT_DELETE_EVENT : HM_EVENT_RECORD,
					 .record = record.tuple};
	HmKeyState merged;

	hm_merge_start(table->merger, &merged, state->row, state->marks);
	hm_merge_record(table->merger, &merged, &record);
	hm_merge_finish(table->merger, &merged);

	event.changes_row = merged.row != state->row;
	if (event.changes_row)
	{
		event.before = state->row;
		event.after = merged.row;
	}
	event.changes_marks = merged.marks_changed;
	if (event.changes_marks)
		event.marks_before = state->marks;
	*state = (HmReplay){merged.row, merged.marks};
	return event;
}

/* This transaction's events are in the order in which it stores them. */
static void
store_event(HmHistoryWriter *history, HmEvent *event, CommandId cid)
{
	if (event->instant == HM_INSTANT_NONE || event->instant == HM_INSTANT_OWN)
	{
		event->instant = HM_INSTANT_OWN;
		event->step = hm_take_steps(1);
	}
	hm_history_write(history, event, cid);
}

void
hm_journal_records(HmHistoryWriter *history, const HmTable *table, HmReplay *state,
				   HmEntry *records, int nrecords, HeapTuple written, CommandId cid)
{
	HmEvent *events = palloc_extended(nrecords * sizeof(HmEvent), MCXT_ALLOC_HUGE);
	HmEvent *last_change = NULL;

	for (int i = 0; i < nrecords; i++)
	{
		events[i] = hm_replay_record(table, state, &records[i]);
		if (events[i].changes_row)
			last_change = &events[i];
	}
	if (last_change != NULL && written != NULL)
		last_change->after = written;
	for (int i = 0; i < nrecords; i++)
		store_event(history, &events[i], cid);
}

void
hm_journal_write(HmHistoryWriter *history, const HmTable *table, const Datum *key, HmEvent event,
				 CommandId cid)
{
	HmAction action = event.kind == HM_EVENT_TRUNCATE  ? HM_ACTION_TRUNCATE
					  : event.kind == HM_EVENT_RESTORE ? HM_ACTION_RESTORE
													   : HM_ACTION_WRITE;

	event.changes_row = event.before != NULL || event.after != NULL;
	if (!event.changes_row)
		event.record = hm_key_tuple(table->key, key);
	hm_note_activity(table->relid, action, event.changes_row);
	store_event(history, &event, cid);
}

typedef struct Truncation
{
	HmHistoryWriter *history;
	CommandId cid;
	MemoryContext per_key;
} Truncation;

static void
journal_pending(Truncation *truncation, HmReader *reader)
{
	HmCursor *cursor = hm_cursor_begin(reader, &(HmCursorOptions){0});
	HmKeyReader keys;
	HmGroup *group;

	hm_key_reader_begin(&keys, reader, true);
	while ((group = hm_cursor_next(cursor)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(truncation->per_key);
		HmReplay state = hm_state_before_group(&keys, group);

		hm_journal_records(truncation->history, reader->table, &state, group->records,
						   group->nrecords, NULL, truncation->cid);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(truncation->per_key);
	}
	hm_key_reader_end(&keys);
	hm_cursor_end(cursor);
}

static void
journal_rows(Truncation *truncation, HmReader *reader)
{
	TupleTableSlot *slot = table_slot_create(reader->rel, NULL);
	TableScanDesc scan = table_beginscan(reader->rel, reader->snapshot, 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(truncation->per_key);
		HmEvent event = {.kind = HM_EVENT_TRUNCATE,
						 .before = ExecFetchSlotHeapTuple(slot, false, NULL)};

		CHECK_FOR_INTERRUPTS();
		hm_journal_write(truncation->history, reader->table, NULL, event, truncation->cid);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(truncation->per_key);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
}

static void
journal_marks(const HmTable *table, const Datum *key, List *marks, void *arg)
{
	Truncation *truncation = arg;
	HmEvent event = {.kind = HM_EVENT_TRUNCATE, .changes_marks = true, .marks_before = marks};

	hm_journal_write(truncation->history, table, key, event, truncation->cid);
}

void
hm_journal_truncation(Relation rel)
{
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge truncation", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	Truncation truncation;
	HmReader reader;

	hm_batches_flush(RelationGetRelid(rel));
	if (!hm_reader_open_latest(&reader, rel))
		elog(ERROR, "table \"%s\" has no delta", RelationGetRelationName(rel));
	truncation.history = hm_history_writer_create(reader.table->store);
	truncation.cid = GetCurrentCommandId(true);
	truncation.per_key = AllocSetContextCreate(work, "hudimerge key", ALLOCSET_DEFAULT_SIZES);

	hm_note_activity(reader.table->relid, HM_ACTION_TRUNCATE, 0);
	journal_pending(&truncation, &reader);
	journal_rows(&truncation, &reader);
	hm_visit_marks(rel, reader.snapshot, journal_marks, &truncation);

	hm_history_writer_end(truncation.history);
	hm_reader_close_latest(&reader);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
}
