/*
 * outcome.c
 *	  Giving the kernel a key's row, marks and records.
 */
#include "postgres.h"

#include "read/outcome.h"
#include "storage/marks.h"

static inline HmEntry *
record_at(const HmKeyInput *input, int i)
{
	return i < input->npending ? &input->pending[i] : &input->sent[i - input->npending];
}

/*
 * Most keys have a row, and most rules take one record whole.  The only mark is then a tombstone
 * older than the row, which nothing but another delete event can change, so it need not be looked
 * up.
 */
static bool
needs_marks(const HmTable *table, const HmKeyInput *input)
{
	if (!hm_table_may_have_marks(table))
		return false;
	if (input->base == NULL || !hm_rule_picks_a_record(table->rule))
		return true;
	for (int i = 0; i < input->npending + input->nsent; i++)
		if (record_at(input, i)->flags & HM_ENTRY_DELETE)
			return true;
	return false;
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

/*
 * An event holds the row as its record left it, which takes a merge that stops after each record.
 */
static void
list_events(const HmTable *table, const HmKeyInput *input, HmOutcome *outcome)
{
	HmReplay state = {input->base, outcome->stored_marks};

	outcome->nevents = input->npending + input->nsent;
	outcome->events = palloc_extended(outcome->nevents * sizeof(HmEvent), MCXT_ALLOC_HUGE);
	for (int i = 0; i < outcome->nevents; i++)
		outcome->events[i] = hm_replay_record(table, &state, record_at(input, i));
}

void
hm_decide_outcome(const HmTable *table, const HmKeyInput *input, HmOutcome *outcome)
{
	outcome->read_marks =
		input->marks_under != NULL && (input->all_marks || needs_marks(table, input));
	outcome->stored_marks =
		outcome->read_marks ? hm_marks_get(table->store, input->key, input->marks_under) : NIL;

	hm_merge_start(table->merger, &outcome->state, input->base, outcome->stored_marks);
	for (int i = 0; i < input->npending + input->nsent; i++)
	{
		HmRecord record = hm_entry_record(record_at(input, i));

		hm_merge_record(table->merger, &outcome->state, &record);
	}
	hm_merge_finish(table->merger, &outcome->state);

	outcome->nevents = 0;
	if (input->with_events)
		list_events(table, input, outcome);
}
