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
#include "table/xact.h"
#include "write/journal.h"

HmReplay
hm_state_before_group(HmKeyReader *keys, const HmGroup *group)
{
	HmGroup none = *group;
	HmKeyState state;

	none.nrecords = hm_group_has_state(group);
	hm_key_reader_merge(keys, &none, true, &state);
	return (HmReplay){state.row, state.marks};
}

/* An event of this transaction has no instant yet, so it gets the next step to order it. */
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
hm_journal_outcome(HmHistoryWriter *history, HmOutcome *outcome, HeapTuple written, CommandId cid)
{
	int last_change = outcome->nevents - 1;

	while (last_change >= 0 && !outcome->events[last_change].changes_row)
		last_change--;
	if (last_change >= 0 && written != NULL)
		outcome->events[last_change].after = written;
	for (int i = 0; i < outcome->nevents; i++)
		store_event(history, &outcome->events[i], cid);
}

void
hm_journal_write(HmHistoryWriter *history, const HmTable *table, const Datum *key, HmEvent event,
				 CommandId cid)
{
	HmAction action = event.kind == HM_EVENT_TRUNCATE ? HM_ACTION_TRUNCATE
					  : event.kind == HM_EVENT_RESTORE || event.kind == HM_EVENT_REVERT
						  ? HM_ACTION_RESTORE
						  : HM_ACTION_WRITE;

	event.changes_row = event.before != NULL || event.after != NULL;
	if (!event.changes_row)
		event.record = hm_key_tuple(table->key, key);

	/* The record that moves a key was counted when it was sent. */
	hm_note_activity(table->relid, action, event.changes_row && event.kind != HM_EVENT_MOVE);
	store_event(history, &event, cid);
}

typedef struct Truncation
{
	HmHistoryWriter *history;
	CommandId cid;
	MemoryContext per_key;
} Truncation;

/* Store an event for each pending record, as a fold would have, since TRUNCATE discards them. */
static void
journal_pending(Truncation *truncation, HmReader *reader)
{
	HmCursor *cursor = hm_cursor_begin(reader, &(HmCursorOptions){.bottom = HM_BOTTOM_BENEATH});
	HmKeyReader keys;
	HmGroup *group;

	hm_key_reader_begin(&keys, reader, true);
	while ((group = hm_cursor_next(cursor)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(truncation->per_key);
		HmReplay state = hm_state_before_group(&keys, group);

		for (int i = hm_group_has_state(group); i < group->nrecords; i++)
		{
			HmEvent event = hm_replay_record(reader->table, &state, &group->records[i]);

			store_event(truncation->history, &event, truncation->cid);
		}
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
